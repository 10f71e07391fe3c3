package httplimit_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/httplimit"
)

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return packed.String()
}

func TestRefusalsAreKnownByTheirBodies(t *testing.T) {
	for name, c := range map[string]struct {
		first handler
		wait  float64
	}{
		"a wait in the body": {once(429, `{"error": {"details": [{"@type": "x"}, {"retryDelay": "45s"}]}}`), 45},
		"a wait in seconds":  {once(429, `{"message": "slow", "retry_after": 2.5}`), 2.5},
		"a secondary limit":  {once(403, `{"message": "You have exceeded a secondary rate limit."}`), 60},
		"Google":             {once(403, `{"error": {"code": 403, "errors": [{"reason": "userRateLimitExceeded"}]}}`), 0.5},
		"XML":                {once(503, `<?xml version="1.0"?><Error><Code>SlowDown</Code></Error>`), 0.5},
		"packed":             {once(403, gzipped(`{"error": "ratelimited"}`), "Content-Encoding: gzip"), 0.5},
		"GraphQL":            {once(200, `{"errors": [{"type": "RATE_LIMITED"}]}`, "X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 600"), 600},
		"a ban":              {once(418, ``, "Retry-After: 120"), 120},
		"overload":           {once(529, ``), 0.5},
		"503 with a wait":    {once(503, ``, "Retry-After: 7"), 7},
		"should retry":       {once(409, ``, "Stripe-Should-Retry: true"), 0.5},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, "unlimited", c.first, func(t *testing.T, r *rig) {
				assert.Equal(t, ok, r.must("POST /x", "Accept-Encoding: gzip"))
				assert.InDelta(t, c.wait, r.elapsed().Seconds(), 0.1)
			})
		})
	}
}

func TestWhatWasCarriedOutIsSentOnce(t *testing.T) {
	for name, first := range map[string]handler{
		"201 that matches":           once(201, "slow down"),
		"a record of a failed job":   once(200, `{"id": 4, "error": {"code": "rate_limit_exceeded"}}`),
		"data beside an error":       once(200, `{"data": {"a": 1}, "errors": [{"type": "RATE_LIMITED"}]}`),
		"a success that mentions it": once(200, `{"ok": true, "error": null, "message": "noted: rate limit exceeded"}`),
		"data after a long error":    once(200, `{"errors": [{"type": "RATE_LIMITED", "message": "`+strings.Repeat("x", 70_000)+`"}], "data": {"a": 1}}`),
		"500 with a known code":      once(500, `{"error": {"code": "ThrottlingException"}}`),
		"a field named as a cap":     once(422, `{"error": "spend_limit must be positive"}`),
		"500":                        once(500, ""),
		"503 with no wait":           once(503, ""),
		"403":                        once(403, `{"message": "no access"}`),
		"529 that says not to retry": once(529, "", "X-Should-Retry: false"),
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, "unlimited", first, func(t *testing.T, r *rig) {
				r.LimitedIf = regexp.MustCompile("slow down")
				assert.NotEqual(t, ok, r.must("POST /x"))
				assert.Equal(t, 1, r.count())
				assert.False(t, r.peek("POST /x").Final)
			})
		})
	}
}

func TestARefusalThatNetHTTPHasUnpackedIsSeen(t *testing.T) {
	withRig(t, "unlimited", once(200, gzipped(`{"ok": false, "error": "ratelimited"}`), "Content-Encoding: gzip"), func(t *testing.T, r *rig) {
		assert.Equal(t, ok, r.must("GET /x"))
	})
}

func TestASearchForARefusalHoldsAStreamOnlyBriefly(t *testing.T) {
	withRig(t, "unlimited", func(w http.ResponseWriter, _ *http.Request, nth int) {
		answer(w, 200, "first\n")
		assert.NoError(t, http.NewResponseController(w).Flush())
		if time.Sleep(time.Minute); nth == 2 {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, "last\n")
	}, func(t *testing.T, r *rig) {
		r.LimitedIf = regexp.MustCompile("slow down")
		resp, err := r.RoundTrip(r.request("GET /x"))
		require.NoError(t, err)
		defer func() { _ = resp.Body.Close() }()
		assert.Equal(t, time.Second, r.elapsed())
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		assert.Equal(t, "first\nlast\n", string(body))

		_, err = r.send("GET /x")
		assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	})
}

