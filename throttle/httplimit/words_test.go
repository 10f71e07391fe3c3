package httplimit_test

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/throttle/httplimit"
)

// The expectations are model-labelled.
func TestWhatAnErrorsWordsMean(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		status             int
		body, header, want string
	}{
		{200, `{"errors":[{"type":"RATE_LIMIT","message":"API rate limit already exceeded for user ID 1."}]}`, "", "limited 0s"},
		{200, `{"results":[],"status":"OVER_QUERY_LIMIT"}`, "", "limited 0s"},
		{200, `{"ok":false,"error":"ratelimited"}`, "Retry-After: 4", "limited 4s"},
		{400, `{"__type":"com.amazonaws.dynamodb.v20120810#ProvisionedThroughputExceededException"}`, "", "limited 0s"},
		{400, ``, "X-Amzn-Errortype: ThrottlingException:http://internal.example/", "limited 0s"},
		{403, `<html><title>Request Rate Threshold Exceeded</title>`, "", "limited 0s"},
		{403, `{"error":{"errors":[{"domain":"usageLimits","reason":"rateLimitExceeded"}]}}`, "", "limited 0s"},
		{420, "Too many requests, please wait 2 minutes\n", "", "limited 2m0s"},
		{409, ``, "Retry-After: 3", "limited 3s"},
		{429, `{"detail":"Request was throttled. Expected available in 6.0 seconds."}`, "", "limited 6s"},
		{429, `{"error":{"message":"Rate limit reached. Please try again in 1m2.5s. Visit us."}}`, "", "limited 1m2.5s"},
		{429, `{"error":{"message":"Try again in 120ms."}}`, "", "limited 120ms"},
		{429, `{"message":"Only 100 requests in 60 seconds"}`, "", "limited 0s"},
		{429, `{"message":"Request rate is too large"}`, "", "limited 0s"},
		{429, `{"message":"Usage limit exceeded"}`, "Retry-After: 9", "limited 9s"},
		{400, `{"error":{"type":"invalid_request_error","message":"You have reached your specified API usage limits."}}`, "", "exhausted 0s"},
		{400, `{"error":{"message":"Your credit balance is too low."}}`, "", "exhausted 0s"},
		{429, `{"error":{"code":"organization_spend_limit_exceeded"}}`, "", "exhausted 0s"},
		{429, `{"error":{"code":"billing_hard_limit_reached"}}`, "", "exhausted 0s"},
		{503, `[{"error":{"code":503,"message":"The model is overloaded.","status":"UNAVAILABLE"}}]`, "", "overloaded 0s"},
		{429, `{"error":{"code":"rate_limit_exceeded","message":"Request too large for m: Limit 30000, Requested 61000."}}`, "Retry-After: 60", "other 0s"},
		{404, `Cannot GET /docs/rate-limits`, "Retry-After: 3", "other 3s"},
		{400, `{"message":"rate_limit must be positive"}`, "", "other 0s"},
		{400, `{"message":"There is a separate limit on names"}`, "", "other 0s"},
		{402, `{"error":{"message":"Your card has insufficient funds."}}`, "", "other 0s"},
		{502, `{"message":"upstream: rate limit exceeded"}`, "", "other 0s"},
		{200, `{"id":1,"status":"throttled"}`, "", "other 0s"},
		{200, `{"status":"OK","message":"rate limit is 5"}`, "", "other 0s"},
		{200, `{"items":[{"a":1}],"backoff":3,"has_more":true}`, "", "other 3s"},
		{200, `{"backoff":3,"items":[]}`, "", "other 3s"},
		{200, `{"items":[{"tags":[],"backoff":3}]}`, "", "other 0s"},
		{400, strings.Repeat("[", 1<<20), "", "other 0s"},
	} {
		h := http.Header{}
		if name, value, found := strings.Cut(c.header, ": "); found {
			h.Set(name, value)
		}
		f := httplimit.ReadResponse(c.status, h, []byte(c.body), time.Now())
		kind := "other"
		switch {
		case f.Exhausted:
			kind = "exhausted"
		case f.Limited:
			kind = "limited"
		case f.Overloaded:
			kind = "overloaded"
		}
		assert.Equal(t, c.want, fmt.Sprint(kind, " ", f.Wait), "%d %.100s", c.status, c.body)
	}
}

