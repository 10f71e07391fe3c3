package throttle_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// waitTimes returns, in seconds, when each of n waits in a row ends.
func waitTimes(t *testing.T, l *throttle.Limiter, req throttle.Request, n int) []float64 {
	t.Helper()
	start := time.Now()
	times := make([]float64, n)
	for i := range times {
		_, err := l.WaitFor(t.Context(), req)
		require.NoError(t, err)
		times[i] = time.Since(start).Seconds()
	}
	return times
}

func TestWaitTimelines(t *testing.T) {
	margin := throttle.Options{Margin: throttle.DefaultMargin}
	for _, c := range []struct {
		spec    string
		options throttle.Options
		costs   []throttle.Cost
		want    []float64
	}{
		{spec: "2/10s", want: []float64{0, 0, 10, 10, 20}},
		{spec: "10/1m", options: throttle.Options{Mode: throttle.Even}, want: []float64{0, 6, 12, 18}},
		{spec: "2/10s,3/300s", want: []float64{0, 0, 10, 300, 300, 310}},
		{spec: "2/10s", options: throttle.Options{Mode: throttle.Burst}, want: []float64{0, 0, 10, 20}},
		{spec: "50/1m,20k tokens/1m", costs: []throttle.Cost{{Unit: "tokens", Amount: 8000}}, want: []float64{0, 0, 60}},
		{spec: "2.5/s", options: margin, want: []float64{0, 0.45, 0.9}},
		{spec: "1/400ms", options: margin, want: []float64{0, 0.42}},
		{spec: "1/1h", options: margin, want: []float64{0, 3601}},
		{spec: "1/10s", options: throttle.Options{Mode: throttle.Burst, Margin: throttle.DefaultMargin}, want: []float64{0, 10.5, 21}},
		{spec: "unlimited", want: []float64{0, 0, 0}},
	} {
		synctest.Test(t, func(t *testing.T) {
			got := waitTimes(t, newLimiter(t, c.spec, c.options), throttle.Request{Costs: c.costs}, len(c.want))
			assert.InDeltaSlice(t, c.want, got, 1e-9, c.spec)
		})
	}
}

func TestIdleTimeIsNotSavedUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sliding, even := newLimiter(t, "2/1s", throttle.Options{}), newLimiter(t, "2/1s", throttle.Options{Mode: throttle.Even})
		require.True(t, sliding.Allow() && even.Allow())
		time.Sleep(5 * time.Second)
		assert.Equal(t, []float64{0, 0, 1, 1}, waitTimes(t, sliding, throttle.Request{}, 4))
		assert.Equal(t, []float64{0, 0.5, 1}, waitTimes(t, even, throttle.Request{}, 3))
	})
}

func TestEventsOnBothSidesOfASecondDoNotDoubleTheRate(t *testing.T) {
	l := newLimiter(t, "2/1s", throttle.Options{})
	for range 2 {
		require.True(t, l.AllowAt(epoch.Add(900*time.Millisecond)))
	}
	d, err := l.TakeAt(t.Context(), epoch.Add(1100*time.Millisecond), throttle.Request{})
	require.NoError(t, err)
	assert.Equal(t, 1900*time.Millisecond, d.RetryAt().Sub(epoch))
}

