package proxy

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/thr/thr/cmd/internal/llm"
	"github.com/thr/thr/throttle/httplimit"
)

// An HTTP/2 client may have so many requests on one connection, each with so many bytes unread.
const (
	maxStreams   = 250
	streamWindow = 256 << 10
)

// A Wrapper is the HTTP proxy of one command. It opens the command's
// connections to the named servers, and passes all others on untouched.
type Wrapper struct {
	// Env is the command's environment.
	Env []string

	*handler
	// servers holds the named ones by host and port.
	servers map[string]*server
	// self is the proxy's URL, with its password.
	self     *url.URL
	upstream func(*url.URL) (*url.URL, error)
	others   *http.Transport // for hosts that were not named
	opened   handover
	seen     sightings

	dir          string
	wgetrc       *os.File
	stop         context.CancelFunc
	outer, inner *http.Server // for the port, and for what comes inside opened tunnels
	running      requests
}

// A server is a named one, at one scheme and port.
type server struct {
	// mount shows the whole server under a secret path of the proxy.
	mount
	// security is the TLS that the client is offered, if the scheme is https.
	security *tls.Config
}

type serverKey struct{}

// Wrap starts a proxy for a command whose environment would be environ. The caller must Close it.
func Wrap(ctx context.Context, c Config, environ []string) (*Wrapper, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	// The command is the user's own, so it may be slow or stopped for any time.
	w := &Wrapper{handler: newHandler(ctx, c, 0), stop: stop}
	w.self = &url.URL{Scheme: "http", Host: listener.Addr().String(), User: url.UserPassword("thr", rand.Text())}
	c.Transport.Base.Proxy = func(r *http.Request) (*url.URL, error) { return w.upstream(r.URL) }
	w.others = &http.Transport{
		Proxy: c.Transport.Base.Proxy, DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext,
		DisableCompression: true, MaxIdleConns: 100, MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute,
	}
	if err := w.prepare(slices.Clone(environ)); err != nil {
		stop()
		return nil, errors.Join(fmt.Errorf("prepare the command's certificates: %w", err), listener.Close(), w.removeFiles())
	}
	w.serve(ctx, listener)
	return w, nil
}

// prepare makes the command's environment, and the bundles and settings that it names.
func (w *Wrapper) prepare(env environment) error {
	authority, err := w.addServers(w.To)
	if err != nil {
		return err
	}
	if w.dir, err = os.MkdirTemp("", "thr-proxy-"); err != nil {
		return err
	}
	system, err := systemBundle(w.dir)
	if err != nil {
		return err
	}
	curl, wget := readCurlrc(env), readWgetrc(env)
	w.upstream = env.upstream(curl.proxy(), wget.proxy())
	roots := readTrust(env, system, wget.roots(env.get("HOME")))
	if security := w.Transport.Base.TLSClientConfig; security.RootCAs == nil && !security.InsecureSkipVerify {
		security.RootCAs = roots.pool(system)
	}

	env.useProxy(w.self.String(), hostsOf(w.To))
	env.set("THR_URL", w.servers[keyOf(w.To[0])].urlFor(w.self.Host, strings.TrimSuffix(w.To[0].EscapedPath(), "/")))
	for name, byDefault := range llm.BaseURLs {
		w.redirectSDK(&env, name, cmp.Or(strings.TrimSpace(env.get(name)), byDefault))
	}
	bundle, err := roots.write(w.dir, authority, &env)
	if err != nil {
		return err
	}
	w.wgetrc, err = env.configureWget(w.dir, wget, w.self, bundle)
	err = errors.Join(err, env.configureCurl(w.dir, curl, w.self), os.Chmod(w.dir, 0o711)) //nolint:gosec // the command may change user
	w.Env = env
	return err
}

