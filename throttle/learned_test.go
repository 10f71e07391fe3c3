package throttle_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/throttle"
)

func learnedSpecs(t *testing.T, l *throttle.Limiter) (specs []string) {
	t.Helper()
	for _, h := range status(t, l.Budget()).Hosts {
		specs = append(specs, h.Learned)
	}
	return specs
}

// serve sends req until n have passed.
func serve(t *testing.T, l *throttle.Limiter, req throttle.Request, n int, server func() throttle.Feedback) {
	t.Helper()
	for n > 0 {
		d := take(t, l, req)
		time.Sleep(d.Wait)
		if !d.Allowed {
			continue
		}
		f := server()
		answer(t, d, f)
		if !f.Limited {
			n--
		}
	}
}

func TestALiftedLimitIsForgotten(t *testing.T) {
	for _, limit := range []int{1, 10} {
		synctest.Test(t, func(t *testing.T) {
			l, server := newLimiter(t, "unlimited", throttle.Options{}), &strictServer{limit: limit, period: time.Second}
			serve(t, l, toHost, 100, server.arrive)
			require.Len(t, learnedSpecs(t, l), 1)
			server.limit = 1e9
			serve(t, l, toHost, 1000, server.arrive)
			assert.Empty(t, learnedSpecs(t, l), limit)
		})
	}
}

func TestANewCredentialStartsFromTheOldOnesLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, renewed := newLimiter(t, "unlimited", throttle.Options{}), toHost
		old := toHost
		old.Scope.Credential, renewed.Scope.Credential = "old", "new"
		serve(t, l, old, 100, (&strictServer{limit: 30, period: time.Minute}).arrive)
		server := &strictServer{limit: 30, period: time.Minute}
		serve(t, l, renewed, 60, server.arrive)
		assert.Equal(t, []string{"30/1m", "30/1m"}, learnedSpecs(t, l))
		assert.LessOrEqual(t, server.refused, 4, "only its tests are refused")
	})
}

func TestAJobOfOneRequestARunLearnsAsOneProcessDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, server := newSteppingStore(), &strictServer{limit: 20, period: time.Hour}
		var l *throttle.Limiter
		for range 600 {
			l = newLimiter(t, "unlimited", throttle.Options{Budget: &throttle.Budget{Store: store}})
			if d := take(t, l, toHost); d.Allowed {
				answer(t, d, server.arrive())
			}
			time.Sleep(time.Minute)
		}
		assert.Equal(t, []string{"20/1h"}, learnedSpecs(t, l))
		assert.GreaterOrEqual(t, len(server.passed), 190)
		assert.Less(t, server.refused, 15)
	})
}

func TestAnOutageTeachesNoLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := newLimiter(t, "unlimited", throttle.Options{}), time.Now()
		server := func() throttle.Feedback {
			time.Sleep(10 * time.Millisecond)
			return throttle.Feedback{Limited: time.Since(start) < 10*time.Minute}
		}
		serve(t, l, toHost, 1, server)
		recovered := time.Now()
		serve(t, l, toHost, 100, server)
		assert.Equal(t, time.Second, time.Since(recovered))
	})
}

func TestFailuresThatProveToBeRefusalsAreLearnedFrom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, server := newLimiter(t, "unlimited", throttle.Options{}), &strictServer{limit: 30, period: time.Minute}
		for len(server.passed) <= 30 {
			d, err := l.WaitFor(t.Context(), toHost)
			require.NoError(t, err)
			var f throttle.Feedback
			if server.arrive().Limited {
				f.Sign, f.Overloaded = "403", server.refused > 4
			} else if server.refused > 0 {
				f.Proves = "403"
			}
			answer(t, d, f)
		}
		assert.Equal(t, []string{"30/1m"}, learnedSpecs(t, l))
		time.Sleep(time.Minute)
		d := take(t, l, toHost)
		assert.Equal(t, "403", d.Grant.RefusesWith())
		answer(t, d, throttle.Feedback{Mistaken: true})
		assert.Empty(t, learnedSpecs(t, l))
		assert.Empty(t, take(t, l, toHost).Grant.RefusesWith())
	})
}

func TestWorkThatAloneIsRefusedSlowsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := newLimiter(t, "unlimited", throttle.Options{}), time.Now()
		for i := range 200 {
			d, err := l.WaitFor(t.Context(), toHost)
			require.NoError(t, err)
			time.Sleep(50 * time.Millisecond)
			answer(t, d, throttle.Feedback{Limited: i%10 == 5 && i < 60, Retried: i > 5})
		}
		assert.Empty(t, learnedSpecs(t, l))
		assert.Equal(t, 10*time.Second, time.Since(start))
	})
}

func TestALiveHoldIsNeverForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, req := newLimiter(t, "unlimited", throttle.Options{}), toHost
		for i := range 600 {
			req.Scope.Credential = fmt.Sprint(i % 300)
			d := take(t, l, req)
			require.Equal(t, i < 300, d.Allowed, i)
			if d.Allowed {
				answer(t, d, throttle.Feedback{Limited: true, Wait: time.Hour})
			}
		}
	})
}

func TestStatusNamesTheResetOfAnEmptyQuotaThatRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, "unlimited", throttle.Options{})
		f := throttle.Feedback{Limited: true, Quotas: []throttle.Quota{{Limit: 60, Reset: 2 * time.Minute}}}
		require.NoError(t, l.Budget().Observe(t.Context(), throttle.Answer{Feedback: f}))
		assert.InDelta(t, 120, take(t, l, throttle.Request{}).Wait.Seconds(), 0.1)
		assert.InDelta(t, 120, time.Until(status(t, l.Budget()).Hosts[0].Until).Seconds(), 0.1)
	})
}

func TestADelayHoldsTheHostAndTeachesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, "unlimited", throttle.Options{})
		d := take(t, l, toHost)
		answer(t, d, throttle.Feedback{})
		require.NoError(t, d.Grant.Delay(t.Context(), 3*time.Second))
		assert.InDelta(t, 3, take(t, l, toHost).Wait.Seconds(), 0.1)
		assert.Equal(t, []string{""}, learnedSpecs(t, l))
	})
}

func TestAQuotaWhoseResetIsRoundedDownIsPaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := newLimiter(t, "unlimited", throttle.Options{}), time.Now()
		counts := map[time.Duration]int64{}
		serve(t, l, toHost, 300, func() throttle.Feedback {
			defer time.Sleep(50 * time.Millisecond)
			// Two weighted windows of a second, whose ends are stated 600 ms too early.
			n, left := time.Since(start)/time.Second, time.Second-time.Since(start)%time.Second
			room := 10 - counts[n] - counts[n-1]*int64(left)/int64(time.Second)
			if room > 0 {
				counts[n]++
			}
			q := throttle.Quota{Limit: 10, Remaining: max(room-1, 0), Reset: max(left-600*time.Millisecond, 0)}
			return throttle.Feedback{Limited: room <= 0, Quotas: []throttle.Quota{q}}
		})
		assert.Less(t, time.Since(start), 35*time.Second, "30 s is the least possible")
	})
}
