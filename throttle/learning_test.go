package throttle_test

import (
	"context"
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
		assert.Less(t, server.refused, 25)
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
		assert.LessOrEqual(t, server.refused-before, 1)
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

func (s *countingStore) Update(ctx context.Context, name, key string, decide func(*throttle.Tx) error) error {
	s.updates++
	return s.Store.Update(ctx, name, key, decide)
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
