package httplimit_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/httplimit"
)

func TestAPlaceIsHeldUntilTheBodyOrTheUpgradedConnectionEnds(t *testing.T) {
	withRig(t, "1 at once", func(w http.ResponseWriter, r *http.Request, _ int) {
		if r.URL.Path != "/socket" {
			answer(w, 200, "ok")
			return
		}
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer func() { _ = conn.Close() }()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.Copy(conn, conn)
	}, func(t *testing.T, r *rig) {
		resp, err := r.RoundTrip(r.request("GET /x"))
		require.NoError(t, err)
		defer func() { _ = resp.Body.Close() }()
		assert.Equal(t, throttle.Busy, r.peek("GET /x").Cause)
		_, _ = io.Copy(io.Discard, resp.Body)
		assert.True(t, r.peek("GET /x").Allowed)

		resp, err = r.RoundTrip(r.request("GET /socket", "Connection: Upgrade", "Upgrade: echo"))
		require.NoError(t, err)
		_, err = io.WriteString(resp.Body.(io.Writer), "hi")
		require.NoError(t, err)
		_, err = io.ReadFull(resp.Body, make([]byte, 2))
		require.NoError(t, err)
		assert.Equal(t, throttle.Busy, r.peek("GET /x").Cause)
		require.NoError(t, resp.Body.Close())
		assert.True(t, r.peek("GET /x").Allowed)
	})
}

type settler struct {
	bytes.Buffer
	ends []bool
}

func (s *settler) End(ctx context.Context, g *throttle.Grant, _ int, whole bool) error {
	s.ends = append(s.ends, whole)
	return g.End(ctx)
}

func TestASettlerIsWrittenTheUnpackedBody(t *testing.T) {
	text := strings.Repeat("data: {\"usage\": 12}\n\n", 20_000)
	withRig(t, "unlimited", always(200, gzipped(text), "Content-Encoding: gzip"), func(t *testing.T, r *rig) {
		s := &settler{}
		r.Settle = func(*http.Request) httplimit.Settler { return s }
		assert.Equal(t, gzipped(text), r.must("GET /x", "Accept-Encoding: gzip").body)
		assert.True(t, s.String() == text)

		resp, err := r.RoundTrip(r.request("GET /x", "Accept-Encoding: gzip"))
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		assert.Equal(t, []bool{true, false}, s.ends)
	})
}

func TestADroppedConnectionResendsOnlyWhatIsSafe(t *testing.T) {
	for header, want := range map[string]int{"X-Other: 1": 2, "X-Idempotency-Key: 1": 2, "Idempotency-Key: 1": 3, "Idempotency-Key: ": 2} {
		withRig(t, "unlimited", func(w http.ResponseWriter, _ *http.Request, nth int) {
			if nth == 2 {
				panic(http.ErrAbortHandler)
			}
			answer(w, 200, "ok")
		}, func(t *testing.T, r *rig) {
			r.must("GET /x")
			_, err := r.send("POST /x", header)
			assert.Equal(t, want, r.count(), header)
			assert.Equal(t, want == 2, err != nil, header)
		})
	}
}

func TestAResetStreamIsResentOnlyIfItWasNotProcessed(t *testing.T) {
	for _, c := range []struct {
		code http2.ErrCode
		body string
		want int64
	}{{http2.ErrCodeProtocol, "work", 1}, {http2.ErrCodeProtocol, "", 1}, {http2.ErrCodeRefusedStream, "work", 2}} {
		var received atomic.Int64
		server := httptest.NewUnstartedServer(nil)
		server.EnableHTTP2 = true
		server.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
			_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
			frames := http2.NewFramer(conn, conn)
			for err := frames.WriteSettings(); err == nil; {
				var f http2.Frame
				if f, err = frames.ReadFrame(); err == nil && f.Header().Type == http2.FrameHeaders {
					received.Add(1)
					err = frames.WriteRSTStream(f.Header().StreamID, c.code)
				}
			}
		}}
		server.StartTLS()
		l, err := throttle.New(spec.MustParse("unlimited"), throttle.Options{})
		require.NoError(t, err)
		transport := &httplimit.Transport{Limiter: l, Base: server.Client().Transport.(*http.Transport), Retries: throttle.Retries{Failed: 1}}
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, strings.NewReader(c.body))
		require.NoError(t, err)
		_, err = transport.RoundTrip(req) //nolint:bodyclose // there is no response
		assert.Error(t, err)
		assert.Equal(t, c.want, received.Load(), c)
		server.CloseClientConnections()
		server.Close()
	}
}

func TestScopes(t *testing.T) {
	scope := func(text string) throttle.Scope {
		address, header, _ := strings.Cut(text, " ")
		u, err := url.Parse("https://api.test" + address)
		require.NoError(t, err)
		name, value, _ := strings.Cut(header, ": ")
		return httplimit.ScopeOf(&http.Request{URL: u, Header: http.Header{name: {value}}})
	}
	for _, pair := range [][2]string{
		{"/repos/a/b", "/repos/c/d/issues?page=2"},
		{"/api/v10/channels/12/messages", "/api/v10/channels/34/messages/56"},
		{"/x?key=blue", "/x?key=red"},
		{"/x Idempotency-Key: 1", "/x Idempotency-Key: 2"},
		{"/x Authorization: AWS4-HMAC-SHA256 Credential=AK/1/s3, Signature=1", "/x Authorization: AWS4-HMAC-SHA256 Credential=AK/2/s3, Signature=2"},
	} {
		assert.Equal(t, scope(pair[0]), scope(pair[1]), pair)
	}
	for _, pair := range [][2]string{
		{"/search/code", "/search/issues"},
		{"/v1/chat", "/v1/embeddings"},
		{"/x?api_key=1", "/x?api_key=2"},
		{"/x X-Api-Key: 1", "/x X-Api-Key: 2"},
		{"/x", "/x Private-Token: 2"},
	} {
		assert.NotEqual(t, scope(pair[0]), scope(pair[1]), pair)
	}
}
