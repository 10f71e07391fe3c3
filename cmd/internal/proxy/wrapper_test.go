package proxy

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/throttle"
)

func TestOnlyNamedHostsAreOpenedAndCounted(t *testing.T) {
	w := newWorld(t)
	for _, origin := range []string{"https://api.test", "http://api.test", "https://api.test:8443", "https://other.test", "http://other.test"} {
		w.serve(origin, echoURI)
	}
	c := clientOf(w.wrap(impatient(t, "2/1h", "https://API.test/v1")))
	assert.Equal(t, []int{200, 200, 429, 429}, statuses(c, "https://api.test/x", "http://api.test/y", "https://api.test/v1", "http://api.test/"))
	assert.Equal(t, "/a%2Fb?x=1;y", get(c, "http://other.test/a%2Fb?x=1;y").body)
	for _, host := range []string{"other.test", "api.test:8443"} {
		resp, err := c.Get("https://" + host)
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		assert.Equal(t, w.certs[strings.TrimSuffix(host, ":8443")].Certificate[0], resp.TLS.PeerCertificates[0].Raw, "%s must show its own certificate", host)
	}
}

func TestSeveralServersShareTheSpecUnlessKeyed(t *testing.T) {
	w := newWorld(t)
	both := []string{"https://api.test", "https://other.test"}
	w.serve(both[0], echoURI)
	w.serve(both[1], echoURI)
	assert.Equal(t, []int{200, 429}, statuses(clientOf(w.wrap(impatient(t, "1/1h", both...))), both...))

	keyed := configure(t, "1/1h", throttle.Options{Keyed: true}, both...)
	keyed.Pool.MaxWait, keyed.Pricer.By = new(time.Minute), must(item.ParseSelector("host"))
	assert.Equal(t, []int{200, 200, 429, 429}, statuses(clientOf(w.wrap(keyed)), append(both, both...)...))
}

func TestWrappersNest(t *testing.T) {
	w := newWorld(t)
	w.serve("https://api.test", echoURI)
	w.serve("https://other.test", echoURI)
	outer := w.wrap(impatient(t, "3/1h", "https://api.test", "https://other.test"))
	config := impatient(t, "1/1h", "https://api.test")
	inner := must(Wrap(t.Context(), config, outer.Env))
	defer func() { assert.NoError(t, inner.Close()) }()
	assert.Equal(t, []int{200, 429, 200, 200, 429},
		statuses(clientOf(inner), "https://api.test", "https://api.test", "https://other.test", "https://other.test", "https://other.test"))
}

func TestAServerWithABadCertificateIsRefused(t *testing.T) {
	w := newWorld(t)
	_, strangers, err := certify([]string{"api.test"})
	require.NoError(t, err)
	for name, cert := range map[string]tls.Certificate{"unknown authority": strangers["api.test"], "another name": w.certs["other.test"]} {
		w.certs["api.test"] = cert
		reached, config := w.serve("https://api.test", echoURI), impatient(t, "9/s", "https://api.test")
		got := get(clientOf(w.wrap(config)), "https://api.test/x")
		assert.Equal(t, 502, got.status, name)
		assert.Contains(t, got.body, "certificate is not trusted")
		assert.Contains(t, said(config), "--cacert")
		assert.Zero(t, reached.Load())
	}
}

func TestThePortNeedsASecret(t *testing.T) {
	w := newWorld(t)
	reached := w.serve("https://api.test", echoURI)
	wrapper := w.wrap(impatient(t, "9/1h", "https://api.test/v1/"))
	base := environment(wrapper.Env).get("THR_URL")
	secret := wrapper.servers["api.test:443"].at
	for _, user := range []*url.Userinfo{nil, url.UserPassword("thr", "guess"), url.UserPassword("thr", secret[1:])} {
		stranger := &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: wrapper.self.Host, User: user})}}
		assert.Contains(t, get(stranger, "https://api.test/").body, "Proxy Authentication Required")
		assert.Equal(t, 407, get(stranger, "http://other.test/").status)
	}
	port := "http://" + wrapper.self.Host
	assert.Equal(t, []int{403, 403, 403}, statuses(nil, port+"/v1/x", port+"/", port+secret+"x/v1"))
	assert.Zero(t, reached.Load())

	assert.Equal(t, "/v1/x?a=b", get(nil, base+"/x?a=b").body)
	assert.Equal(t, "/v1", get(clientOf(wrapper), base).body, "through the proxy")
}

