package proxy

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	socks "golang.org/x/net/proxy"
)

const dialTimeout = 30 * time.Second

// A tunnel is a connection after its CONNECT, with what has been read beyond that.
type tunnel struct {
	net.Conn
	reader *bufio.Reader
	// server is the named server that the client asked for, if it is one.
	server *url.URL
}

// A tunnelEnd is a tunnel's local address, by which each request inside knows its server.
type tunnelEnd struct {
	net.Addr
	server *url.URL
}

func (t *tunnel) LocalAddr() net.Addr { return tunnelEnd{t.Conn.LocalAddr(), t.server} }

func (t *tunnel) Read(p []byte) (int, error) { return t.reader.Read(p) }

func (t *tunnel) CloseWrite() error { return closeWrite(t.Conn) }

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// accept answers a CONNECT, and takes over its connection.
func accept(w http.ResponseWriter) (*tunnel, error) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	if _, err := io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return &tunnel{Conn: conn, reader: buffered.Reader}, nil
}

// join copies both ways until each side has finished. The clients see any failure for themselves.
func join(a, b net.Conn) {
	pass := func(to, from net.Conn) {
		if _, err := io.Copy(to, from); err != nil || closeWrite(to) != nil {
			_ = to.Close()
		}
	}
	var back sync.WaitGroup
	back.Go(func() { pass(a, b) })
	pass(b, a)
	back.Wait()
}

// portOf returns a URL's port or its scheme's. Any scheme but http and https is SOCKS.
func portOf(u *url.URL) string {
	return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme], "1080")
}

// dial connects to the address, through the user's proxy if via is set.
func dial(ctx context.Context, address string, via *url.URL) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	var dialer socks.ContextDialer = &net.Dialer{}
	switch {
	case via == nil:
		return dialer.DialContext(ctx, "tcp", address)
	case via.Scheme == "https":
		dialer = &tls.Dialer{}
	case via.Scheme != "http":
		through, err := socks.FromURL(via, socks.Direct)
		if err != nil {
			return nil, err
		}
		return through.(socks.ContextDialer).DialContext(ctx, "tcp", address)
	}
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(via.Hostname(), portOf(via)))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	t := &tunnel{Conn: conn, reader: bufio.NewReader(conn)}
	if err := t.connect(address, via.User); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("proxy %s: %w", via.Host, err)
	}
	return t, nil
}

// connect asks the proxy at the other end for a tunnel to the address.
func (t *tunnel) connect(address string, user *url.Userinfo) error {
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if user != nil {
		req.Header.Set("Proxy-Authorization", "Basic "+credentials(user))
	}
	if err := req.Write(t); err != nil {
		return err
	}
	resp, err := http.ReadResponse(t.reader, req) //nolint:bodyclose // what follows is the tunnel
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("status %d", resp.StatusCode)
	}
	return err
}

func credentials(user *url.Userinfo) string {
	password, _ := user.Password()
	return base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
}

// A handover is a listener for the tunnels that thr serves itself.
type handover struct {
	ctx     context.Context
	address net.Addr
	conns   chan net.Conn
}

func (h *handover) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (h *handover) give(conn net.Conn) {
	select {
	case h.conns <- conn:
	case <-h.ctx.Done():
		_ = conn.Close()
	}
}

func (h *handover) Close() error   { return nil }
func (h *handover) Addr() net.Addr { return h.address }
