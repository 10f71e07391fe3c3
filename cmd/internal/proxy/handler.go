// Package proxy forwards HTTP requests inside a budget. Serve stands in for
// one server at a URL of its own; a Wrapper is the HTTP proxy of one command.
package proxy

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/httplimit"
	"github.com/thr/thr/throttle/pool"
)

const (
	bufferSize = 16 << 10
	// A response of unknown length that is still going after streamAfter is a stream.
	streamAfter = 5 * time.Second
)

// Config describes a proxy.
type Config struct {
	Console *console.Console
	// To lists the servers. Serve takes one.
	To        []*url.URL
	Pool      pool.Settings
	Pricer    *item.Pricer
	Transport *httplimit.Transport
	// SplitLanes gives each server and credential its own workers within a path
	// or key, so that one whose quota is spent holds up no other.
	SplitLanes bool
	// Describe puts a refusal into words.
	Describe func(throttle.Decision) string
}

// bounds are what clients may take.
type bounds struct {
	// body and bodies are the bytes held of one request, and of all together.
	body, bodies int64
	// stall, if set, is how long a client may be silent within a body.
	stall time.Duration
}

// A handler takes requests through the budget.
type handler struct {
	Config
	bounds  bounds
	pool    *pool.Pool[*visit]
	buffers buffers
	held    atomic.Int64 // bytes of request bodies
	// room is reserved for bodies that must be held whole, before they are read.
	room     *semaphore.Weighted
	lastNote atomic.Pointer[string]
}

// A target is where one request goes.
type target struct {
	url *url.URL
	// host is the Host header, if it is not the URL's.
	host string
	// mount, if set, is how the client sees the server's URLs.
	mount *mount
}

func newHandler(ctx context.Context, c Config, b bounds) *handler {
	return &handler{Config: c, bounds: b, pool: newPool(ctx, c.Pool), room: semaphore.NewWeighted(b.bodies)}
}

// limit forwards the request once it has a slot.
func (h *handler) limit(w http.ResponseWriter, r *http.Request, to target) {
	deadline := h.Pool.DeadlineFrom(time.Now())
	c := newClient(w, h.bounds.stall)
	defer c.allowWrite() // for what net/http writes last
	reserved, ok := h.reserve(r, deadline)
	if !ok {
		c.unread = r.ProtoMajor == 1
		w.Header().Set("Retry-After", "1")
		h.respond(c, r, http.StatusTooManyRequests, "no room for the body in time")
		return
	}
	body, release, err := h.receive(c, r)
	used := min(reserved, int64(len(body)))
	h.room.Release(reserved - used)
	defer h.room.Release(used)
	defer release()
	var request throttle.Request
	if err == nil {
		request, err = h.price(r, to.url, body)
	}
	if err != nil {
		h.respond(c, r, http.StatusBadRequest, err.Error())
		return
	}
	request.Deadline = deadline
	t := &task{Request: request, Lane: h.lane(r, request)}
	if got := h.await(r.Context(), t); got.run {
		h.forward(c, r, to, t)
	} else {
		h.refuse(c, r, request, got)
	}
}

// price gives size and json selectors the body, and the others the URL.
func (h *handler) price(r *http.Request, to *url.URL, body []byte) (throttle.Request, error) {
	if !h.Pricer.NeedsBody() {
		body = nil
	} else if r.ContentLength != 0 && r.GetBody == nil {
		return throttle.Request{}, fmt.Errorf("a body that gives a key or a cost can have at most %d MiB", h.bounds.body>>20)
	}
	request, err := h.Pricer.Price(new(item.OfRequest(to, string(body))))
	request.Scope = httplimit.ScopeOf(&http.Request{Method: r.Method, URL: to, Header: r.Header})
	return request, err
}

func (h *handler) lane(r *http.Request, request throttle.Request) string {
	lane := r.URL.Path
	if h.Pricer.By != nil {
		lane = request.Key
	}
	if h.SplitLanes {
		return request.Scope.Host + " " + request.Scope.Credential + " " + lane
	}
	return lane
}

// forward sends a request whose turn has come.
func (h *handler) forward(c *client, r *http.Request, to target, t *task) {
	freeWorker := sync.OnceFunc(func() { close(t.Value.done) })
	var streaming *time.Timer
	defer func() {
		if streaming != nil {
			streaming.Stop()
		}
		select {
		case <-t.Value.done:
			h.pool.Nudge() // the pool has not seen this grant end
		default:
			freeWorker()
		}
	}()
	proxy := h.relay(h.Transport, to)
	proxy.ModifyResponse = func(resp *http.Response) error {
		// A stream may stay open for days, and must not keep others from its path.
		if resp.StatusCode == http.StatusSwitchingProtocols || strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
			freeWorker()
		} else if resp.ContentLength < 0 {
			streaming = time.AfterFunc(streamAfter, freeWorker)
		}
		to.mount.keepInside(resp.Header, to.url, r.Host)
		return nil
	}
	if strings.EqualFold(r.Header.Get("Upgrade"), "h2c") {
		// Later requests would pass inside the upgraded connection, uncounted.
		r.Header.Del("Upgrade")
	}
	r.Header.Del("Expect") // reading the body has answered it
	// The task's request now has the ticket with which the pool kept its turn.
	call := &httplimit.Call{Request: t.Request, Started: t.Started}
	proxy.ServeHTTP(c, r.WithContext(httplimit.WithCall(r.Context(), call)))
}

// relay returns a proxy that sends one request to its target, as the client wrote it.
func (h *handler) relay(transport http.RoundTripper, to target) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Transport: transport, BufferPool: &h.buffers, ErrorLog: silent(), ErrorHandler: h.fail,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL, r.Out.Host = to.url, to.host
			if to.mount != nil && to.mount.shields {
				r.SetXForwarded()
				return
			}
			for _, name := range [...]string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, sent := r.In.Header[name]; sent {
					r.Out.Header[name] = values
				}
			}
		},
	}
}

// silent takes net/http's log, which would show what clients and servers sent.
func silent() *log.Logger { return log.New(io.Discard, "", 0) }

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }
