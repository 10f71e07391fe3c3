package fetch_test

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// A strictAPI refuses what would pass a limit within any second. The path "" stands for all.
type strictAPI struct {
	limits map[string]int

	mu      sync.Mutex
	random  *rand.Rand
	passed  map[string][]time.Time
	refused int
}

func (a *strictAPI) RoundTrip(r *http.Request) (*http.Response, error) {
	a.mu.Lock()
	jitter := time.Duration(a.random.Int64N(int64(30 * time.Millisecond)))
	a.mu.Unlock()
	time.Sleep(jitter)
	w := httptest.NewRecorder()
	if !a.admit(r.URL.Path) {
		w.WriteHeader(http.StatusTooManyRequests)
	}
	time.Sleep(100 * time.Millisecond)
	return w.Result(), nil
}

func (a *strictAPI) admit(path string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, key := range []string{"", path} {
		if log := a.passed[key]; len(log) >= a.limits[key] && time.Since(log[len(log)-a.limits[key]]) < time.Second {
			a.refused++
			return false
		}
	}
	a.passed[""], a.passed[path] = append(a.passed[""], time.Now()), append(a.passed[path], time.Now())
	return true
}

func TestEachEndpointUsesItsOwnLimit(t *testing.T) {
	t.Parallel()
	const seconds = 20
	synctest.Test(t, func(t *testing.T) {
		api := &strictAPI{limits: map[string]int{"": 21, "/search": 2, "/items": 20}, random: rand.New(rand.NewPCG(1, 2)), passed: map[string][]time.Time{}}
		s := &site{t: t, url: "http://api.test", dir: t.TempDir(), base: &http.Transport{}}
		s.base.RegisterProtocol("http", api)
		budget := &throttle.Budget{}
		require.NoError(t, budget.Set(t.Context(), throttle.Limit{Spec: must(spec.Parse("21/1s")), PerKey: must(spec.Parse("20/1s"))}))
		require.NoError(t, budget.SetKey(t.Context(), "/search", must(spec.Parse("2/1s")), throttle.Sliding, 0))

		start := time.Now()
		_, said := s.run(strings.Repeat("$U/search\n"+strings.Repeat("$U/items\n", 10), 2*seconds), options{
			pricer:  &item.Pricer{By: must(item.ParseSelector("path"))},
			limiter: throttle.Options{Budget: budget, Keyed: true, Margin: throttle.DefaultMargin},
		})
		assert.Empty(t, said)
		assert.Zero(t, api.refused)
		for path, limit := range api.limits {
			// Whole seconds from the start, so that the first burst does not flatter the rate.
			used := 0
			for _, at := range api.passed[path] {
				if at.Sub(start) < seconds*time.Second {
					used++
				}
			}
			assert.GreaterOrEqual(t, used, limit*seconds*9/10, "requests to %q in %d s", path, seconds)
			t.Logf("%q: %d of %d", path, used, limit*seconds)
		}
	})
}