func TestCalendarResets(t *testing.T) {
	for _, c := range []struct {
		spec  string
		times []string // the first event, then each reset
	}{
		{"1/day@America/Los_Angeles", []string{"2026-03-08T07:59:00Z", "2026-03-08T08:00:00Z", "2026-03-09T07:00:00Z"}},
		{"1/day@America/Los_Angeles", []string{"2026-11-01T07:30:00Z", "2026-11-02T08:00:00Z"}},
		{"1/h@America/Los_Angeles", []string{"2026-11-01T08:30:00Z", "2026-11-01T09:00:00Z", "2026-11-01T10:00:00Z"}},
		{"1/day@America/Havana", []string{"2026-03-07T12:00:00Z", "2026-03-08T05:00:00Z", "2026-03-09T04:00:00Z"}},
		{"1/day@America/Havana", []string{"2026-11-01T04:30:00Z", "2026-11-02T05:00:00Z"}},
		{"1/12h@America/Havana", []string{"2027-11-07T04:30:00Z", "2027-11-07T17:00:00Z"}},
		{"1/h@Asia/Kolkata", []string{"2026-01-01T00:00:00Z", "2026-01-01T00:30:00Z"}},
		{"1/week@UTC", []string{"2026-01-01T00:00:00Z", "2026-01-05T00:00:00Z", "2026-01-12T00:00:00Z"}},
		{"1/month@Europe/Berlin", []string{"2028-01-31T12:00:00Z", "2028-01-31T23:00:00Z", "2028-02-29T23:00:00Z", "2028-03-31T22:00:00Z"}},
		{"1/year@Europe/Berlin", []string{"2040-12-30T12:00:00Z", "2040-12-31T23:00:00Z"}},
	} {
		l := newLimiter(t, c.spec, throttle.Options{Mode: throttle.Burst})
		at, err := time.Parse(time.RFC3339, c.times[0])
		require.NoError(t, err)
		for _, want := range c.times[1:] {
			require.True(t, l.AllowAt(at), c.spec)
			d, err := l.TakeAt(t.Context(), at, throttle.Request{})
			require.NoError(t, err)
			at = d.RetryAt()
			assert.Equal(t, want, at.UTC().Format(time.RFC3339), c.spec)
		}
	}
}

func TestAnEventJustBeforeABoundaryCountsOnBothSides(t *testing.T) {
	l := newLimiter(t, "2/1m", throttle.Options{Mode: throttle.Fixed, Margin: throttle.DefaultMargin})
	require.True(t, l.AllowAt(epoch.Add(59500*time.Millisecond)))
	assert.True(t, l.AllowAt(epoch.Add(time.Minute)))
	assert.False(t, l.AllowAt(epoch.Add(time.Minute)))
}

func TestABurstCountBelowOneMeansOne(t *testing.T) {
	for _, count := range []int64{0, -3} {
		s := spec.Spec{Windows: []spec.Window{{Count: count, Period: time.Minute}}}
		l, err := throttle.New(s, throttle.Options{Mode: throttle.Burst})
		require.NoError(t, err)
		assert.Equal(t, 1, drain(t, l, throttle.Request{}))
		_, err = throttle.New(s, throttle.Options{})
		assert.Error(t, err)
	}
	_, err := throttle.New(spec.Spec{}, throttle.Options{})
	assert.Error(t, err, "the zero spec must not mean unlimited")
}

func TestImpossibleCostsAreErrorsAndSpendNothing(t *testing.T) {
	l := newLimiter(t, "5/1h,100 tokens/1h", throttle.Options{})
	for _, costs := range [][]throttle.Cost{nil, {{Unit: "tokens", Amount: 101}}, {{Unit: "tokens", Amount: -1}}, {{Amount: 6}, {Unit: "tokens"}}} {
		_, err := l.WaitFor(t.Context(), throttle.Request{Costs: costs})
		require.ErrorIs(t, err, throttle.ErrCost, "%v", costs)
	}
	left, err := l.Remaining(t.Context(), "")
	require.NoError(t, err)
	assert.Equal(t, []int64{5, 100}, []int64{left[0].Remaining, left[1].Remaining})
}

func TestWaitEndsWithItsContextAndSpendsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, "1/1m", throttle.Options{})
		require.NoError(t, l.Wait(t.Context()))
		start := time.Now()

		soon, cancel := context.WithTimeout(t.Context(), 59*time.Second)
		defer cancel()
		var refused *throttle.RefusedError
		require.ErrorAs(t, l.Wait(soon), &refused)
		assert.Zero(t, time.Since(start), "a deadline that will be missed is not waited for")

		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Minute-time.Millisecond, cancel)
		require.ErrorIs(t, l.Wait(ctx), context.Canceled)
		time.Sleep(time.Millisecond)
		assert.True(t, l.Allow())
	})
}

func TestADeadlineDoesNotCountTheMargin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, "1/1s", throttle.Options{Margin: throttle.DefaultMargin})
		require.True(t, l.Allow())
		time.Sleep(time.Second)
		assert.Equal(t, []float64{0.05}, waitTimes(t, l, throttle.Request{Deadline: time.Now()}, 1))
	})
}

