// Package proxy forwards HTTP requests inside a budget. Serve stands in for
// one server at a URL of its own; a Wrapper is the HTTP proxy of one command.
package proxy

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/llm"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/httplimit"
	"github.com/thr/thr/throttle/pool"
)

const (
	// A response of unknown length that is still going after streamAfter is a stream.
	streamAfter = 5 * time.Second
	// sdkTimeout is how long the SDKs of language models wait for an answer.
	sdkTimeout = 10 * time.Minute
)

// Config describes a proxy.
type Config struct {
	Console *console.Console
	// To lists the servers. Serve takes one.
	To        []*url.URL
	Pool      pool.Settings
	Pricer    *item.Pricer
	Meter     *llm.Meter
	Transport *httplimit.Transport
	// SplitLanes gives each server and credential its own workers within a path
	// or key, so that one whose quota is spent holds up no other.
	SplitLanes bool
	// Describe puts a refusal into words, which may come with a hint.
	Describe func(throttle.Decision) error
}

// A handler takes requests through the budget.
type handler struct {
	Config
	// stall, if set, is how long a client may be silent within a body.
	stall time.Duration
	pool  *pool.Pool[visit]
	// room counts the bytes of request bodies that are held.
	room *semaphore.Weighted
	// priceChecks paces the trips to the store that look for new prices.
	priceChecks *rate.Limiter
	lastNote    atomic.Value
	seen        sightings
	// running is read-locked by each request, so that its grant ends before thr does.
	running sync.RWMutex
}

func newHandler(ctx context.Context, c Config, stall time.Duration) *handler {
	return &handler{Config: c, stall: stall, pool: newPool(ctx, c.Pool), room: semaphore.NewWeighted(maxBodies), priceChecks: rate.NewLimiter(1, 1)}
}

// newServer returns a server whose requests end with ctx, and which wait waits for.
func (h *handler) newServer(ctx context.Context, handle http.HandlerFunc) *http.Server {
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			h.running.RLock()
			defer h.running.RUnlock()
			handle(w, r)
		}),
		BaseContext: func(net.Listener) context.Context { return ctx }, ErrorLog: discardLog, ReadHeaderTimeout: clientTimeout,
	}
}

// wait returns when the last request has ended. No later one gets a slot.
func (h *handler) wait() error {
	h.running.Lock()
	defer h.running.Unlock()
	return h.pool.Wait()
}

// limit forwards the request to its URL once it has a slot. m, if set, is how the client sees the server's URLs.
func (h *handler) limit(w http.ResponseWriter, r *http.Request, m *mount) {
	h.seen.requested.Store(true)
	c := newClient(w, h.stall)
	deadline := h.Pool.DeadlineFrom(time.Now())
	metered := h.isMetered(r)
	if metered && deadline.IsZero() {
		deadline = time.Now().Add(sdkTimeout)
	}
	inTime := r.Context()
	if !deadline.IsZero() {
		var cancel context.CancelFunc
		inTime, cancel = context.WithDeadline(inTime, deadline.Add(queueGrace))
		defer cancel()
	}
	body, used, err := h.hold(inTime, c, r, metered || h.Pricer.NeedsBody())
	defer h.room.Release(used)
	defer c.finish()
	t := &task{}
	if err == nil {
		err = h.price(t, r, body)
	}
	t.Request.Deadline = deadline
	if errors.Is(err, errNoRoom) {
		h.refuse(c, r, &refusal{})
	} else if err != nil {
		h.deny(c, r, http.StatusBadRequest, err)
	} else if no := h.await(inTime, t); no != nil {
		h.refuse(c, r, no)
	} else {
		h.forward(c, r, m, t)
	}
}

// isMetered reports whether the meter prices the request by its body.
func (h *handler) isMetered(r *http.Request) bool {
	if r.Method != http.MethodPost || !llm.Knows(r.URL.Path) {
		return false
	}
	// A proxy that has been idle has not heard of a new limit or new prices.
	if h.priceChecks.Allow() {
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		_, _ = h.Pool.Limiter.Remaining(ctx, h.Pricer.Key) // the decision meets any failure of the store
	}
	return h.Meter.Active()
}

// price gives a task its key, costs and lane. The selectors size and json get the body, header the headers, and the others the URL.
func (h *handler) price(t *task, r *http.Request, body string) (err error) {
	it := item.OfRequest(r.URL, body)
	it.Header = r.Header
	if t.Request, err = h.Pricer.Price(&it); err != nil {
		return err
	}
	scope := httplimit.ScopeOf(r)
	t.Request.Scope, t.Lane = scope, r.URL.Path
	if h.Pricer.By != nil {
		t.Lane = t.Request.Key
	}
	if h.SplitLanes {
		t.Lane = scope.Host + " " + scope.Credential + " " + t.Lane
	}
	method := r.Method
	if strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		method = llm.Websocket
	}
	t.Request.Costs, err = h.Meter.Costs(method, r.URL, body, t.Request.Costs)
	return err
}

// forward sends a request whose turn has come.
func (h *handler) forward(c *client, r *http.Request, m *mount, t *task) {
	freeWorker := sync.OnceFunc(func() { close(t.Value.done) })
	defer h.pool.Nudge() // if the worker was freed early, the pool has not seen the grant end
	defer freeWorker()
	proxy := h.relay(h.Transport, m)
	proxy.ModifyResponse = func(resp *http.Response) error {
		// A stream may stay open for days, and must not keep others from its path.
		if resp.StatusCode == http.StatusSwitchingProtocols || strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
			freeWorker()
		} else if resp.ContentLength < 0 {
			time.AfterFunc(streamAfter, freeWorker)
		}
		m.keepInside(resp.Header, r.URL, r.Host)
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

// relay returns a proxy that sends one request as the client wrote it.
func (h *handler) relay(transport http.RoundTripper, m *mount) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Transport: transport, ErrorLog: discardLog, ErrorHandler: h.fail,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL = r.In.URL
			if m != nil {
				r.Out.Host = "" // the client named the proxy
			}
			if m != nil && m.listensBeyondLoopback {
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

// discardLog takes net/http's log, which would show what clients and servers sent.
var discardLog = log.New(io.Discard, "", 0)