func TestNoKeyIsWrittenAndTheBundleGoes(t *testing.T) {
	w := newWorld(t)
	own := string(must(os.ReadFile(w.roots)))
	withKey := w.write("both.pem", "\uFEFF"+strings.ReplaceAll(own, "\n", "\r\n")+"-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n")
	w.write(".wgetrc", "tries = 7\nCA-Certificate = ~/roots.pem")
	wrapper := must(Wrap(t.Context(), impatient(t, "1/s", "https://api.test"), w.environ("SSL_CERT_FILE="+withKey)))
	env := environment(wrapper.Env)
	files := must(filepath.Glob(filepath.Join(wrapper.dir, "*")))
	require.NotEmpty(t, files)
	for _, file := range files {
		assert.NotContains(t, string(must(os.ReadFile(file))), "PRIVATE")
	}
	general := string(must(os.ReadFile(env.get("SSL_CERT_FILE"))))
	assert.Contains(t, general, own)
	assert.Contains(t, general, string(readRoots([]string{must(systemBundle(w.dir))})))
	settings := string(must(os.ReadFile(env.get("WGETRC"))))
	assert.Contains(t, settings, "tries = 7\n")
	assert.Contains(t, string(must(os.ReadFile(env.readSettings(wgetPaths).roots("")))), own)

	require.NoError(t, wrapper.Close())
	assert.NoDirExists(t, wrapper.dir)
}

func TestTheAuthorityVouchesOnlyForItsHosts(t *testing.T) {
	for named, others := range map[string][]string{"api.test": {"other.test", "127.0.0.1", "::1"}, "127.0.0.1": {"api.test", "127.0.0.2", "::1"}} {
		authority, err := newAuthority([]string{named})
		require.NoError(t, err)
		roots := x509.NewCertPool()
		roots.AddCert(authority.Leaf)
		verify := func(host string) error {
			_, err := must(x509.ParseCertificate(must(issue(host, &authority)).Certificate[0])).Verify(x509.VerifyOptions{Roots: roots, DNSName: host})
			return err
		}
		assert.NoError(t, verify(named))
		for _, host := range others {
			assert.ErrorContains(t, verify(host), "not authorized", "%s under an authority for %s", host, named)
		}
	}
}

func TestNamedHostsLeaveNoProxy(t *testing.T) {
	env := environment{"no_proxy=localhost, .Example.TEST,other.test,api.example.test:443,127.0.0.0/8,10.0.0.0/8", "NO_PROXY=*"}
	env.useProxy("http://proxy.test", []string{"api.example.test", "127.0.0.1"})
	assert.Equal(t, "localhost,other.test,10.0.0.0/8", env.get("no_proxy"))
	assert.Empty(t, env.get("NO_PROXY"))

	upstream := environment{"ALL_PROXY=socks5://proxy.test", "no_proxy=.example.test"}.upstream()
	assert.Nil(t, must(upstream(must(url.Parse("https://api.example.test")))))
	assert.Equal(t, "proxy.test", must(upstream(must(url.Parse("https://other.test")))).Host)
}

func TestBodiesAndHeadersPassUnchanged(t *testing.T) {
	w := newWorld(t)
	var refused atomic.Bool
	w.serve("https://api.test", func(rw http.ResponseWriter, r *http.Request) {
		body := must(io.ReadAll(r.Body))
		if !refused.Swap(true) {
			rw.Header().Set("Retry-After", "0.01")
			rw.WriteHeader(http.StatusTooManyRequests)
			return
		}
		rw.Header()["Content-Type"] = nil
		rw.Header().Set("Content-Encoding", "br")
		rw.Header().Set("Seen", fmt.Sprint(r.Proto, r.Host, r.Header))
		_, _ = rw.Write(body)
	})
	c := clientOf(w.wrap(configure(t, "100/s", throttle.Options{}, "https://api.test")))
	for _, size := range []int{smallBody, 3 * smallBody} {
		body := make([]byte, size)
		_, _ = rand.Read(body)
		got := send(t.Context(), c, http.MethodPost, "https://api.test/", bytes.NewReader(body))
		require.Equal(t, 200, got.status)
		assert.True(t, got.body == string(body), "a body of %d bytes changed", size)
		assert.Equal(t, fmt.Sprintf("HTTP/2.0api.testmap[Content-Length:[%d] User-Agent:[Go-http-client/2.0]]", size), got.header.Get("Seen"))
		assert.Equal(t, "br", got.header.Get("Content-Encoding"))
		assert.NotContains(t, got.header, "Content-Type")
	}
}

func echoLines(rw http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(rw)
	if r.Header.Get("Upgrade") != "" {
		conn, buffered, _ := control.Hijack()
		defer func() { _ = conn.Close() }()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, buffered)
		return
	}
	_ = control.EnableFullDuplex()
	rw.Header().Set("Content-Type", "text/event-stream")
	_ = control.Flush()
	for lines := bufio.NewScanner(r.Body); lines.Scan(); _ = control.Flush() {
		_, _ = fmt.Fprintln(rw, lines.Text())
	}
}

