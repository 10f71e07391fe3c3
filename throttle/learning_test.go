package throttle_test

import (
	"context"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/throttle"
)

// A strictServer takes limit requests in any period, and says nothing else.
type strictServer struct {
	limit   int
	period  time.Duration
	passed  []time.Time
	refused int
}

func (s *strictServer) arrive() throttle.Feedback {
	defer time.Sleep(10 * time.Millisecond)
	if n := len(s.passed); n >= s.limit && time.Since(s.passed[n-s.limit]) < s.period {
		s.refused++
		return throttle.Feedback{Limited: true}
	}
	s.passed = append(s.passed, time.Now())
	return throttle.Feedback{}
}

// work sends requests one after another, as thr exec does, until n more have passed.
func (s *strictServer) work(t *testing.T, l *throttle.Limiter, n int) {
	for n += len(s.passed); len(s.passed) < n; {
		d, err := l.WaitFor(t.Context(), throttle.Request{Open: true})
		require.NoError(t, err)
		answer(t, d, s.arrive())
	}
}

func learnedRate(t *testing.T, b *throttle.Budget) float64 {
	t.Helper()
	hosts := status(t, b).Hosts
	require.Len(t, hosts, 1)
	return hosts[0].Rate
}

func TestOneAnHourIsLearnable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, server := newLimiter(t, "unlimited", throttle.Options{}), &strictServer{limit: 1, period: time.Hour}
		for range 300 {
			// Sleeping the whole wait keeps the fake clock from ticking twice a second for days.
			d := take(t, l, throttle.Request{Open: true})
			if time.Sleep(d.Wait); d.Allowed {
				answer(t, d, server.arrive())
			}
		}
		assert.InEpsilon(t, 1, 3600*learnedRate(t, l.Budget()), 0.15)
		assert.Less(t, server.refused, 30)
	})
}

func TestASecondRunStartsFromWhatTheFirstLearned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, server := newSteppingStore(), &strictServer{limit: 20, period: time.Second}
		server.work(t, newLimiter(t, "unlimited", throttle.Options{Budget: &throttle.Budget{Store: store}}), 600)
		time.Sleep(24 * time.Hour)

		before, start := server.refused, time.Now()
		l := newLimiter(t, "unlimited", throttle.Options{Budget: &throttle.Budget{Store: store}})
		assert.InEpsilon(t, 20, learnedRate(t, l.Budget()), 0.08, "nothing grows without demand")
		server.work(t, l, 200)
		assert.Equal(t, 1, server.refused-before, "one request tests the limit")
		assert.Less(t, time.Since(start), 11*time.Second)
	})
}

func TestALoopOfWaitAndObserveLearnsTheRate(t *testing.T) {
	for _, reportsPasses := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			l, server := newLimiter(t, "unlimited", throttle.Options{}), &strictServer{limit: 30, period: time.Minute}
			for start := time.Now(); time.Since(start) < time.Hour; {
				require.NoError(t, l.Wait(t.Context()))
				if f := server.arrive(); f.Limited || reportsPasses {
					require.NoError(t, l.Budget().Observe(t.Context(), throttle.Answer{Feedback: f}))
				}
			}
			assert.Greater(t, len(server.passed), 1800*85/100, reportsPasses)
			assert.Less(t, server.refused, 40, reportsPasses)
		})
	}
}

func TestOneLongBlockIsNotBelieved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, server := newLimiter(t, "unlimited", throttle.Options{}), &strictServer{limit: 3, period: time.Hour}
		server.work(t, l, 4)
		server.limit = 5000 // others had spent the rest of the first hour's
		start := time.Now()
		server.work(t, l, 1000)
		assert.Less(t, time.Since(start), time.Minute)
	})
}

func TestAShortJobAfterARestIsNotSpreadOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, server := newLimiter(t, "unlimited", throttle.Options{}), &strictServer{limit: 100, period: time.Minute}
		server.work(t, l, 500)
		time.Sleep(time.Hour)
		before, start := server.refused, time.Now()
		server.work(t, l, 80)
		assert.Less(t, time.Since(start), 2*time.Second)
		server.work(t, l, 100)
		assert.LessOrEqual(t, server.refused-before, 2)
	})
}

func TestAStrayRefusalCostsLittle(t *testing.T) {
	for _, limit := range []string{"unlimited", "50/s"} {
		var took [2]time.Duration
		for strays := range took {
			synctest.Test(t, func(t *testing.T) {
				l, start := newLimiter(t, limit, throttle.Options{}), time.Now()
				for i := range 6000 {
					d, err := l.WaitFor(t.Context(), throttle.Request{Open: true})
					require.NoError(t, err)
					time.Sleep(10 * time.Millisecond)
					answer(t, d, throttle.Feedback{Limited: strays == 1 && (i%1000 == 700 || i == 2750)})
				}
				took[strays] = time.Since(start)
			})
		}
		assert.InEpsilon(t, took[0], took[1], 0.03, limit)
	}
}

func TestARefusalHoldsItsKeyAndThenTheHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, "100/s", throttle.Options{Keyed: true})
		allowed := func(key string) bool {
			d, err := l.Peek(t.Context(), throttle.Request{Key: key})
			require.NoError(t, err)
			return d.Allowed
		}
		send := func(key string, f throttle.Feedback) {
			answer(t, take(t, l, throttle.Request{Key: key, Open: true}), f)
		}
		refusal := throttle.Feedback{Limited: true, Wait: time.Minute}
		send("a", refusal)
		assert.Equal(t, []bool{false, true}, []bool{allowed("a"), allowed("b")})
		send("b", throttle.Feedback{})
		send("c", refusal)
		assert.True(t, allowed("b"), "a pass came between the two")
		send("d", refusal)
		assert.False(t, allowed("b"))

		require.NoError(t, l.Budget().Reset(t.Context()))
		require.NoError(t, l.Budget().Observe(t.Context(), throttle.Answer{Feedback: refusal}))
		assert.False(t, allowed("e"), "what was observed holds every key")
	})
}

