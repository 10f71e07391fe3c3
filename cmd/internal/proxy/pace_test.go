package proxy

import (
	"context"
	"fmt"
	"io"
	"net"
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
	"github.com/thr/thr/cmd/internal/settle"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// inMemory puts a handler before a server that it reaches over pipes, so that both run on
// a fake clock. It returns a function that makes one request.
func inMemory(t *testing.T, c Config, server http.HandlerFunc) func(r *http.Request) *httptest.ResponseRecorder {
	listener := &handover{ctx: t.Context(), conns: make(chan net.Conn)}
	far := &http.Server{Handler: server}
	go func() { _ = far.Serve(listener) }()
	c.Transport.Base.DialContext = func(context.Context, string, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		listener.give(theirs)
		return ours, nil
	}
	h := newHandler(t.Context(), c, 0)
	t.Cleanup(func() {
		assert.NoError(t, far.Close())
		assert.NoError(t, h.pool.Wait())
	})
	return func(r *http.Request) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		h.limit(w, r, nil)
		return w
	}
}

// metered is configure with the CLI's margin, and a meter.
func metered(t *testing.T, limit string, prices ...string) Config {
	c, rules := configure(t, limit, throttle.Options{Margin: throttle.DefaultMargin}), &settle.Rules{}
	c.Meter, c.Transport.Settle, rules.Meter.Prices = &rules.Meter, rules.Settler, prices
	must(c.Meter.Start(c.Pool.Limiter, nil))
	return c
}

func chatWith(body string) *http.Request {
	return httptest.NewRequest(http.MethodPost, "http://api.test/v1/chat/completions", strings.NewReader(body))
}

// A quota is a strict server's sliding log.
type quota struct {
	most   int
	period time.Duration

	mu      sync.Mutex
	at      []time.Time
	amounts []int
	refused int
}

func (q *quota) take(amount int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	used := amount
	for i := len(q.at) - 1; i >= 0 && time.Since(q.at[i]) < q.period; i-- {
		used += q.amounts[i]
	}
	if used > q.most {
		q.refused++
		return false
	}
	q.at, q.amounts = append(q.at, time.Now()), append(q.amounts, amount)
	return true
}

// share returns how much of the quota was used in the first so many periods after start.
func (q *quota) share(start time.Time, periods int) float64 {
	var used int
	for i, at := range q.at {
		if at.Sub(start) < time.Duration(periods)*q.period {
			used += q.amounts[i]
		}
	}
	return float64(used) / float64(periods*q.most)
}

func TestABatchFillsAQuotaOfTokens(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		q, start := &quota{most: 30_000, period: time.Minute}, time.Now()
		do := inMemory(t, metered(t, "30k tokens/1m"), func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			if !q.take(350) {
				w.WriteHeader(http.StatusTooManyRequests)
			}
			time.Sleep(q.period / 100)
			_, _ = io.WriteString(w, `{"usage": {"prompt_tokens": 100, "completion_tokens": 250}}`)
		})
		var wg sync.WaitGroup
		for range 16 {
			wg.Go(func() {
				for time.Since(start) < 6*q.period {
					assert.Equal(t, 200, do(chatWith(`{"max_tokens": 1000, "messages": [{"content": "`+strings.Repeat("word", 100)+`"}]}`)).Code)
				}
			})
		}
		wg.Wait()
		t.Logf("%.1f%% of the quota", 100*q.share(start, 6))
		assert.Zero(t, q.refused)
		assert.GreaterOrEqual(t, q.share(start, 6), 0.9)
	})
}

