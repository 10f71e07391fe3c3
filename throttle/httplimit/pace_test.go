package httplimit_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

func TestAWindowInBytesPacesBodiesBothWays(t *testing.T) {
	t.Parallel()
	body := strings.Repeat("x", 500_000)
	withRig(t, "100kB/s,1 at once,1/1h", always(200, body), func(t *testing.T, r *rig) {
		r.PaceBodies, r.Stall = true, 50*time.Millisecond
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPut, "http://api.test/x", strings.NewReader(body))
		require.NoError(t, err)
		resp, err := r.RoundTrip(req)
		require.NoError(t, err, "a wait for the budget is no stall")
		assert.InDelta(t, 4.5, r.elapsed().Seconds(), 0.6)
		got, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		assert.True(t, string(got) == body)
		assert.InDelta(t, 9.5, r.elapsed().Seconds(), 0.6)
	})
}

func TestABurstSmallerThanAPieceStillPasses(t *testing.T) {
	t.Parallel()
	withRig(t, "unlimited", always(200, strings.Repeat("x", 64_000)), func(t *testing.T, r *rig) {
		var err error
		r.Limiter, err = throttle.New(spec.MustParse("64kB/s"), throttle.Options{Burst: 300})
		require.NoError(t, err)
		r.PaceBodies = true
		assert.Len(t, r.must("GET /x").body, 64_000)
		assert.InDelta(t, 1, r.elapsed().Seconds(), 0.05)
	})
}

func TestASpentCapInBytesEndsTheBody(t *testing.T) {
	t.Parallel()
	withRig(t, "10kB/ever", always(200, strings.Repeat("x", 64_000)), func(t *testing.T, r *rig) {
		r.PaceBodies = true
		got, err := r.send("GET /x")
		var refused *throttle.RefusedError
		require.ErrorAs(t, err, &refused)
		assert.InDelta(t, 9_900, len(got.body), 100)
	})
}
