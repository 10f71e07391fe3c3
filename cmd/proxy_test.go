//go:build unix

package cmd_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/throttle/redisstore/redistest"
)

func (s *site) proxy(to string, args ...string) (cmd *exec.Cmd, url string) {
	cmd, out := s.start(nil, append([]string{"proxy", "--name", "api", "--to", to}, args...)...)
	url = readLine(s.t, out)
	require.Regexp(s.t, `^http://127\.0\.0\.1:\d+$`, url)
	return cmd, url
}

type response struct {
	status     int
	body, wait string
}

func send(ctx context.Context, url, body string) response {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return response{}
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return response{}
	}
	defer func() { _ = resp.Body.Close() }()
	text, _ := io.ReadAll(resp.Body)
	return response{resp.StatusCode, strings.TrimSpace(string(text)), resp.Header.Get("Retry-After")}
}

func TestProxyForwardsRetriesAndRefuses(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request, nth int) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case r.URL.Path == "/v1/old":
			http.Redirect(w, r, "http://"+r.Host+"/v1/new?a=1;b", http.StatusTemporaryRedirect)
		case nth == 1:
			w.Header().Set("Retry-After", "0.05")
			w.WriteHeader(429)
		default:
			say(w, r.RequestURI, string(body))
		}
	})
	s := newSite(t)
	_, url := s.proxy(server.URL+"/v1", "3/1h", "--max-wait", "10s")
	assert.Equal(t, response{200, "/v1/new?a=1;b hello", ""}, send(t.Context(), url+"/old", "hello"))

	refused := send(t.Context(), url+"/other", "")
	assert.Equal(t, 429, refused.status)
	assert.Regexp(t, `^3[56]\d\d$`, refused.wait)
	assert.Equal(t, 400, send(t.Context(), url+"/../secret", "").status)
	assert.Equal(t, 3, server.count(""))
}

func TestProxyKeepsASlowPathToItselfAndDrains(t *testing.T) {
	release := make(chan struct{})
	server := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		if r.URL.Path == "/slow" {
			<-release
		}
		say(w, "ok")
	})
	s := newSite(t)
	cmd, url := s.proxy(server.URL, "unlimited", "--queue", "2")
	statuses := make(chan int, 15)
	var wg sync.WaitGroup
	for range cap(statuses) {
		wg.Go(func() { statuses <- send(t.Context(), url+"/slow", "").status })
	}
	assert.Equal(t, []int{429, 429, 429}, []int{<-statuses, <-statuses, <-statuses}, "ten run, and two wait")
	s.await(func() bool { return server.count("/slow") == 10 })
	assert.Equal(t, 200, send(t.Context(), url+"/fast", "").status)

	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	s.await(func() bool { return send(t.Context(), url+"/fast", "").status == 0 })
	close(release)
	for range 12 {
		assert.Equal(t, 200, <-statuses)
	}
	assert.NoError(t, cmd.Wait())
}

func TestAProxyClientThatLeavesSpendsNothing(t *testing.T) {
	t.Parallel()
	server := serve(t, func(http.ResponseWriter, *http.Request, int) {})
	s := newSite(t)
	_, url := s.proxy(server.URL, "5/1h")
	require.Zero(t, s.thr("", "pause", "api", "1h").status)
	impatient, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	require.Zero(t, send(impatient, url+"/x", "a body").status)
	require.Equal(t, 28, s.shell("echo chunked | curl -s --noproxy '*' -m 0.3 -H Expect: -T - "+url+"/x").status)

	require.Zero(t, s.thr("", "pause", "api", "300ms").status)
	assert.Equal(t, 200, send(t.Context(), url+"/x", "").status)
	assert.Equal(t, []int{1, 1}, []int{server.count(""), s.used("api")})
}

func TestAnUnreadBodyIsNeverTakenForARequest(t *testing.T) {
	server := serve(t, func(http.ResponseWriter, *http.Request, int) {})
	_, url := newSite(t).proxy(server.URL, "1/1h", "--by", "path", "--no-wait")
	require.Equal(t, 200, send(t.Context(), url+"/a", "").status)

	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()
	say(conn, "POST /a HTTP/1.1\r\nHost: x\r\nContent-Length: 2000000\r\n\r")
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	assert.Equal(t, 429, resp.StatusCode)
	assert.True(t, resp.Close)
}

func TestProxyStreamsBothWays(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		control := http.NewResponseController(w)
		assert.NoError(t, control.EnableFullDuplex())
		for lines := bufio.NewScanner(r.Body); lines.Scan(); {
			say(w, lines.Text())
			assert.NoError(t, control.Flush())
		}
	})
	_, url := newSite(t).proxy(server.URL, "9/s")
	upload, w := io.Pipe()
	go say(w, "one")
	resp, err := http.Post(url, "text/plain", upload)
	require.NoError(t, err)
	defer func() { _, _ = w.Close(), resp.Body.Close() }()
	download := bufio.NewReader(resp.Body)
	assert.Equal(t, "one", readLine(t, download))
	say(w, "two")
	assert.Equal(t, "two", readLine(t, download))
}

func TestProxyOutlastsItsStore(t *testing.T) {
	t.Parallel()
	server, redis, s := serve(t, func(http.ResponseWriter, *http.Request, int) {}), redistest.Start(t), newSite(t)
	s.store = redis.URL()
	_, url := s.proxy(server.URL, "9/1h", "--max-wait", "300ms")
	require.Equal(t, 200, send(t.Context(), url, "").status)
	redis.Kill()
	away := send(t.Context(), url, "")
	assert.Equal(t, []any{503, "1"}, []any{away.status, away.wait})
	assert.Equal(t, 1, server.count(""))
	redis.Restart()
	s.await(func() bool { return send(t.Context(), url, "").status == 200 })
}
