package httplimit_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const quotaSize, quotaPeriod = 5, time.Second

// epochDay is late enough for an epoch to be told from a delay. The fake clock starts too early for that.
var epochDay = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// dialects write what is left of a quota, and the time until more comes.
var dialects = map[string]func(h http.Header, remaining int, reset time.Duration){
	"epoch": func(h http.Header, remaining int, reset time.Duration) {
		h.Set("X-RateLimit-Limit", fmt.Sprint(quotaSize))
		h.Set("X-RateLimit-Remaining", fmt.Sprint(remaining))
		h.Set("X-RateLimit-Reset", fmt.Sprint(time.Now().Add(reset+time.Second-1).Unix()))
	},
	"ietf": func(h http.Header, remaining int, reset time.Duration) {
		h.Set("RateLimit", fmt.Sprintf(`"p";r=%d;t=%.0f`, remaining, math.Ceil(reset.Seconds())))
		h.Set("RateLimit-Policy", fmt.Sprintf(`"p";q=%d`, quotaSize))
	},
	"duration": func(h http.Header, remaining int, reset time.Duration) {
		h.Set("X-RateLimit-Limit-Requests", fmt.Sprint(quotaSize))
		h.Set("X-RateLimit-Remaining-Requests", fmt.Sprint(remaining))
		h.Set("X-RateLimit-Reset-Requests", reset.String())
	},
	"no reset": func(h http.Header, remaining int, _ time.Duration) {
		h.Set("X-Api-Call-Limit", fmt.Sprintf("%d/%d", quotaSize-remaining, quotaSize))
	},
}

// An advertiser states its quota in every answer, and refuses whatever passes it.
type advertiser struct {
	dialect string
	fixed   bool
	// A request takes up to jitter to be counted, and its answer up to lag more than 40 ms to come back.
	jitter, lag time.Duration

	mu       sync.Mutex
	random   *rand.Rand
	accepted []time.Time
}

func (a *advertiser) upTo(most time.Duration) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	return time.Duration(a.random.Int64N(int64(most) + 1))
}

func (a *advertiser) serve(w http.ResponseWriter, _ *http.Request, _ int) {
	time.Sleep(a.upTo(a.jitter))
	status := a.count(w.Header())
	time.Sleep(40*time.Millisecond + a.upTo(a.lag))
	w.WriteHeader(status)
}

func (a *advertiser) count(h http.Header) (status int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	from := now.Add(-quotaPeriod)
	if a.fixed {
		from = now.Truncate(quotaPeriod)
	}
	for len(a.accepted) > 0 && !a.accepted[0].After(from) {
		a.accepted = a.accepted[1:]
	}
	status = http.StatusTooManyRequests
	if len(a.accepted) < quotaSize {
		status, a.accepted = http.StatusOK, append(a.accepted, now)
	}
	if !a.fixed {
		from = a.accepted[0]
	}
	dialects[a.dialect](h, quotaSize-len(a.accepted), from.Add(quotaPeriod).Sub(now))
	return status
}

func TestAnAdvertisedQuotaIsEnoughWhereverInAWindowTheJobStarts(t *testing.T) {
	t.Parallel()
	for dialect := range dialects {
		for seed := range uint64(80) {
			a := &advertiser{dialect: dialect, fixed: seed%4 > 0, jitter: 30 * time.Millisecond, lag: 100 * time.Millisecond, random: rand.New(rand.NewPCG(seed, 1))}
			withRig(t, "unlimited", a.serve, func(t *testing.T, r *rig) {
				time.Sleep(time.Until(epochDay) + a.upTo(quotaPeriod))
				got, _ := r.batch(16, 16)
				assert.Equal(t, tally{done: 16}, got)
				assert.Equal(t, 16, r.count(), "%s, seed %d", dialect, seed)
			})
		}
	}
}

// weighing counts in two weighted windows, as httprate does. It rounds the
// end of its window down, and tells a refused client to wait a whole period.
func weighing(limit int, period time.Duration, began time.Time) handler {
	var mu sync.Mutex
	counts := map[time.Duration]int{}
	return func(w http.ResponseWriter, _ *http.Request, _ int) {
		defer time.Sleep(100 * time.Millisecond)
		mu.Lock()
		defer mu.Unlock()
		age := time.Since(began)
		n, left := age/period, period-age%period
		room := limit - counts[n] - int(math.Round(float64(counts[n-1])*float64(left)/float64(period)))
		w.Header().Set("X-RateLimit-Limit", fmt.Sprint(limit))
		w.Header().Set("X-RateLimit-Remaining", fmt.Sprint(max(room-1, 0)))
		w.Header().Set("X-RateLimit-Reset", fmt.Sprint(time.Now().Add(left).Unix()))
		if room > 0 {
			counts[n]++
			return
		}
		w.Header().Set("Retry-After", fmt.Sprint(period.Seconds()))
		w.WriteHeader(http.StatusTooManyRequests)
	}
}

func TestAWeightedQuotaIsUsedFullyWhereverItsWindowsBegin(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		limit, periods int
		period         time.Duration
	}{{10, 30, time.Second}, {20, 4, time.Minute}, {60, 4, time.Minute}} {
		for seed := range uint64(10) {
			start := epochDay.Add(time.Duration(seed) * 100 * time.Millisecond)
			withRig(t, "unlimited", jittery(seed, weighing(c.limit, c.period, start.Add(-300*time.Millisecond))), func(t *testing.T, r *rig) {
				time.Sleep(time.Until(start))
				got, _ := r.batch(16, c.limit*c.periods)
				assert.Equal(t, tally{done: c.limit * c.periods}, got)
				assert.Less(t, time.Since(start), time.Duration(c.periods)*c.period*100/85, "%d/%v, seed %d", c.limit, c.period, seed)
			})
		}
	}
}
