package httplimit_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/httplimit"
	"github.com/thr/thr/throttle/pool"
)

// A tally is how a batch's items ended.
type tally struct{ done, failed, left int }

// batch requests /0 to /n-1 from a pool, as thr urls does. It also returns why any were left.
func (r *rig) batch(workers, n int) (all tally, reason string) {
	type work struct {
		line string
		call httplimit.Call
	}
	var mu sync.Mutex
	r.Limiter.Budget().StartSlowly()
	p := pool.New(r.t.Context(), pool.Config[work]{
		Settings: pool.Settings{Limiter: r.Limiter, Jobs: workers, Queue: n}, Start: pool.Due,
		Run: func(t *pool.Task[work]) pool.Next {
			t.Value.call.Request, t.Value.call.Started = t.Request, t.Started
			result := r.Try(r.request(t.Value.line), &t.Value.call)
			if result.Response != nil {
				_ = result.Response.Body.Close()
			}
			mu.Lock()
			defer mu.Unlock()
			switch {
			case result.Again:
			case result.Response != nil && result.Response.StatusCode == http.StatusOK:
				all.done++
			default:
				all.failed++
			}
			return result.Next
		},
		NotRun: func(_ *pool.Task[work], _ pool.Reason, d throttle.Decision) {
			mu.Lock()
			defer mu.Unlock()
			all.left++
			reason = d.Reason
		},
	})
	for i := range n {
		line := fmt.Sprint("GET /", i)
		request := throttle.Request{Scope: httplimit.ScopeOf(r.request(line))}
		require.NoError(r.t, p.Submit(&pool.Task[work]{Value: work{line, httplimit.Call{Retries: r.Retries}}, Request: request}))
	}
	require.NoError(r.t, p.Wait())
	return all, reason
}

// learned returns the limit that was worked out, or "".
func (r *rig) learned() string {
	s, err := r.Limiter.Budget().Status(r.t.Context(), 0)
	require.NoError(r.t, err)
	if len(s.Hosts) == 0 {
		return ""
	}
	return s.Hosts[0].Learned
}

// reset stands for a connection that is broken, among statuses.
const reset = -1

