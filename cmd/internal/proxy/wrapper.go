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
	// servers holds the named ones by host and port. Each is also shown whole under a secret path of the proxy.
	servers map[string]*mount
	// certificates are what the client is offered, by host.
	certificates map[string]tls.Certificate
	// self is the proxy's URL, with its password.
	self     *url.URL
	upstream func(*url.URL) (*url.URL, error)
	others   *http.Transport // for hosts that were not named
	opened   handover

	dir    string
	wgetrc *os.File
	stop   context.CancelFunc
	front  *http.Server // serves the port, and what comes inside opened tunnels
}

// Wrap starts a proxy for a command whose environment would be environ. The caller must Close it.
func Wrap(ctx context.Context, c Config, environ []string) (*Wrapper, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	// The command is the user's own, so it may be slow or stopped for any time.
	w := &Wrapper{handler: newHandler(ctx, c, 0), stop: stop, opened: handover{ctx, listener.Addr(), make(chan net.Conn)}}
	w.front = w.newServer(ctx, w.serve)
	// Bodies that wait unread must not use up the window that all of a connection's streams share.
	w.front.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: maxStreams, MaxReceiveBufferPerStream: streamWindow, MaxReceiveBufferPerConnection: 2 * maxStreams * streamWindow}
	w.self = &url.URL{Scheme: "http", Host: listener.Addr().String(), User: url.UserPassword("thr", rand.Text())}
	c.Transport.Base.Proxy = func(r *http.Request) (*url.URL, error) { return w.upstream(r.URL) }
	w.others = c.Transport.Base.Clone()
	w.others.TLSClientConfig = nil
	if err := w.prepare(slices.Clone(environ)); err != nil {
		return nil, errors.Join(fmt.Errorf("prepare the command's certificates: %w", err), listener.Close(), w.Close())
	}
	// Both return when they are closed.
	go func() { _ = w.front.Serve(listener) }()
	go func() { _ = w.front.Serve(&w.opened) }()
	return w, nil
}

// prepare makes the command's environment, and the bundles and settings that it names.
func (w *Wrapper) prepare(env environment) error {
	hosts := hostsOf(w.To)
	authority, certificates, err := certify(hosts)
	if err != nil {
		return err
	}
	w.certificates = certificates
	w.addServers()
	if w.dir, err = os.MkdirTemp("", "thr-proxy-"); err != nil {
		return err
	}
	system, err := systemBundle(w.dir)
	if err != nil {
		return err
	}
	curl, wget := env.readSettings(curlPaths), env.readSettings(wgetPaths)
	w.upstream = env.upstream(curl.proxy(), wget.proxy())
	roots := readTrust(env, system, wget.roots(env.get("HOME")))
	if security := w.Transport.Base.TLSClientConfig; security.RootCAs == nil && !security.InsecureSkipVerify {
		security.RootCAs = roots.pool(system)
	}

	env.useProxy(w.self.String(), hosts)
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
func (m *mount) tag() string { return fmt.Sprintf("-%016x", xxhash.Sum64String(keyOf(m.to))) }

// urlFor returns the URL at which the proxy shows one of the server's paths.
func (m *mount) urlFor(proxy, path string) string { return "http://" + proxy + m.at + path }

// Close ends every connection, and removes the trust bundle.
func (w *Wrapper) Close() error {
	w.stop()
	defer w.others.CloseIdleConnections()
	_ = w.wgetrc.Close() // it may not have been made
	return errors.Join(w.front.Close(), os.RemoveAll(w.dir), w.wait())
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

// addServers notes the named servers.
func (w *Wrapper) addServers() {
	w.servers = map[string]*mount{}
	for _, u := range w.To {
		for _, scheme := range [...]string{"http", "https"} {
			// A site's limit covers both schemes, and one often redirects to the other.
			if origin := (&url.URL{Scheme: scheme, Host: httplimit.HostOf(u)}); scheme == u.Scheme || origin.Port() == "" {
				s := &mount{to: origin, key: rand.Text()}
				// The path may end up on a command line, so its secret is not the password.
				s.at = "/" + rand.Text() + s.tag()
				w.servers[keyOf(origin)] = s
			}
		}
	}
}

// serve takes what arrives at the port, or inside an opened tunnel.
func (w *Wrapper) serve(rw http.ResponseWriter, r *http.Request) {
	if end, ok := r.Context().Value(http.LocalAddrContextKey).(tunnelEnd); ok {
		// The request goes where the tunnel was to go, whatever its Host header says.
		r.URL.Scheme, r.URL.Host = end.server.Scheme, end.server.Host
		w.limit(rw, r, nil)
		return
	}
	// A client may ask for THR_URL directly, or through the proxy.
	if r.Method != http.MethodConnect && (r.URL.Host == "" || r.URL.Host == w.self.Host) {
		for _, s := range w.servers {
			if to := s.targetOf(r.URL); to != nil {
				r.URL = to
				w.limit(rw, r, s)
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
		w.open(rw, named.to)
	case r.Method == http.MethodConnect:
		w.passTunnel(rw, r)
	case named != nil:
		w.limit(rw, r, nil)
	default:
		w.seen.noteUnnamed(r.URL)
		w.relay(w.others, nil).ServeHTTP(newClient(rw, 0), r)
	}
}

// open completes the client's TLS, and serves the requests inside.
func (w *Wrapper) open(rw http.ResponseWriter, server *url.URL) {
	t, err := accept(rw)
	if err != nil {
		return
	}
	t.server = server
	if server.Scheme == "http" {
		w.opened.give(t)
		return
	}
	secure := tls.Server(t, &tls.Config{Certificates: []tls.Certificate{w.certificates[hostOf(server)]}, NextProtos: []string{"h2", "http/1.1"}})
	// A command that rejects the certificate may end before its alert has been read.
	defer context.AfterFunc(w.opened.ctx, func() { _ = t.SetDeadline(time.Now().Add(time.Second)) })()
	err = secure.Handshake()
	w.seen.noteHandshake(server.Host, err)
	if err != nil {
		_ = t.Close()
		return
	}
	w.opened.give(secure)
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
	// The request's own context would end as soon as the client has finished writing.
	ctx, closeBoth := context.WithCancel(w.opened.ctx)
	defer closeBoth()
	context.AfterFunc(ctx, func() { _ = far.Close() })
	if near, err := accept(rw); err == nil {
		context.AfterFunc(ctx, func() { _ = near.Close() })
		join(near, far)
	}
}
