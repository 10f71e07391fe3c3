package dump_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/dump"
	"github.com/thr/thr/throttle"
)

func TestRead(t *testing.T) {
	const body = "HTTP/1.1 429 x\nRetry-After: 99\n"
	all, err := dump.Read(fmt.Appendf(nil, "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 302 Found\r\nRetry-After: 2\r\n\r\n"+
		"HTTP/2 200 \r\ncontent-length: %d\r\nx-ratelimit-remaining: 4\r\n\r\n%s", len(body), body), time.Now())
	require.NoError(t, err)
	require.Len(t, all, 2)
	assert.Equal(t, 2*time.Second, all[0].Wait)
	require.Len(t, all[1].Quotas, 1)
	assert.EqualValues(t, 4, all[1].Quotas[0].Remaining)
	assert.EqualValues(t, throttle.Unknown, all[1].Quotas[0].Limit)

	all, err = dump.Read([]byte("HTTP/2 429\rretry-after: 3\r"), time.Now())
	require.NoError(t, err)
	assert.Equal(t, 3*time.Second, all[0].Wait)

	all, err = dump.Read([]byte("HTTP/2 429\nRateLimit: "+strings.Repeat("a", 9000)+";r=1;t=5\n\n"+
		`{"error": {"code": "insufficient_quota", "message": "key hunter2 has no credit"}}`), time.Now())
	require.NoError(t, err)
	assert.Equal(t, "insufficient quota", all[0].Reason)
	assert.Empty(t, all[0].Quotas)

	all, err = dump.Read([]byte("HTTP/2.0 429 Too Many Requests\n\x1b[1;34mRetry-After\x1b[m: 7\r\n"), time.Now())
	require.NoError(t, err)
	assert.Equal(t, 7*time.Second, all[0].Wait, "a header in colour")

	_, err = dump.Read([]byte(`{"only": "a body"}`), time.Now())
	assert.ErrorIs(t, err, dump.ErrNoResponse)
}

func FuzzRead(f *testing.F) {
	f.Add([]byte("HTTP/1.1 100 Continue\r\n\r\nHTTP/2 200\r\ncontent-length: 2\r\nRateLimit: limit=80, remaining=33, reset=21\r\n\r\n{}"))
	f.Add([]byte("HTTP/2 429\nRetry-After: 3\n\n" + `{"error": {"code": "rate_limited"}, "retry_after": 2}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		all, _ := dump.Read(data, time.Unix(1773144450, 0))
		for _, feedback := range all {
			require.True(t, 0 <= feedback.Wait && feedback.Wait <= throttle.MaxServerWait, feedback.Wait)
			for _, q := range feedback.Quotas {
				require.True(t, q.Remaining >= 0 && q.Reset >= throttle.Unknown && q.Reset <= throttle.MaxServerWait, q)
			}
		}
	})
}