func TestAPatternSeesTheUnpackedBodyAndTheCallerThePackedOne(t *testing.T) {
	withRig(t, "unlimited", func(w http.ResponseWriter, r *http.Request, nth int) {
		assert.Equal(t, "gzip;q=0.5", r.Header.Get("Accept-Encoding"))
		answer(w, 200, gzipped([]string{"slow down", "fine"}[nth-1]), "Content-Encoding: gzip")
	}, func(t *testing.T, r *rig) {
		r.LimitedIf = regexp.MustCompile("slow down")
		assert.Equal(t, reply{200, gzipped("fine")}, r.must("GET /x", "Accept-Encoding: br, gzip;q=0.5"))
	})
}

func TestQuotasHoldOnlyTheirOwnRoutesAndCredentials(t *testing.T) {
	withRig(t, "unlimited", func(w http.ResponseWriter, r *http.Request, _ int) {
		resource, remaining := "core", 4000
		if strings.HasPrefix(r.URL.Path, "/search") {
			resource, remaining = "search", 0
		}
		answer(w, 200, "ok", "X-RateLimit-Resource: "+resource, fmt.Sprint("X-RateLimit-Remaining: ", remaining), "X-RateLimit-Reset: 3600")
	}, func(t *testing.T, r *rig) {
		const token = "Authorization: Bearer one"
		r.must("GET /search/issues?q=a", token)
		r.must("GET /repos/a/b", token)
		r.must("GET /repos/c/d/issues", token)
		assert.Zero(t, r.elapsed())
		assert.InDelta(t, 3600, r.peek("GET /search/issues?q=b", token).Wait.Seconds(), 0.1)
		assert.True(t, r.peek("GET /search/issues", "Authorization: Bearer two").Allowed)
		assert.True(t, r.peek("GET /search/issues").Allowed)
		assert.EqualValues(t, 1, r.peek("GET /users/a", token).LocalRoom, "an unknown route goes alone")

		d, err := r.Limiter.Peek(t.Context(), throttle.Request{})
		require.NoError(t, err)
		assert.False(t, d.Allowed, "a caller with no host obeys everything")
	})
}

func TestAQuotaThatRefillsIsPacedByItsRate(t *testing.T) {
	empty := always(200, "ok", "X-RateLimit-Limit-Requests: 10000", "X-RateLimit-Remaining-Requests: 0", "X-RateLimit-Reset-Requests: 23h59m55s")
	withRig(t, "unlimited", empty, func(t *testing.T, r *rig) {
		r.must("GET /x")
		assert.InDelta(t, 8.7, r.peek("GET /x").Wait.Seconds(), 0.1)
	})
}

func TestWaitsGrowWhenAStatedOneIsNotEnough(t *testing.T) {
	withRig(t, "unlimited", func(w http.ResponseWriter, _ *http.Request, nth int) {
		answer(w, []int{429, 200}[nth/10], "ok", "Retry-After: 1")
	}, func(t *testing.T, r *rig) {
		assert.Equal(t, ok, r.must("GET /x"), "nine refusals use up no retries")
		assert.InDelta(t, 1, (r.arrivals[1] - r.arrivals[0]).Seconds(), 0.1)
		assert.Greater(t, r.arrivals[9]-r.arrivals[8], 30*time.Second)
	})
}

func TestAStoredWaitIsTestedInTheEnd(t *testing.T) {
	for status, want := range map[int]time.Duration{503: time.Hour, 429: 24 * time.Hour} {
		withRig(t, "unlimited", once(status, "", "Retry-After: 2600000"), func(t *testing.T, r *rig) {
			assert.Equal(t, ok, r.must("GET /x"))
			assert.Equal(t, want, r.elapsed())
		})
	}
}

