package httplimit_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/httplimit"
	"github.com/thr/thr/throttle/redisstore"
	"github.com/thr/thr/throttle/redisstore/redistest"
)

// A silentProtocol answers without a connection, so net/http reports none.
type silentProtocol struct{ sent atomic.Int64 }

func (p *silentProtocol) RoundTrip(*http.Request) (*http.Response, error) {
	p.sent.Add(1)
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func TestNoBaseSendsARequestWithoutAGrant(t *testing.T) {
	t.Parallel()
	for connectFirst, want := range map[bool]int64{false: 1, true: 0} {
		protocol, base := &silentProtocol{}, &http.Transport{}
		base.RegisterProtocol("silent", protocol)
		l, err := throttle.New(spec.MustParse("1/1h"), throttle.Options{})
		require.NoError(t, err)
		transport := &httplimit.Transport{Limiter: l, Base: base, ConnectFirst: connectFirst}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		for range 50 {
			req, err := http.NewRequestWithContext(ctx, http.MethodGet, "silent://api.test/", nil)
			require.NoError(t, err)
			if resp, err := transport.RoundTrip(req); err == nil {
				require.NoError(t, resp.Body.Close())
			}
		}
		cancel()
		assert.Equal(t, want, protocol.sent.Load(), "ConnectFirst: %v", connectFirst)
	}
}

func TestAStoreThatGoesAwayWhileConnectingIsWaitedFor(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	store, err := redisstore.Open(redis.URL())
	require.NoError(t, err)
	defer func() { _ = store.Close() }()
	l, err := throttle.New(spec.MustParse("9/1h"), throttle.Options{Budget: &throttle.Budget{Store: store, Name: "api"}})
	require.NoError(t, err)
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	restarted := make(chan struct{})
	transport := &httplimit.Transport{Limiter: l, ConnectFirst: true, Base: &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			redis.Kill()
			time.AfterFunc(2*time.Second, func() {
				redis.Restart()
				close(restarted)
			})
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}}
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
	require.NoError(t, err)
	resp, err := transport.RoundTrip(req)
	<-restarted
	require.NoError(t, err)
	assert.NoError(t, resp.Body.Close())
}