func TestADailyCapRefusesAtOnceInTheProvidersForm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		do := inMemory(t, metered(t, "1 usd/1d", "0,1000"), func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `{"usage": {"prompt_tokens": 1, "completion_tokens": 900}}`)
		})
		require.Equal(t, 200, do(chatWith(`{"max_tokens": 900}`)).Code)
		for path, want := range map[string]string{
			"/v1/responses":                `{"error": {"message": %q, "type": "invalid_request_error", "param": null, "code": null}}`,
			"/v1/messages":                 `{"type": "error", "error": {"message": %q, "type": "invalid_request_error"}}`,
			"/v1/models/g:generateContent": `{"error": {"message": %q, "status": "FAILED_PRECONDITION"}}`,
		} {
			const body = `{"max_tokens": 900, "max_output_tokens": 900, "generationConfig": {"maxOutputTokens": 900}}`
			got := do(httptest.NewRequest(http.MethodPost, "http://api.test"+path, strings.NewReader(body)))
			assert.Equal(t, 402, got.Code)
			assert.JSONEq(t, fmt.Sprintf(want, "thr: spent: 1 usd/1d; too little is left for the most that this call may cost"), got.Body.String())
		}
		tooLarge := do(chatWith(`{"max_tokens": 2000}`))
		assert.Equal(t, 400, tooLarge.Code)
		assert.Contains(t, tooLarge.Body.String(), "cannot hold the call's reservation")
		assert.Zero(t, time.Since(start))
	})
}

func TestANestedBodyHarmsOnlyItself(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		nested := `{"max_tokens": 5, "a":` + strings.Repeat("[", 8<<20)
		do := inMemory(t, metered(t, "9000 tokens/1m"), func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(must(io.ReadAll(r.Body))) })
		got := do(chatWith(nested))
		assert.Equal(t, 200, got.Code)
		assert.True(t, got.Body.String() == nested, "the body changed")
	})
}

func TestOneCredentialsWaitHoldsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var refused sync.Map
		do := inMemory(t, configure(t, "100/s", throttle.Options{}), func(w http.ResponseWriter, r *http.Request) {
			token := r.Header.Get("Authorization")
			if _, again := refused.Swap(token, true); !again {
				w.Header().Set("Retry-After", strings.TrimPrefix(token, "Bearer wait"))
				w.WriteHeader(http.StatusTooManyRequests)
			}
		})
		var wg sync.WaitGroup
		for _, seconds := range []int{20, 1} {
			wg.Go(func() {
				r, start := httptest.NewRequest(http.MethodGet, "http://api.test/", nil), time.Now()
				r.Header.Set("Authorization", fmt.Sprint("Bearer wait", seconds))
				assert.Equal(t, 200, do(r).Code)
				assert.Equal(t, seconds, int(time.Since(start).Seconds()))
			})
			time.Sleep(100 * time.Millisecond)
		}
		wg.Wait()
	})
}

func TestEachEndpointFillsItsOwnLimit(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		budget := &throttle.Budget{}
		require.NoError(t, budget.Set(t.Context(), throttle.Limit{Spec: spec.MustParse("21/s"), PerKey: spec.MustParse("20/s")}))
		require.NoError(t, budget.SetKey(t.Context(), "search", spec.MustParse("2/s"), throttle.Sliding, 0))
		c := configure(t, "unlimited", throttle.Options{Budget: budget, Keyed: true, Margin: throttle.DefaultMargin})
		c.Pricer.By = must(item.ParseSelector("re:^/(search)"))

		all, start := &quota{most: 21, period: time.Second}, time.Now()
		paths := map[string]*quota{"/search": {most: 2, period: time.Second}, "/items": {most: 20, period: time.Second}}
		do := inMemory(t, c, func(w http.ResponseWriter, r *http.Request) {
			if !paths[r.URL.Path].take(1) || !all.take(1) {
				w.WriteHeader(http.StatusTooManyRequests)
			}
			time.Sleep(30 * time.Millisecond)
		})
		const seconds = 20
		var wg sync.WaitGroup
		for path := range paths {
			for range 4 {
				wg.Go(func() {
					for time.Since(start) < seconds*time.Second {
						assert.Equal(t, 200, do(httptest.NewRequest(http.MethodGet, "http://api.test"+path, nil)).Code)
					}
				})
			}
		}
		wg.Wait()
		paths["all"] = all
		for name, q := range paths {
			t.Logf("%s: %.1f%%", name, 100*q.share(start, seconds))
			assert.Zero(t, q.refused, name)
			assert.GreaterOrEqual(t, q.share(start, seconds), 0.9, name)
		}
	})
}
