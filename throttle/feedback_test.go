package throttle_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

var toHost = throttle.Request{Open: true, Scope: throttle.Scope{Host: "a.test"}}

func report(t *testing.T, d throttle.Decision, limit, remaining int64, reset time.Duration) {
	t.Helper()
	quotas := []throttle.Quota{{Limit: limit, Remaining: remaining, Reset: reset}}
	answer(t, d, throttle.Feedback{Quotas: quotas})
}

func answer(t *testing.T, d throttle.Decision, f throttle.Feedback) {
	t.Helper()
	require.True(t, d.Allowed, "%+v", d)
	require.NoError(t, d.Grant.Answer(t.Context(), f))
	require.NoError(t, d.Grant.End(t.Context()))
}

func TestAQuotaCountsRequestsInFlightAndIsUsedInFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, "unlimited", throttle.Options{})
		report(t, take(t, l, toHost), 6, 5, time.Minute)
		var flying []throttle.Decision
		for range 3 {
			time.Sleep(time.Millisecond)
			flying = append(flying, take(t, l, toHost))
		}
		time.Sleep(time.Millisecond)
		report(t, flying[2], 6, 2, time.Minute)
		assert.False(t, take(t, l, toHost).Allowed, "two are left, and two are in flight")
		report(t, flying[0], 6, 4, time.Minute)
		report(t, flying[1], 6, 3, time.Minute)
		assert.Equal(t, 2, drain(t, l, toHost), "late answers with higher counts are stale")

		time.Sleep(61 * time.Second)
		probe := take(t, l, toHost)
		require.True(t, probe.Allowed)
		assert.LessOrEqual(t, drain(t, l, toHost), 1, "after a reset, no more go than were last reported")
	})
}

func TestFeedbackNeverLoosensTheSpec(t *testing.T) {
	l := newLimiter(t, "3/1h", throttle.Options{})
	report(t, take(t, l, toHost), 5000, 4999, time.Hour)
	assert.Equal(t, 2, drain(t, l, toHost))
}

func TestAReserveAppliesToTheServersQuota(t *testing.T) {
	l := newLimiter(t, "unlimited", throttle.Options{Reserve: throttle.Reserve{Percent: 10}})
	report(t, take(t, l, toHost), 100, 99, time.Hour)
	assert.Equal(t, 89, drain(t, l, toHost))
}

func TestARefusalWithoutAUsableWaitBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, "unlimited", throttle.Options{})
		for i, wait := range []time.Duration{0, -time.Second, 33 * 24 * time.Hour} {
			granted := take(t, l, toHost)
			require.True(t, granted.Allowed)
			answer(t, granted, throttle.Feedback{Wait: wait, Limited: true})
			d := take(t, l, toHost)
			assert.InDelta(t, []float64{0.5, 1, 3}[i], d.Wait.Seconds(), 0.1)
			time.Sleep(d.Wait + time.Millisecond)
		}
	})
}

func TestPressureWorsensAtOnceAndImprovesOneLevelASample(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := &throttle.Budget{Store: newSteppingStore()}
		limit := throttle.Limit{Spec: spec.MustParse("3600/1h"), Pressure: throttle.PressureScale{Sample: 10 * time.Second}}
		require.NoError(t, budget.Set(t.Context(), limit))
		l := newLimiter(t, "3600/1h", throttle.Options{Budget: budget})
		low := newLimiter(t, "3600/1h", throttle.Options{Budget: budget, YieldAt: throttle.Concerning})
		for _, step := range []struct {
			spend int64
			want  throttle.Level
		}{{5, throttle.OK}, {2, throttle.Good}, {2, throttle.Concerning}, {3, throttle.Warning}, {1, throttle.Critical}} {
			take(t, l, throttle.Request{Costs: events(step.spend)})
			assert.Equal(t, step.want, status(t, budget).Pressure)
		}
		assert.Equal(t, throttle.Pressured, take(t, low, throttle.Request{}).Cause)
		for want := throttle.Critical; want > throttle.Good; want-- {
			time.Sleep(10 * time.Second)
			assert.Equal(t, want, status(t, budget).Pressure)
		}
		assert.Equal(t, []float64{10}, waitTimes(t, low, throttle.Request{}, 1))
	})
}

func TestPressurePrefersTheServersQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, "1000/1s", throttle.Options{})
		report(t, take(t, l, toHost), 5000, 4000, time.Hour)
		assert.Equal(t, throttle.OK, status(t, l.Budget()).Pressure)
		for range 30 {
			take(t, l, toHost)
		}
		assert.Equal(t, throttle.Critical, status(t, l.Budget()).Pressure)
	})
}