func TestAServerThatNeverPassesAnythingIsGivenUp(t *testing.T) {
	withRig(t, "unlimited", always(429, `{"error": {"message": "Key sk-secret is throttled\u001b[2J"}}`), func(t *testing.T, r *rig) {
		_, err := r.send("GET /x", "Authorization: Bearer sk-secret")
		var refused *throttle.RefusedError
		require.ErrorAs(t, err, &refused)
		assert.True(t, refused.Decision.Final)
		assert.Equal(t, "every request has been refused for 15 minutes: Key … is throttled [2J", refused.Decision.Reason)
		assert.InDelta(t, 16, r.elapsed().Minutes(), 1)
		assert.Less(t, r.count(), 30)
	})
}

func TestNoCreditStopsAHostAtOnce(t *testing.T) {
	withRig(t, "unlimited", once(429, `{"error": {"message": "Add credit.", "code": "insufficient_quota"}}`), func(t *testing.T, r *rig) {
		assert.Equal(t, 429, r.must("POST /x").status, "the client sees the server's own answer")
		d := r.peek("POST /x")
		assert.True(t, d.Final)
		assert.Contains(t, d.Reason, "Add credit.")
		assert.True(t, r.peek("POST /x", "X-Api-Key: another").Allowed)
		time.Sleep(time.Minute)
		assert.Equal(t, ok, r.must("POST /x"))
	})
}

func TestTenDenialsInARowStopAHost(t *testing.T) {
	withRig(t, "unlimited", func(w http.ResponseWriter, _ *http.Request, nth int) {
		answer(w, map[bool]int{true: 200, false: 401}[nth == 10], "")
	}, func(t *testing.T, r *rig) {
		for !r.peek("GET /x").Final {
			require.NoError(t, r.Try(r.request("GET /x"), &httplimit.Call{}).Response.Body.Close())
		}
		assert.Equal(t, 20, r.count())
	})
}

func TestOverloadLosesNoPostAndTeachesNoRate(t *testing.T) {
	var r *rig
	withRig(t, "unlimited", func(w http.ResponseWriter, _ *http.Request, _ int) {
		time.Sleep(10 * time.Millisecond)
		answer(w, map[bool]int{true: 529, false: 200}[r.elapsed() > 15*time.Millisecond && r.elapsed() < 3*time.Second], "")
	}, func(t *testing.T, started *rig) {
		r = started
		assert.Equal(t, 200, r.together(16, 200, "POST /x"))
		assert.Less(t, r.count(), 240)
		assert.Less(t, r.elapsed(), 8*time.Second)
		s, err := r.Limiter.Budget().Status(t.Context(), 0)
		require.NoError(t, err)
		assert.Empty(t, s.Hosts)
	})
}

func TestARunOfServerErrorsSlowsTheHost(t *testing.T) {
	withRig(t, "unlimited", always(500, ""), func(t *testing.T, r *rig) {
		for r.elapsed() < 10*time.Second {
			r.must("POST /x")
		}
		assert.Less(t, r.count(), 20)
	})
}

func TestWorkFailsOnlyIfItIsRefusedWhileOtherWorkPasses(t *testing.T) {
	withRig(t, "unlimited", func(w http.ResponseWriter, r *http.Request, _ int) {
		time.Sleep(10 * time.Millisecond)
		answer(w, map[bool]int{true: 429, false: 200}[r.URL.Path == "/bad"], "")
	}, func(t *testing.T, r *rig) {
		others := make(chan int)
		go func() { others <- r.together(1, 30, "GET /good") }()
		assert.Equal(t, 429, r.must("GET /bad").status)
		assert.Equal(t, 30, <-others)
		assert.Less(t, r.elapsed(), 2*time.Minute)
	})
}