// bare answers each item after 100 ms, with the status that decide gives it on arrival, and no words.
func bare(decide func(item, nth int) int) handler {
	var mu sync.Mutex
	return func(w http.ResponseWriter, r *http.Request, nth int) {
		item, _ := strconv.Atoi(r.URL.Path[1:])
		mu.Lock()
		status := decide(item, nth)
		mu.Unlock()
		time.Sleep(100 * time.Millisecond)
		if status == reset {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(status)
	}
}

// spaced passes one request in each gap, as nginx does.
func spaced(gap time.Duration, status int) handler {
	var next time.Time
	return bare(func(int, int) int {
		if time.Now().Before(next) {
			return status
		}
		next = time.Now().Add(gap)
		return http.StatusOK
	})
}

// tallied counts refusals too, in two weighted windows, as HAProxy does.
func tallied(limit int, period time.Duration, status int) handler {
	var began time.Time
	var earlier, current int
	return bare(func(int, int) int {
		switch age := time.Since(began); {
		case age >= 2*period:
			began, earlier, current = time.Now(), 0, 0
		case age >= period:
			began, earlier, current = began.Add(period), current, 0
		}
		current++
		weight := 1 - float64(time.Since(began))/float64(period)
		if current+int(weight*float64(earlier)) > limit {
			return status
		}
		return http.StatusOK
	})
}

// jittery delays each request by up to 20 ms on its way to a server.
func jittery(seed uint64, server handler) handler {
	return func(w http.ResponseWriter, r *http.Request, nth int) {
		time.Sleep(time.Duration(rand.New(rand.NewPCG(seed, uint64(nth))).Int64N(int64(20 * time.Millisecond))))
		server(w, r, nth)
	}
}

// banning refuses everything for a time, from the 41st request on.
func banning(length time.Duration, status int) handler {
	var until time.Time
	return bare(func(_, nth int) int {
		if nth == 41 {
			until = time.Now().Add(length)
		}
		if time.Now().Before(until) {
			return status
		}
		return http.StatusOK
	})
}

func TestBareRefusalsAreProvedByTryingAgain(t *testing.T) {
	t.Parallel()
	for name, server := range map[string]func() handler{
		"503 by a bucket": func() handler { return spaced(90*time.Millisecond, 503) },
		"403 by a bucket": func() handler { return spaced(90*time.Millisecond, 403) },
		"a slow bucket":   func() handler { return spaced(1300*time.Millisecond, 403) },
		"403 by a ban":    func() handler { return banning(time.Minute, 403) },
		"a ban of resets": func() handler { return banning(time.Minute, reset) },
	} {
		for _, workers := range []int{1, 16} {
			withRig(t, "unlimited", server(), func(t *testing.T, r *rig) {
				got, _ := r.batch(workers, 150)
				assert.Equal(t, tally{done: 150}, got, "%s, %d workers", name, workers)
				assert.LessOrEqual(t, r.count(), 150+25, "%s, %d workers", name, workers)
			})
		}
	}
}

// A 403 has no retries of its own, so an item that is wrongly blamed for one fails.
func TestNoItemIsBlamedForALimitAtAnyRate(t *testing.T) {
	t.Parallel()
	for gap := 20 * time.Millisecond; gap < 300*time.Millisecond; gap += 21 * time.Millisecond {
		withRig(t, "unlimited", spaced(gap, 403), func(t *testing.T, r *rig) {
			got, _ := r.batch(16, 100)
			assert.Equal(t, tally{done: 100}, got, gap)
		})
	}
}

func TestNoItemIsBlamedWhileRefusalsKeepALimitFull(t *testing.T) {
	t.Parallel()
	for seed := range uint64(10) {
		withRig(t, "unlimited", jittery(seed, tallied(50, 10*time.Second, 403)), func(t *testing.T, r *rig) {
			got, _ := r.batch(16, 200)
			assert.Equal(t, tally{done: 200}, got, "seed %d", seed)
		})
	}
}

func TestAFastLimitBehindJitterIsNotTakenForNoise(t *testing.T) {
	t.Parallel()
	for seed := range uint64(8) {
		withRig(t, "unlimited", jittery(seed, spaced(20*time.Millisecond, 503)), func(t *testing.T, r *rig) {
			got, _ := r.batch(16, 600)
			assert.Equal(t, tally{done: 600}, got, "seed %d", seed)
			assert.Less(t, r.count(), 900, "seed %d", seed)
		})
	}
}

func TestAWindowThatOneAtATimeWouldFillIsNamedAsAWindow(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		var passes []time.Time
		server := bare(func(int, int) int {
			if len(passes) >= 10 && time.Since(passes[len(passes)-10]) < time.Second {
				return http.StatusTooManyRequests
			}
			passes = append(passes, time.Now())
			return http.StatusOK
		})
		withRig(t, "unlimited", jittery(seed, func(w http.ResponseWriter, r *http.Request, nth int) {
			w.Header().Set("Retry-After", "1")
			server(w, r, nth)
		}), func(t *testing.T, r *rig) {
			r.batch(16, 100)
			assert.Equal(t, "10/1s", r.learned(), "seed %d", seed)
		})
	}
}

func TestRoundTripOutlastsABan(t *testing.T) {
	t.Parallel()
	for _, status := range []int{403, 503, reset} {
		withRig(t, "unlimited", banning(time.Minute, status), func(t *testing.T, r *rig) {
			r.Retries.Failed = 0 // as in thr proxy
			assert.Equal(t, 80, r.together(8, 80, "GET /1"), status)
		})
	}
}

func TestClientsThatStartTogetherLoseNothing(t *testing.T) {
	t.Parallel()
	limit := spaced(time.Second, 503)
	withRig(t, "unlimited", func(w http.ResponseWriter, r *http.Request, nth int) {
		limit(w, r, nth)
		if nth == 1 {
			time.Sleep(100 * time.Millisecond) // real work takes longer than a refusal
		}
	}, func(t *testing.T, r *rig) {
		r.Retries.Failed = 0
		assert.Equal(t, 24, r.together(8, 24, "GET /1"))
	})
}

