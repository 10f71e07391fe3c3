//go:build unix

package cmd_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/throttle/redisstore/redistest"
	"github.com/thr/thr/throttle/redisstore/redistest/relay"
)

func TestProcessesFarFromRedisGetExactlyTheLimit(t *testing.T) {
	t.Parallel()
	r, err := relay.Start(redistest.Start(t).Addr(), 20*time.Millisecond)
	require.NoError(t, err)
	defer func() { assert.NoError(t, r.Close()) }()

	// Short runs, streams and pools race for one total, from different keys. The long timeouts
	// keep a busy machine from passing for a store that is down.
	result := newSite(t).shell(`export THR_STORE='` + r.URL() + `?dial_timeout=1m&read_timeout=1m'
		limit='1000/1h --total 150/1h --name api -q'
		for i in $(seq 100); do (thr wait $limit --key k$((i % 3)) --no-wait && echo went; echo "=$?") & done
		for i in 1 2; do
			yes went | head -30 | thr $limit --key lines --drop &
			yes went | head -30 | thr exec $limit --key exec --each -j 8 --no-wait -- echo &
		done
		wait`)
	assert.Equal(t, 150, strings.Count(result.stdout, "went\n"), result.stderr)
	assert.Equal(t, 100, strings.Count(result.stdout, "=0\n")+strings.Count(result.stdout, "=75\n"), result.stderr)
}
