package httplimit_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/httplimit"
)

// A rig is a Transport and a real HTTP server, joined by pipes so that both run on a fake clock.
type rig struct {
	*httplimit.Transport
	t     *testing.T
	start time.Time
	conns chan net.Conn

	mu       sync.Mutex
	arrivals []time.Duration
}

// A handler is told which request this is, from 1.
type handler func(w http.ResponseWriter, r *http.Request, nth int)

func withRig(t *testing.T, limit string, handle handler, test func(t *testing.T, r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		l, err := throttle.New(spec.MustParse(limit), throttle.Options{})
		require.NoError(t, err)
		r := &rig{t: t, start: time.Now(), conns: make(chan net.Conn)}
		r.Transport = &httplimit.Transport{Limiter: l, ConnectFirst: true, Retries: throttle.Retries{Failed: 3, Limited: 5}, Base: &http.Transport{
			DialContext: func(context.Context, string, string) (net.Conn, error) {
				client, server := net.Pipe()
				r.conns <- server
				return client, nil
			},
		}}
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { //nolint:gosec // it serves only pipes
			r.mu.Lock()
			r.arrivals = append(r.arrivals, r.elapsed())
			nth := len(r.arrivals)
			r.mu.Unlock()
			_, _ = io.Copy(io.Discard, req.Body)
			handle(w, req, nth)
		})}
		go func() { _ = server.Serve(r) }()
		defer func() { _ = server.Close() }()
		test(t, r)
	})
}

func (r *rig) Accept() (net.Conn, error) {
	if conn, ok := <-r.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (r *rig) Close() error   { close(r.conns); return nil }
func (r *rig) Addr() net.Addr { return &net.UnixAddr{} }

func (r *rig) elapsed() time.Duration { return time.Since(r.start) }

func (r *rig) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.arrivals)
}

// request takes "METHOD /path", and headers as "Name: value".
func (r *rig) request(line string, headers ...string) *http.Request {
	method, path, _ := strings.Cut(line, " ")
	var body io.Reader
	if method == http.MethodPost {
		body = strings.NewReader("work")
	}
	req, err := http.NewRequestWithContext(r.t.Context(), method, "http://api.test"+path, body)
	require.NoError(r.t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Set(name, value)
	}
	return req
}

type reply struct {
	status int
	body   string
}

func (r *rig) send(line string, headers ...string) (reply, error) {
	resp, err := r.RoundTrip(r.request(line, headers...))
	if err != nil {
		return reply{}, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, string(body)}, err
}

func (r *rig) must(line string, headers ...string) reply {
	r.t.Helper()
	got, err := r.send(line, headers...)
	require.NoError(r.t, err)
	return got
}

// peek returns the limiter's answer to a request.
func (r *rig) peek(line string, headers ...string) throttle.Decision {
	d, err := r.Limiter.Peek(r.t.Context(), throttle.Request{Scope: httplimit.ScopeOf(r.request(line, headers...))})
	require.NoError(r.t, err)
	return d
}

// together sends each of n requests once, from so many workers, and returns how many got status 200.
func (r *rig) together(workers, n int, line string) (done int) {
	var wg sync.WaitGroup
	var mu sync.Mutex
	var taken atomic.Int64
	for worker := range workers {
		wg.Go(func() {
			// Workers that start at one instant would reach the server in any order.
			time.Sleep(time.Duration(worker) * time.Millisecond)
			for taken.Add(1) <= int64(n) {
				if got, _ := r.send(line); got.status == http.StatusOK {
					mu.Lock()
					done++
					mu.Unlock()
				}
			}
		})
	}
	wg.Wait()
	return done
}

func answer(w http.ResponseWriter, status int, body string, headers ...string) {
	w.Header().Set("Content-Type", "application/json")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		w.Header().Set(name, value)
	}
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
}

// once answers the first request as given, and the rest with 200 and "ok".
func once(status int, body string, headers ...string) handler {
	return func(w http.ResponseWriter, _ *http.Request, nth int) {
		if nth == 1 {
			answer(w, status, body, headers...)
		} else {
			answer(w, http.StatusOK, "ok")
		}
	}
}

func always(status int, body string, headers ...string) handler {
	return func(w http.ResponseWriter, _ *http.Request, _ int) { answer(w, status, body, headers...) }
}

var ok = reply{http.StatusOK, "ok"}