func TestItemsThatKeepFailingWhileOthersPassAreAtFault(t *testing.T) {
	t.Parallel()
	for name, forbidden := range map[string]func(item int) bool{
		"a run":       func(item int) bool { return 30 <= item && item < 90 },
		"every third": func(item int) bool { return item%3 == 2 },
	} {
		withRig(t, "unlimited", bare(func(item, _ int) int { return map[bool]int{true: 403, false: 200}[forbidden(item)] }), func(t *testing.T, r *rig) {
			got, _ := r.batch(16, 180)
			assert.Equal(t, tally{done: 120, failed: 60}, got, name)
			assert.Empty(t, r.learned(), name)
			assert.Less(t, r.elapsed(), time.Minute, name)
		})
	}
}

func TestALone403IsSentOnce(t *testing.T) {
	t.Parallel()
	withRig(t, "unlimited", bare(func(item, _ int) int { return map[bool]int{true: 403, false: 200}[item == 5] }), func(t *testing.T, r *rig) {
		got, _ := r.batch(4, 10)
		assert.Equal(t, tally{done: 9, failed: 1}, got)
		assert.Equal(t, 10, r.count())
	})
}

func TestA403IsNotHeldForASlotThatIsFarOff(t *testing.T) {
	t.Parallel()
	withRig(t, "2/1d", bare(func(item, _ int) int { return []int{200, 403}[item] }), func(t *testing.T, r *rig) {
		got, _ := r.batch(1, 2)
		assert.Equal(t, tally{done: 1, failed: 1}, got)
		assert.Equal(t, 200*time.Millisecond, r.elapsed())
	})
}

func TestWithNoProofTheRestIsLeft(t *testing.T) {
	t.Parallel()
	withRig(t, "unlimited", banning(time.Hour, 403), func(t *testing.T, r *rig) {
		got, reason := r.batch(16, 200)
		assert.Equal(t, tally{done: 40, failed: 1, left: 159}, got)
		assert.Contains(t, reason, "api.test has failed every request for 2 minutes (403)")
		assert.InDelta(t, 2.5, r.elapsed().Minutes(), 0.6)
	})
}

func TestAnInferredRefusalNeverResendsAPost(t *testing.T) {
	t.Parallel()
	for _, status := range []int{403, 503, reset} {
		withRig(t, "unlimited", spaced(90*time.Millisecond, status), func(t *testing.T, r *rig) {
			r.batch(16, 60)
			time.Sleep(time.Minute)
			before := r.count()
			r.together(8, 40, "POST /1")
			assert.Equal(t, 40, r.count()-before, status)
		})
	}
}

func TestAListedStatusIsAKnownRefusal(t *testing.T) {
	t.Parallel()
	for status, want := range map[int]int{503: 2, 403: 2, 204: 2, 502: 1} {
		withRig(t, "unlimited", once(status, ""), func(t *testing.T, r *rig) {
			r.LimitedStatus = func(s int) bool { return s == status }
			r.must("POST /x")
			assert.Equal(t, want, r.count(), status)
		})
	}
}

func TestFailuresThatNoPaceCuresAreNoLimit(t *testing.T) {
	t.Parallel()
	for _, share := range []float64{0.1, 0.25} {
		random := rand.New(rand.NewPCG(1, 2))
		withRig(t, "unlimited", bare(func(int, int) int { return map[bool]int{true: 503, false: 200}[random.Float64() < share] }), func(t *testing.T, r *rig) {
			r.Retries.Failed = 10
			got, _ := r.batch(16, 600)
			assert.Equal(t, tally{done: 600}, got, share)
			assert.Less(t, r.elapsed(), time.Minute, "one worker alone would take a minute; share %v", share)
			assert.Empty(t, r.learned(), share)
		})
	}
}

func TestBareRefusalsAreProbedAsALimitWouldBe(t *testing.T) {
	// As in HAProxy, two weighted windows of a minute begin at the first request, and refusals count.
	var start time.Time
	counts := map[time.Duration]float64{}
	withRig(t, "unlimited", bare(func(int, int) int {
		if start.IsZero() {
			start = time.Now()
		}
		n, left := time.Since(start)/time.Minute, time.Minute-time.Since(start)%time.Minute
		counts[n]++
		if counts[n]+counts[n-1]*left.Minutes() >= 61 {
			return http.StatusForbidden
		}
		return http.StatusOK
	}), func(t *testing.T, r *rig) {
		got, _ := r.batch(16, 200)
		assert.Equal(t, tally{done: 200}, got)
		assert.Less(t, r.elapsed(), 230*time.Second, "200 s is the least possible")
		assert.LessOrEqual(t, r.count(), 220)
	})
}