func TestAWriteThatSpeaksOfRateWithoutAnErrorIsSentOnce(t *testing.T) {
	t.Parallel()
	withRig(t, "unlimited", once(200, `{"message":"rate limit updated"}`), func(t *testing.T, r *rig) {
		assert.NotEqual(t, ok, r.must("PUT /x"))
	})
}

func TestARequestThatIsTooLargeFailsAtOnceAndHoldsNothing(t *testing.T) {
	t.Parallel()
	withRig(t, "unlimited", once(429, `{"error":{"message":"Request too large","code":"rate_limit_exceeded"}}`), func(t *testing.T, r *rig) {
		assert.Equal(t, 429, r.must("POST /x").status)
		assert.Equal(t, ok, r.must("POST /x"))
		assert.Zero(t, r.elapsed())
	})
}

func TestAPatternCanMatchAnEmptyBody(t *testing.T) {
	t.Parallel()
	withRig(t, "unlimited", once(503, ""), func(t *testing.T, r *rig) {
		r.LimitedIf = regexp.MustCompile("^$")
		assert.Equal(t, ok, r.must("POST /x"))
	})
}

func TestARefusalWhoseBodyDripsIsRecordedAtOnce(t *testing.T) {
	t.Parallel()
	withRig(t, "unlimited", func(w http.ResponseWriter, r *http.Request, _ int) {
		answer(w, 429, "", "Retry-After: 60", "Content-Length: 1000")
		for http.NewResponseController(w).Flush() == nil {
			select {
			case <-r.Context().Done():
				return
			case <-time.After(100 * time.Millisecond):
				_, _ = io.WriteString(w, ".")
			}
		}
	}, func(t *testing.T, r *rig) {
		result := r.Try(r.request("GET /x"), &httplimit.Call{Retries: r.Retries})
		_, err := io.ReadAll(result.Response.Body)
		require.NoError(t, err)
		require.NoError(t, result.Response.Body.Close())
		assert.True(t, result.Again)
		assert.Equal(t, 250*time.Millisecond, r.elapsed())
		assert.InDelta(t, 60, r.peek("GET /x").Wait.Seconds(), 0.1)
	})
}

func TestAWaitInProseHoldsEveryItemOnlyThatLong(t *testing.T) {
	t.Parallel()
	var r *rig
	withRig(t, "unlimited", func(w http.ResponseWriter, _ *http.Request, _ int) {
		if left := 6*time.Second - r.elapsed(); left > 0 {
			answer(w, 429, fmt.Sprintf(`{"detail":"Expected available in %.1f seconds."}`, left.Seconds()))
		}
	}, func(t *testing.T, started *rig) {
		r = started
		got, _ := r.batch(16, 10)
		assert.Equal(t, tally{done: 10}, got)
		assert.InDelta(t, 7, r.elapsed().Seconds(), 1)
	})
}

func TestABackoffAtTheEndOfAGoodPageHoldsTheNext(t *testing.T) {
	t.Parallel()
	page := gzipped(`{"items":["` + strings.Repeat("x", 100_000) + `"],"has_more":true,"backoff":3,"quota_max":300}`)
	withRig(t, "unlimited", once(200, page, "Content-Encoding: gzip"), func(t *testing.T, r *rig) {
		assert.Equal(t, page, r.must("GET /x", "Accept-Encoding: gzip").body)
		r.must("GET /x")
		assert.InDelta(t, 3, r.elapsed().Seconds(), 0.1)
	})
}

func TestABodyThatCannotBeUnpackedStillReachesTheClient(t *testing.T) {
	t.Parallel()
	junk := strings.Repeat("not gzip", 20_000)
	withRig(t, "unlimited", always(400, junk, "Content-Encoding: gzip"), func(t *testing.T, r *rig) {
		assert.True(t, r.must("GET /x", "Accept-Encoding: gzip").body == junk)
	})
}