func TestTheNumberInFlightIsLearned(t *testing.T) {
	for _, limit := range []string{"unlimited", "100/s"} {
		var running atomic.Int64
		withRig(t, limit, func(w http.ResponseWriter, _ *http.Request, nth int) {
			defer running.Add(-1)
			if running.Add(1) > 2 {
				answer(w, 429, "")
				return
			}
			time.Sleep(time.Duration(190+nth%21) * time.Millisecond)
		}, func(t *testing.T, r *rig) {
			assert.Equal(t, 600, r.together(4, 600, "GET /x"))
			assert.Less(t, r.elapsed(), 75*time.Second, "the server's own pace is a minute")
			assert.Less(t, r.count(), 620)
		})
	}
}

func TestAnEventStreamThatEndsInAnErrorFails(t *testing.T) {
	for stream, want := range map[string]string{
		"data: a\n\nevent: error\r\ndata: {\"error\": {\"message\": \"Overloaded\"}}\r\n\r\n: bye\n": "the event stream ended in an error: Overloaded",
		"data: a\n\nevent: error":                            "the event stream ended in an error",
		"event: error\ndata: x\n\ndata: recovered\n\n":       "<nil>",
		"data: event: error\n\nevent: done\ndata: ended\n\n": "<nil>",
	} {
		withRig(t, "unlimited", always(200, gzipped(stream), "Content-Type: text/event-stream", "Content-Encoding: gzip"), func(t *testing.T, r *rig) {
			resp := r.Try(r.request("POST /x", "Accept-Encoding: gzip"), &httplimit.Call{}).Response
			defer func() { _ = resp.Body.Close() }()
			_, err := io.ReadAll(resp.Body)
			assert.Equal(t, want, fmt.Sprint(err), stream)
		})
	}
}

func TestAnEmptyBodyNeedsNoUnpacking(t *testing.T) {
	for _, encoding := range []string{"gzip", "deflate"} {
		withRig(t, "unlimited", always(200, "not sent", "Content-Encoding: "+encoding), func(t *testing.T, r *rig) {
			resp := r.Try(r.request("HEAD /x"), &httplimit.Call{}).Response
			defer func() { _ = resp.Body.Close() }()
			body, err := io.ReadAll(resp.Body)
			assert.NoError(t, err, encoding)
			assert.Empty(t, body, encoding)
		})
	}
}

func TestTryUnpacksAllButWhatIsToStayPacked(t *testing.T) {
	const refusal = `{"errors": [{"type": "RATE_LIMITED"}]}`
	for _, c := range []struct {
		status       int
		packed       bool
		body, wanted string
	}{
		{200, false, "plain", "plain"}, {200, true, "plain", gzipped("plain")}, {404, true, "plain", "plain"}, {200, true, refusal, gzipped(refusal)},
	} {
		withRig(t, "unlimited", always(c.status, gzipped(c.body), "Content-Type: application/json", "Content-Encoding: gzip"), func(t *testing.T, r *rig) {
			resp := r.Try(r.request("GET /x", "Accept-Encoding: identity"), &httplimit.Call{Packed: c.packed}).Response
			got, err := io.ReadAll(resp.Body)
			require.NoError(t, errors.Join(err, resp.Body.Close()))
			assert.Equal(t, c.wanted, string(got), "%+v", c)
		})
	}
}

func TestClosingWhatTryGaveDoesNotWaitForTheServer(t *testing.T) {
	withRig(t, "unlimited", func(w http.ResponseWriter, req *http.Request, _ int) {
		w.Header().Set("Content-Length", "1000")
		assert.NoError(t, http.NewResponseController(w).Flush())
		select {
		case <-req.Context().Done():
		case <-time.After(time.Minute):
		}
	}, func(t *testing.T, r *rig) {
		require.NoError(t, r.Try(r.request("GET /x"), &httplimit.Call{}).Response.Body.Close())
		assert.Less(t, r.elapsed(), time.Second)
	})
}