// redirectSDK points an SDK's variable at the proxy, if its base URL is on a named server.
func (w *Wrapper) redirectSDK(env *environment, name, base string) {
	u, err := url.Parse(base)
	if err != nil {
		return
	}
	for key, s := range w.servers {
		// A wrapper around this one may have redirected it already.
		if _, path, redirected := strings.Cut(base, s.tag()); redirected {
			env.set(name, s.urlFor(w.self.Host, path))
		} else if key == keyOf(u) {
			env.set(name, s.urlFor(w.self.Host, strings.TrimSuffix(u.RequestURI(), "/")))
		}
	}
}

// tag ends the server's secret path, and is the same in every wrapper.
func (s *server) tag() string { return fmt.Sprintf("-%016x", xxhash.Sum64String(keyOf(s.to))) }

// urlFor returns the URL at which the proxy shows one of the server's paths.
func (s *server) urlFor(proxy, path string) string { return "http://" + proxy + s.at + path }

func (w *Wrapper) removeFiles() error {
	_ = w.wgetrc.Close() // it may not have been made
	return os.RemoveAll(w.dir)
}

func (w *Wrapper) serve(ctx context.Context, listener net.Listener) {
	w.opened = handover{ctx, listener.Addr(), make(chan net.Conn)}
	base := func(net.Listener) context.Context { return ctx }
	w.outer = &http.Server{Handler: w.running.count(w.serveProxy), BaseContext: base, ErrorLog: discardLog(), ReadHeaderTimeout: clientTimeout}
	w.inner = &http.Server{
		Handler: w.running.count(w.serveOpened), BaseContext: base, ErrorLog: discardLog(),
		// Bodies that wait unread must not use up the window that all of a connection's streams share.
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: maxStreams, MaxReceiveBufferPerStream: streamWindow, MaxReceiveBufferPerConnection: 2 * maxStreams * streamWindow},
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if secure, ok := conn.(*tls.Conn); ok {
				conn = secure.NetConn()
			}
			return context.WithValue(ctx, serverKey{}, conn.(*tunnel).server)
		},
	}
	// Both return when they are closed.
	go func() { _ = w.outer.Serve(listener) }()
	go func() { _ = w.inner.Serve(&w.opened) }()
}

// Close ends every connection, and removes the trust bundle.
func (w *Wrapper) Close() error {
	w.stop()
	err := errors.Join(w.outer.Close(), w.inner.Close(), w.removeFiles())
	w.running.wait()
	w.others.CloseIdleConnections()
	return errors.Join(err, w.pool.Wait())
}

func hostOf(u *url.URL) string { return strings.TrimSuffix(strings.ToLower(u.Hostname()), ".") }