type countingStore struct {
	throttle.Store
	updates int
}

func (s *countingStore) Update(ctx context.Context, name string, keys []string, decide func(*throttle.Tx) error) error {
	s.updates++
	return s.Store.Update(ctx, name, keys, decide)
}

func TestAQuietServerCostsOneTripARequest(t *testing.T) {
	store := &countingStore{Store: newSteppingStore()}
	l := newLimiter(t, "100/s", throttle.Options{Budget: &throttle.Budget{Store: store}})
	for range 20 {
		answer(t, take(t, l, toHost), throttle.Feedback{})
	}
	assert.Equal(t, 20, store.updates)
}

func TestAGrantThatEndsUnansweredGivesUpItsPlaceInTheQuota(t *testing.T) {
	l := newLimiter(t, "unlimited", throttle.Options{})
	report(t, take(t, l, toHost), 10, 1, time.Hour)
	lost := take(t, l, toHost)
	assert.False(t, take(t, l, toHost).Allowed)
	require.NoError(t, lost.Grant.End(t.Context()))
	assert.True(t, take(t, l, toHost).Allowed)
}

func TestAShortJobLearnsAFastServersLimitAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, start := &strictServer{limit: 8, period: time.Second}, time.Now()
		server.work(t, newLimiter(t, "unlimited", throttle.Options{}), 120)
		assert.Less(t, time.Since(start), 17*time.Second, "14 s is the least possible")
		assert.Equal(t, 7, server.refused, "to find the limit, and then to test it")
	})
}

func TestOneStrayRefusalTeachesNoRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, "1/s", throttle.Options{})
		for i := range 8 {
			d, err := l.WaitFor(t.Context(), toHost)
			require.NoError(t, err)
			answer(t, d, throttle.Feedback{Limited: i == 5})
		}
		assert.Empty(t, status(t, l.Budget()).Hosts)
	})
}

func TestRandomRefusalsBesideAQuotaWithRoomTeachNoRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, random := newLimiter(t, "10/s", throttle.Options{}), rand.New(rand.NewPCG(1, 2))
		for range 500 {
			d, err := l.WaitFor(t.Context(), toHost)
			require.NoError(t, err)
			time.Sleep(20 * time.Millisecond)
			f := throttle.Feedback{Quotas: []throttle.Quota{{Limit: 100, Remaining: 80, Reset: 2 * time.Second}}}
			if random.Float64() < 0.03 {
				f.Limited, f.Wait = true, time.Second
			}
			answer(t, d, f)
		}
		assert.Zero(t, learnedRate(t, l.Budget()))
	})
}

func TestAServerThatOncePassedIsGivenUpAfterADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := newLimiter(t, "unlimited", throttle.Options{}), time.Now()
		answer(t, take(t, l, toHost), throttle.Feedback{})
		for d := take(t, l, toHost); !d.Final; d = take(t, l, toHost) {
			require.Less(t, time.Since(start), 32*time.Hour)
			if time.Sleep(d.Wait + time.Millisecond); d.Allowed {
				answer(t, d, throttle.Feedback{Limited: true})
			}
		}
		assert.Greater(t, time.Since(start), 25*time.Hour)
	})
}

func TestDistantTimesAreNotBelievedForLong(t *testing.T) {
	const month = 30 * 24 * time.Hour
	empty := []throttle.Quota{{Limit: 10, Reset: month}}
	for want, f := range map[time.Duration]throttle.Feedback{
		24 * time.Hour: {Quotas: empty},
		time.Hour:      {Quotas: empty, Failed: true},
		time.Minute:    {Wait: month},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t, "unlimited", throttle.Options{})
			answer(t, take(t, l, toHost), f)
			d := take(t, l, toHost)
			assert.InDelta(t, want, d.Wait, float64(time.Second))
			time.Sleep(d.Wait)
			test := take(t, l, toHost)
			assert.Equal(t, f.Quotas == nil, take(t, l, toHost).Allowed, "one request tests a quota")
			answer(t, test, throttle.Feedback{})
			assert.True(t, take(t, l, toHost).Allowed)
		})
	}
}

func TestOneDistantResetDoesNotLengthenLaterWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, "unlimited", throttle.Options{})
		for _, reset := range []time.Duration{20 * 24 * time.Hour, time.Second, time.Second} {
			time.Sleep(time.Millisecond)
			report(t, take(t, l, toHost), 10, 9, reset)
		}
		time.Sleep(time.Millisecond)
		answer(t, take(t, l, toHost), throttle.Feedback{Limited: true, Wait: time.Second, Quotas: []throttle.Quota{{Limit: 10, Reset: time.Second}}})
		time.Sleep(2 * time.Second)
		assert.True(t, take(t, l, toHost).Allowed)
	})
}

func TestAHigherCountForALaterRequestIsStillStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, "unlimited", throttle.Options{})
		report(t, take(t, l, toHost), 5, 4, time.Hour)
		time.Sleep(time.Millisecond)
		var flying []throttle.Decision
		for range 4 {
			flying = append(flying, take(t, l, toHost))
		}
		time.Sleep(time.Millisecond)
		// They reached the server out of order, and are answered in the order sent.
		for i, remaining := range []int64{0, 1, 3, 2} {
			report(t, flying[i], 5, remaining, time.Hour)
		}
		assert.False(t, take(t, l, toHost).Allowed)
	})
}