func TestConcurrentWaitersAreNeverOverbooked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, "10/1s", throttle.Options{})
		start := time.Now()
		var perSecond [50]atomic.Int32
		var wg sync.WaitGroup
		for range 500 {
			wg.Go(func() {
				assert.NoError(t, l.Wait(t.Context()))
				perSecond[time.Since(start)/time.Second].Add(1)
			})
		}
		wg.Wait()
		for i := range perSecond {
			assert.EqualValues(t, 10, perSecond[i].Load(), "second %d", i)
		}
	})
}

func TestAWaiterGetsPastAGreedyStream(t *testing.T) {
	for _, mode := range []throttle.Mode{throttle.Sliding, throttle.Even, throttle.Burst, throttle.Fixed} {
		synctest.Test(t, func(t *testing.T) {
			budget := &throttle.Budget{Store: newSteppingStore()}
			greedy := newLimiter(t, "4/1s", throttle.Options{Mode: mode, Budget: budget})
			polite := newLimiter(t, "4/1s", throttle.Options{Mode: mode, Budget: budget, Margin: throttle.DefaultMargin})
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			go func() {
				for greedy.Wait(ctx) == nil {
					synctest.Wait()
				}
			}()
			time.Sleep(2300 * time.Millisecond)
			_, err := polite.WaitFor(ctx, throttle.Request{Deadline: time.Now().Add(2 * time.Second)})
			assert.NoError(t, err, mode)
		})
	}
}

func TestKeysAreBoundedAndLiveOnesNeverForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, "1/1m", throttle.Options{Keyed: true, MaxKeys: 1000})
		for round := range 3 {
			for i := range 1000 {
				require.True(t, l.AllowKey(fmt.Sprint(round, "-", i)))
			}
			n, err := l.Keys(t.Context())
			require.NoError(t, err)
			assert.EqualValues(t, 1000, n)
			assert.False(t, l.AllowKey(fmt.Sprint(round, "-", 0)))

			d := take(t, l, throttle.Request{Key: "new"})
			require.Equal(t, throttle.TooManyKeys, d.Cause)
			assert.InDelta(t, 62, d.Wait.Seconds(), 2)
			time.Sleep(d.Wait)
		}
	})
}

func TestForecastFollowsTheWindows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, "60/1m,600/1h", throttle.Options{})
		got, err := l.Forecast(t.Context(), throttle.Request{}, 5000, 0)
		require.NoError(t, err)
		assert.Equal(t, 8*time.Hour+3*time.Minute, got)
		assert.Equal(t, 60, drain(t, l, throttle.Request{}), "a forecast spends nothing")

		keyed := newLimiter(t, "1/1s", throttle.Options{Keyed: true, Total: spec.MustParse("10/1s")})
		for ofKey, want := range map[int64]time.Duration{3: 9 * time.Second, 30: 29 * time.Second} {
			got, err = keyed.Forecast(t.Context(), throttle.Request{Key: "a"}, 100, ofKey)
			require.NoError(t, err)
			assert.Equal(t, want, got)
		}
	})
}

func TestAllowDoesNotAllocate(t *testing.T) {
	l := newLimiter(t, "1G/1s,10G/1h", throttle.Options{Keyed: true})
	assert.Zero(t, testing.AllocsPerRun(1000, func() { l.AllowKey("k") }))
}

func BenchmarkAllow(b *testing.B) {
	l := newLimiter(b, "1G/1s,1T/1h", throttle.Options{})
	for b.Loop() {
		l.Allow()
	}
}

func BenchmarkAllowKey(b *testing.B) {
	l := newLimiter(b, "1000/1m", throttle.Options{Keyed: true, Mode: throttle.Sliding})
	keys := make([]string, 100_000)
	for i := range keys {
		keys[i] = "key" + strconv.Itoa(i)
	}
	for i := 0; b.Loop(); i++ {
		l.AllowKey(keys[i%len(keys)])
	}
}

func TestPreciseWaitsRunSideBySideAndNeverEndEarly(t *testing.T) {
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			refusals, start := 0, time.Now()
			l := newLimiter(t, "1/2ms", throttle.Options{Precise: true, Waiting: func(throttle.Decision) { refusals++ }})
			for range 21 {
				assert.NoError(t, l.Wait(t.Context()))
			}
			assert.GreaterOrEqual(t, time.Since(start), 40*time.Millisecond)
			assert.LessOrEqual(t, refusals, 2*20, "a sleep that ends early is followed by another")
		})
	}
	wg.Wait()
}
