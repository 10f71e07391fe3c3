package httplimit_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/httplimit"
)

// The expectations in this file and in header-cases.json are model-labelled.
// Each case there names the source of its header format.
type headerCase struct {
	Name    string
	Now     time.Time
	Status  int
	Headers map[string]string
	Expect  struct {
		Quotas []struct {
			Limit     *int64
			Remaining int64
			Reset     *float64 `json:"reset_in_s"`
		}
		Wait    float64 `json:"wait_s"`
		Limited bool    `json:"rate_limited"`
	}
}

func headerCases(t require.TestingT) (cases []headerCase) {
	data, err := os.ReadFile("../../testdata/header-cases.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &cases))
	require.NotEmpty(t, cases)
	return cases
}

func show(q throttle.Quota) string {
	if q.Reset == throttle.Unknown {
		return fmt.Sprintf("%d of %d", q.Remaining, q.Limit)
	}
	return fmt.Sprintf("%d of %d for %v", q.Remaining, q.Limit, q.Reset.Round(time.Millisecond))
}

func shown(f throttle.Feedback) (quotas []string) {
	for _, q := range f.Quotas {
		quotas = append(quotas, show(q))
	}
	return quotas
}

// waitAfter returns how long a budget that has observed f holds the next request, without its margin.
func waitAfter(t *testing.T, f throttle.Feedback) (wait time.Duration) {
	f.Limited, f.Overloaded = f.Limited && f.Wait > 0, f.Overloaded && f.Wait > 0 // or the budget would add a back-off of its own
	synctest.Test(t, func(t *testing.T) {
		l, err := throttle.New(spec.MustParse("unlimited"), throttle.Options{})
		require.NoError(t, err)
		require.NoError(t, l.Budget().Observe(t.Context(), throttle.Answer{Feedback: f}))
		d, err := l.Peek(t.Context(), throttle.Request{})
		require.NoError(t, err)
		wait = d.Wait - d.Slack
	})
	return wait
}

func TestHeaderCases(t *testing.T) {
	for _, c := range headerCases(t) {
		header := http.Header{}
		for name, value := range c.Headers {
			header.Set(name, value)
		}
		var want []string
		for _, e := range c.Expect.Quotas {
			q := throttle.Quota{Limit: throttle.Unknown, Remaining: e.Remaining, Reset: throttle.Unknown}
			if e.Limit != nil {
				q.Limit = *e.Limit
			}
			if e.Reset != nil {
				q.Reset = time.Duration(*e.Reset * float64(time.Second))
			}
			want = append(want, show(q))
		}
		got := httplimit.ReadHeaders(c.Status, header, c.Now)
		assert.ElementsMatch(t, want, shown(got), c.Name)
		if c.Expect.Wait == 0 && slices.ContainsFunc(got.Quotas, func(q throttle.Quota) bool { return q.Remaining == 0 }) {
			c.Expect.Wait = 1 // an empty quota with no usable reset is looked at again after a second
		}
		assert.InDelta(t, c.Expect.Wait, waitAfter(t, got).Seconds(), 0.002, c.Name)
		assert.Equal(t, c.Expect.Limited, got.Limited, c.Name)
	}
}

func TestServersOutsideTheCases(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		headers string
		quotas  []string
		wait    time.Duration
	}{
		{"Acme-Rate-Limit-Limit: 9\nAcme-Rate-Limit-Remaining: 0\nAcme-Rate-Limit-Reset: 1m30s", []string{"0 of 9 for 1m30s"}, 90 * time.Second},
		{"X-RateLimit-Limit-Minute: 5\nX-RateLimit-Remaining-Minute: 0\nX-RateLimit-Remaining-Day: 7", []string{"0 of 5", "7 of -1"}, time.Minute},
		{"X-RateLimit-Limit: 100, 100;window=60, 9000;window=86400\nX-RateLimit-Remaining: 0", []string{"0 of 100"}, time.Minute},
		{"X-RateLimit-Remaining: 3\nX-RateLimit-Reset: Tue Mar 10 2026 13:00:09 GMT+0100 (CET)", []string{"3 of -1 for 9s"}, 0},
		{"X-RateLimit-Remaining: 3\nX-RateLimit-Reset: 2026-03-10T12:08Z", []string{"3 of -1 for 8m0s"}, 0},
		{"acme-ratelimit-index: total=50; remaining=8; resets=30", []string{"8 of 50 for 30s"}, 0},
		{"RateLimit: \"a,b\";r=1;t=2\nRateLimit: \"c\";r=3\nRateLimit-Policy: \"c\";q=4;qu=\"concurrent-requests\"", []string{"1 of -1 for 2s"}, 0},
		{"Retry-After: 9\nRetry-After-Ms: 250", nil, 250 * time.Millisecond},
		{"Retry-After: 2851200", nil, 0},
		{"X-Upload-Limit: 1/2\nX-Page-Limit: 50\nX-Page-Count: 50", nil, 0},
	} {
		f := httplimit.ReadHeaders(429, headerOf(c.headers), now)
		assert.ElementsMatch(t, c.quotas, shown(f), c.headers)
		assert.Equal(t, c.wait, waitAfter(t, f), c.headers)
	}
}

func headerOf(lines string) http.Header {
	h := http.Header{}
	for line := range strings.Lines(lines) {
		name, value, _ := strings.Cut(line, ":")
		h.Add(name, strings.TrimSpace(value))
	}
	return h
}

func FuzzHeaders(f *testing.F) {
	for _, c := range headerCases(f) {
		var lines string
		for name, value := range c.Headers {
			lines += name + ": " + value + "\n"
		}
		f.Add(c.Status, lines, []byte(`{"error": {"code": "rate_limited"}, "retry_after": 2}`))
	}
	f.Fuzz(func(t *testing.T, status int, lines string, body []byte) {
		feedback := httplimit.ReadResponse(status, headerOf(lines), body, time.Unix(1773144450, 0))
		require.True(t, 0 <= feedback.Wait && feedback.Wait <= throttle.MaxServerWait, feedback.Wait)
		for _, q := range feedback.Quotas {
			require.True(t, q.Remaining >= 0 && q.Reset >= throttle.Unknown && q.Reset <= throttle.MaxServerWait, q)
		}
	})
}