// converse opens a stream that stays open, and checks that lines come back one by one.
func converse(t *testing.T, c *http.Client, address string, websocket bool) {
	upload, speak := io.Pipe()
	req := must(http.NewRequestWithContext(t.Context(), http.MethodPost, address, upload))
	if websocket {
		req.Method, req.Body, req.Header = http.MethodGet, nil, http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
	}
	resp, err := c.Transport.RoundTrip(req)
	if !assert.NoError(t, err) {
		return
	}
	t.Cleanup(func() { _, _ = speak.Close(), resp.Body.Close() })
	var out io.Writer = speak
	if websocket {
		out = resp.Body.(io.Writer)
	}
	for in, n := bufio.NewReader(resp.Body), 0; n < 2; n++ {
		_, _ = fmt.Fprintln(out, n)
		line, _ := in.ReadString('\n')
		assert.Equal(t, fmt.Sprintln(n), line)
	}
}

func TestStreamsGoBothWaysInsideTLS(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve("https://api.test", echoLines)
	c := clientOf(w.wrap(configure(t, "100/s", throttle.Options{}, "https://api.test")))
	converse(t, c, "https://api.test/events", false)
	converse(t, c, "https://api.test/socket", true)
}

func TestAClientThatGivesUpSpendsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	reached := w.serve("https://api.test", echoURI)
	config := configure(t, "2/1h", throttle.Options{}, "https://api.test")
	var waits atomic.Bool
	config.Pool.Waiting = func(throttle.Decision) { waits.Store(true) }
	wrapper, budget := w.wrap(config), config.Pool.Limiter.Budget()
	require.NoError(t, budget.Pause(t.Context(), time.Hour))
	for _, http2 := range []bool{true, false} {
		c := clientOf(wrapper)
		c.Transport.(*http.Transport).ForceAttemptHTTP2 = http2
		ctx, giveUp := context.WithCancel(t.Context())
		waits.Store(false)
		go send(ctx, c, http.MethodPost, "https://api.test/", bytes.NewReader(make([]byte, smallBody)))
		require.Eventually(t, waits.Load, time.Minute, time.Millisecond)
		giveUp()
		require.NoError(t, wrapper.room.Acquire(t.Context(), maxBodies), "the body's room comes back")
		wrapper.room.Release(maxBodies)
	}
	require.NoError(t, budget.Pause(t.Context(), time.Millisecond))
	assert.Equal(t, []int{200, 200}, statuses(clientOf(wrapper), "https://api.test/", "https://api.test/"))
	assert.EqualValues(t, 2, reached.Load())
}

func TestACommandThatEscapesIsReported(t *testing.T) {
	w := newWorld(t)
	w.serve("https://api.test", echoURI)
	w.serve("https://other.test", echoURI)
	for want, run := range map[string]func(*http.Client){
		"no request to api.test came through.*THR_URL":     func(*http.Client) {},
		"no request to api.test.*asked for other.test; na": func(c *http.Client) { get(c, "https://other.test") },
		"^$": func(c *http.Client) { get(c, "https://api.test") },
		"rejected thr's certificate for api.test.*THR_URL": func(c *http.Client) {
			c.Transport.(*http.Transport).TLSClientConfig.RootCAs = x509.NewCertPool()
			get(c, "https://api.test")
		},
	} {
		wrapper := w.wrap(impatient(t, "9/s", "https://api.test"))
		run(clientOf(wrapper))
		require.NoError(t, wrapper.Close())
		wrapper.NoteMissed()
		assert.Regexp(t, "(?s)"+want, said(wrapper.Config))
	}
}

func TestAnEarlyAnswerEndsAnUploadThatHasStalled(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve("https://api.test", func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(http.StatusRequestEntityTooLarge) })
	wrapper := w.wrap(configure(t, "100/s", throttle.Options{}, "https://api.test"))
	for _, http2 := range []bool{true, false} {
		c := clientOf(wrapper)
		c.Transport.(*http.Transport).ForceAttemptHTTP2 = http2
		stalled, more := io.Pipe()
		got := send(t.Context(), c, http.MethodPost, "https://api.test/", io.MultiReader(strings.NewReader("start"), stalled))
		assert.Equal(t, 413, got.status, got.body)
		// The handler gives the body's room back only once nothing reads from the client.
		require.NoError(t, wrapper.room.Acquire(t.Context(), maxBodies))
		wrapper.room.Release(maxBodies)
		require.NoError(t, more.Close())
	}
}

func TestATunnelPassesOnOneSidesEnd(t *testing.T) {
	t.Parallel()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = listener.Close() }()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			all, _ := io.ReadAll(conn)
			time.Sleep(50 * time.Millisecond)
			_, _ = conn.Write(all)
			_ = conn.Close()
		}
	}()
	wrapper := newWorld(t).wrap(impatient(t, "1/s", "https://api.test"))
	conn := must(dial(t.Context(), listener.Addr().String(), wrapper.self))
	defer func() { _ = conn.Close() }()
	must(io.WriteString(conn, "hello"))
	require.NoError(t, closeWrite(conn))
	assert.Equal(t, "hello", string(must(io.ReadAll(conn))))
}
