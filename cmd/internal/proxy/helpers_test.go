package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/llm"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/httplimit"
	"github.com/thr/thr/throttle/pool"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A world is servers on loopback, the authority that vouches for them, and the
// user's own proxy, which alone resolves their names.
type world struct {
	t          *testing.T
	dir, roots string
	certs      map[string]tls.Certificate
	proxy      *httptest.Server
	addresses  sync.Map // by host and port
}

func newWorld(t *testing.T) *world {
	authority, certs, err := certify([]string{"api.test", "other.test", "third.test", "127.0.0.1"})
	require.NoError(t, err)
	w := &world{t: t, dir: t.TempDir(), certs: certs}
	w.roots = w.write("roots.pem", string(authority))
	w.proxy = httptest.NewServer(http.HandlerFunc(w.resolve))
	t.Cleanup(w.proxy.Close)
	return w
}

func (w *world) write(name, content string) string {
	path := filepath.Join(w.dir, name)
	require.NoError(w.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (w *world) resolve(rw http.ResponseWriter, r *http.Request) {
	address, known := w.addresses.Load(keyOf(r.URL))
	if !known || r.Header.Get("Proxy-Authorization") != "Basic "+credentials(url.UserPassword("me", "secret")) {
		rw.WriteHeader(http.StatusForbidden)
		return
	}
	far := must(net.Dial("tcp", address.(string)))
	defer func() { _ = far.Close() }()
	var near net.Conn
	if r.Method == http.MethodConnect {
		near = must(accept(rw))
	} else {
		r.Close = true
		assert.NoError(w.t, r.Write(far))
		near, _, _ = http.NewResponseController(rw).Hijack()
	}
	defer func() { _ = near.Close() }()
	join(near, far)
}

// serve starts a server, which speaks HTTP/2 if the origin is https. It returns the count of its requests.
func (w *world) serve(origin string, handle http.HandlerFunc) *atomic.Int64 {
	u, count := must(url.Parse(origin)), new(atomic.Int64)
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		count.Add(1)
		handle(rw, r)
	}))
	if s.Config.ErrorLog = discardLog; u.Scheme == "https" {
		s.EnableHTTP2 = true
		s.TLS = &tls.Config{Certificates: []tls.Certificate{w.certs[u.Hostname()]}, NextProtos: []string{"h2", "http/1.1"}}
		s.StartTLS()
	} else {
		s.Start()
	}
	w.t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	w.addresses.Store(keyOf(u), s.Listener.Addr().String())
	return count
}

func (w *world) environ(more ...string) []string {
	own := strings.Replace(w.proxy.URL, "//", "//me:secret@", 1)
	return append(more, "PATH="+os.Getenv("PATH"), "HOME="+w.dir, "https_proxy="+own, "http_proxy="+own, "CURL_CA_BUNDLE="+w.roots)
}

// wrap starts a wrapper in the world's environment.
func (w *world) wrap(c Config, more ...string) *Wrapper {
	wrapper, err := Wrap(w.t.Context(), c, w.environ(more...))
	require.NoError(w.t, err)
	w.t.Cleanup(func() { assert.NoError(w.t, wrapper.Close()) })
	return wrapper
}

// clientOf returns a client that obeys the wrapper's environment.
func clientOf(w *Wrapper) *http.Client {
	env, roots := environment(w.Env), x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(env.get("CURL_CA_BUNDLE"))))
	return &http.Client{Timeout: time.Minute, Transport: &http.Transport{
		Proxy: http.ProxyURL(must(url.Parse(env.get("https_proxy")))), TLSClientConfig: &tls.Config{RootCAs: roots},
		ForceAttemptHTTP2: true, DisableCompression: true,
	}}
}

func configure(t *testing.T, limit string, o throttle.Options, to ...string) Config {
	limiter, err := throttle.New(must(spec.Parse(limit)), o)
	require.NoError(t, err)
	log := must(os.Create(filepath.Join(t.TempDir(), "stderr")))
	t.Cleanup(func() { _ = log.Close() })
	c := Config{
		Console: &console.Console{Err: log}, Pricer: &item.Pricer{}, Meter: &llm.Meter{}, SplitLanes: true,
		Pool:     pool.Settings{Limiter: limiter, Jobs: 512, Queue: 1000, Overflow: pool.Drop},
		Describe: func(d throttle.Decision) error { return fmt.Errorf("spent: %v%s", d.Window, d.Reason) },
		Transport: &httplimit.Transport{
			Limiter: limiter, ConnectFirst: true, Retries: throttle.Retries{Limited: 5},
			Base: &http.Transport{TLSClientConfig: &tls.Config{}, ForceAttemptHTTP2: true, DisableCompression: true},
		},
	}
	for _, u := range to {
		c.To = append(c.To, must(url.Parse(u)))
	}
	return c
}

// impatient is a proxy that refuses rather than waits.
func impatient(t *testing.T, limit string, to ...string) Config {
	c := configure(t, limit, throttle.Options{}, to...)
	c.Pool.MaxWait = new(time.Minute)
	return c
}

func said(c Config) string { return string(must(os.ReadFile(c.Console.Err.Name()))) }

// remote makes a loopback listener pass for one that other machines reach.
type remote struct{ net.Listener }

func (remote) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero} }

// standIn runs Serve, and returns its URL.
func standIn(t *testing.T, c Config, shields bool) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	address, done := "http://"+listener.Addr().String(), make(chan error)
	if shields {
		listener = remote{listener}
	}
	go func() { done <- Serve(t.Context(), t.Context(), c, listener) }()
	t.Cleanup(func() { assert.NoError(t, <-done) })
	return address
}

func plain(t *testing.T, handle http.HandlerFunc) string {
	s := httptest.NewServer(handle)
	t.Cleanup(s.Close)
	return s.URL
}

func echoURI(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RequestURI) }

type reply struct {
	status int
	body   string
	header http.Header
}

func send(ctx context.Context, c *http.Client, method, address string, body io.Reader) reply {
	resp, err := cmp.Or(c, http.DefaultClient).Do(must(http.NewRequestWithContext(ctx, method, address, body)))
	if err != nil {
		return reply{body: err.Error()}
	}
	defer func() { _ = resp.Body.Close() }()
	text, _ := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, string(text), resp.Header}
}

func get(c *http.Client, address string) reply {
	return send(context.Background(), c, http.MethodGet, address, nil)
}

func statuses(c *http.Client, addresses ...string) (got []int) {
	for _, address := range addresses {
		got = append(got, get(c, address).status)
	}
	return got
}