func hostsOf(urls []*url.URL) (hosts []string) {
	for _, u := range urls {
		hosts = append(hosts, hostOf(u))
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// keyOf returns a URL's place in Wrapper.servers.
func keyOf(u *url.URL) string { return net.JoinHostPort(hostOf(u), portOf(u)) }

// addServers notes the named servers, and returns the authority that vouches for them.
func (w *Wrapper) addServers(urls []*url.URL) (authority []byte, err error) {
	authority, certificates, err := certify(hostsOf(urls))
	if err != nil {
		return nil, err
	}
	w.servers = map[string]*server{}
	for _, u := range urls {
		origins := []url.URL{{Scheme: u.Scheme, Host: strings.ToLower(u.Host)}}
		if host := httplimit.HostOf(u); (&url.URL{Host: host}).Port() == "" {
			// A site's limit covers both schemes, and one often redirects to the other.
			origins = []url.URL{{Scheme: "http", Host: host}, {Scheme: "https", Host: host}}
		}
		for _, origin := range origins {
			s := &server{mount: mount{to: &origin, key: rand.Text()}}
			// The path may end up on a command line, so its secret is not the password.
			s.at = "/" + rand.Text() + s.tag()
			if origin.Scheme == "https" {
				s.security = &tls.Config{Certificates: []tls.Certificate{certificates[hostOf(u)]}, NextProtos: []string{"h2", "http/1.1"}}
			}
			w.servers[keyOf(&origin)] = s
		}
	}
	return authority, nil
}

// serveProxy takes what arrives at the port.
func (w *Wrapper) serveProxy(rw http.ResponseWriter, r *http.Request) {
	// A client may ask for THR_URL directly, or through the proxy.
	if r.Method != http.MethodConnect && (r.URL.Host == "" || r.URL.Host == w.self.Host) {
		for _, s := range w.servers {
			if to, ok := s.targetOf(r.URL); ok {
				w.limitNamed(rw, r, to)
				return
			}
		}
		rw.Header().Set("Connection", "close")
		http.Error(rw, "thr: this proxy forwards only to paths under THR_URL", http.StatusForbidden)
		return
	}
	scheme, given, _ := strings.Cut(r.Header.Get("Proxy-Authorization"), " ")
	if !strings.EqualFold(scheme, "Basic") || !sameSecret(given, credentials(w.self.User)) {
		rw.Header().Set("Connection", "close")
		rw.Header().Set("Proxy-Authenticate", `Basic realm="thr"`)
		http.Error(rw, "thr: this proxy serves only the command that it runs", http.StatusProxyAuthRequired)
		return
	}
	named := w.servers[keyOf(r.URL)]
	switch {
	case r.Method == http.MethodConnect && named != nil:
		w.open(rw, named)
	case r.Method == http.MethodConnect:
		w.passTunnel(rw, r)
	case named != nil:
		w.limitNamed(rw, r, target{url: r.URL, host: r.Host})
	default:
		w.seen.noteUnnamed(r.URL)
		w.relay(w.others, target{url: r.URL, host: r.Host}).ServeHTTP(newClient(rw, 0), r)
	}
}

// open completes the client's TLS, and serves the requests inside.
func (w *Wrapper) open(rw http.ResponseWriter, s *server) {
	t, err := accept(rw)
	if err != nil {
		return
	}
	t.server = s
	if s.security == nil {
		w.opened.give(t)
		return
	}
	secure := tls.Server(t, s.security)
	// A command that rejects the certificate may end before its alert has been read.
	defer context.AfterFunc(w.opened.ctx, func() { _ = t.SetDeadline(time.Now().Add(time.Second)) })()
	err = secure.Handshake()
	w.seen.noteHandshake(s.to.Host, err)
	if err != nil {
		_ = t.Close()
		return
	}
	w.opened.give(secure)
}

// serveOpened takes a request from inside a tunnel. It goes where the tunnel
// was to go, whatever its Host header says.
func (w *Wrapper) serveOpened(rw http.ResponseWriter, r *http.Request) {
	origin, to := r.Context().Value(serverKey{}).(*server).to, *r.URL
	to.Scheme, to.Host = origin.Scheme, origin.Host
	w.limitNamed(rw, r, target{url: &to, host: r.Host})
}

func (w *Wrapper) limitNamed(rw http.ResponseWriter, r *http.Request, to target) {
	w.seen.requested.Store(true)
	w.limit(rw, r, to)
}

// passTunnel connects the client to a host that was not named.
func (w *Wrapper) passTunnel(rw http.ResponseWriter, r *http.Request) {
	var via *url.URL
	var far net.Conn
	var err error
	if r.URL.Host != w.self.Host {
		w.seen.noteUnnamed(r.URL)
		via, err = w.upstream(&url.URL{Scheme: "https", Host: r.URL.Host})
	}
	if err == nil {
		far, err = dial(r.Context(), r.URL.Host, via)
	}
	if err != nil {
		w.fail(rw, r, err)
		return
	}
	defer func() { _ = far.Close() }()
	near, err := accept(rw)
	if err != nil {
		return
	}
	defer func() { _ = near.Close() }()
	defer context.AfterFunc(w.opened.ctx, func() { _, _ = near.Close(), far.Close() })()
	join(near, far)
}
