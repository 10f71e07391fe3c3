package dump_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/dump"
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

	all, err = dump.Read([]byte("HTTP/2 429\rretry-after: 3\r"), time.Now())
	require.NoError(t, err)
	assert.Equal(t, 3*time.Second, all[0].Wait)

	all, err = dump.Read([]byte("HTTP/2 429\nRateLimit: "+strings.Repeat("a", 9000)+";r=1;t=5\n\n"+
		`{"error": {"code": "insufficient_quota", "message": "key hunter2 has no credit"}}`), time.Now())
	require.NoError(t, err)
	assert.Equal(t, "insufficient_quota", all[0].Reason)
	assert.Empty(t, all[0].Quotas)

	_, err = dump.Read([]byte(`{"only": "a body"}`), time.Now())
	assert.ErrorIs(t, err, dump.ErrNoResponse)
}
