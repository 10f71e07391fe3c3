// Package proxy forwards HTTP requests to one server, inside a budget.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/httplimit"
	"github.com/thr/thr/throttle/pool"
)

// queueGrace is how long past its deadline a request may wait for a worker.
const queueGrace = 100 * time.Millisecond

// Config describes a proxy.
type Config struct {
	Console   *console.Console
	To        *url.URL
	Pool      pool.Settings
	Pricer    *item.Pricer
	Transport *httplimit.Transport
}

type handler struct {
	Config
	pool    *pool.Pool[*visit]
	forward *httputil.ReverseProxy
	held    atomic.Int64
}

// A visit is one request's place in the pool. The work itself stays in the
// server's goroutine, which ReverseProxy needs in order to abort a response.
type visit struct {
	turn chan turn
	done chan struct{}
}

// A turn is the pool's answer: go, or the reason not to.
type turn struct {
	run     bool
	fate    pool.Fate
	refusal throttle.Decision
}

func newHandler(ctx context.Context, c Config) *handler {
	h := &handler{Config: c}
	settings := c.Pool
	settings.MaxWait = nil // it runs from arrival, so each request brings its own
	h.pool = pool.New(ctx, pool.Config[*visit]{
		Settings: settings, Start: pool.Due,
		Run: func(t *pool.Task[*visit]) pool.Next {
			t.Value.turn <- turn{run: true}
			<-t.Value.done
			return pool.Next{}
		},
		NotRun: func(t *pool.Task[*visit], fate pool.Fate, d throttle.Decision) {
			t.Value.turn <- turn{fate: fate, refusal: d}
		},
	})
	h.forward = &httputil.ReverseProxy{
		Transport: c.Transport, FlushInterval: -1, BufferPool: &buffers{}, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.RawQuery = r.In.URL.RawQuery
			if r.SetURL(c.To); c.Transport.LimitedIf != nil {
				r.Out.Header.Del("Accept-Encoding") // the pattern is for plain text
			}
		},
		ModifyResponse: h.keepRedirectsInside, ErrorHandler: h.fail,
	}
	return h
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	deadline := h.Pool.DeadlineFrom(time.Now())
	if r.Method == http.MethodConnect || slices.Contains(strings.Split(r.URL.Path, "/"), "..") {
		http.Error(w, "thr: this proxy forwards only to paths under its --to URL", http.StatusBadRequest)
		return
	}
	client := &client{ResponseWriter: w, control: http.NewResponseController(w)}
	w = client
	_ = client.control.EnableFullDuplex() // HTTP/2 always is
	body, release, err := h.holdBody(client, r)
	defer release()
	t := &pool.Task[*visit]{Value: &visit{make(chan turn, 1), make(chan struct{})}}
	if err == nil {
		err = h.price(t, r, body)
	}
	t.Request.Deadline = deadline
	request := t.Request
	if err == nil {
		err = h.pool.Submit(t)
	}
	answer := turn{fate: pool.Stopped}
	if err == nil {
		answer = h.await(r.Context(), t, deadline)
	} else if !errors.Is(err, pool.ErrStopped) {
		http.Error(w, "thr: "+err.Error(), http.StatusBadRequest)
		return
	}
	if !answer.run {
		h.refuse(w, r, request, answer)
		return
	}
	defer close(t.Value.done)
	defer client.allowWrite() // for what the server writes last
	call := &httplimit.Call{Request: t.Request, Started: t.Started}
	h.forward.ServeHTTP(w, r.WithContext(httplimit.WithCall(r.Context(), call)))
}

// price gives size and json selectors the body, and the others the URL.
func (h *handler) price(t *pool.Task[*visit], r *http.Request, body []byte) (err error) {
	address := h.To.Scheme + "://" + h.To.Host + r.URL.RequestURI()
	ofBody := func(c item.Cost) bool { return c.Selector != nil && c.Selector.OfBody() }
	keyText, costText := address, address
	if by := h.Pricer.By; by != nil && by.OfBody() {
		keyText = string(body)
	}
	if slices.ContainsFunc(h.Pricer.Costs, ofBody) {
		costText = string(body)
	}
	if (keyText != address || costText != address) && body == nil && r.ContentLength != 0 {
		return fmt.Errorf("a body that gives a key or a cost needs a Content-Length of at most %d", maxHeldBody)
	}
	t.Request = throttle.Request{Key: h.Pricer.KeyOf(keyText), Scope: throttle.Scope{Host: httplimit.HostOf(h.To)}}
	if t.Lane = r.URL.Path; h.Pricer.By != nil {
		t.Lane = t.Request.Key
	}
	t.Request.Costs, err = h.Pricer.AppendCosts(nil, costText)
	return err
}

func (h *handler) await(ctx context.Context, t *pool.Task[*visit], deadline time.Time) turn {
	var timeUp <-chan time.Time
	if !deadline.IsZero() {
		timeUp = time.After(time.Until(deadline) + queueGrace)
	}
	select {
	case answer := <-t.Value.turn:
		return answer
	case <-timeUp:
	case <-ctx.Done():
	}
	if h.pool.Withdraw(t) {
		return turn{fate: pool.Late}
	}
	return <-t.Value.turn
}

func (h *handler) refuse(w http.ResponseWriter, r *http.Request, request throttle.Request, answer turn) {
	d, status, reason := answer.refusal, http.StatusTooManyRequests, "no slot in time"
	switch answer.fate {
	case pool.Stopped:
		status, reason = http.StatusServiceUnavailable, "shutting down"
	case pool.Overflowed:
		reason = "the queue is full"
	}
	if d.Wait == 0 && r.Context().Err() == nil {
		// Without an answer from the budget, the least wait is given.
		d, _ = h.Pool.Limiter.Peek(r.Context(), request)
	}
	w.Header().Set("Retry-After", strconv.FormatInt(max(int64((d.Wait+time.Second-1)/time.Second), 1), 10))
	http.Error(w, "thr: "+reason, status)
	if h.Console.Verbose {
		h.Console.Say(fmt.Sprintf("%s %s: %d, %s", r.Method, text.Brief(r.URL.Path), status, reason))
	}
}

func (h *handler) fail(w http.ResponseWriter, r *http.Request, err error) {
	var refused *throttle.RefusedError
	var broken *httplimit.BudgetError
	status := http.StatusBadGateway
	switch {
	case r.Context().Err() != nil:
		return
	case errors.As(err, &refused):
		h.refuse(w, r, throttle.Request{}, turn{fate: pool.Late, refusal: refused.Decision})
		return
	case errors.As(err, &broken):
		status = http.StatusServiceUnavailable
	case errors.Is(err, httplimit.ErrTimeout):
		status = http.StatusGatewayTimeout
	}
	h.Console.Note(fmt.Sprintf("%s %s: %v", r.Method, text.Brief(r.URL.Path), err))
	http.Error(w, "thr: "+strings.ToLower(http.StatusText(status)), status)
}

// keepRedirectsInside points a redirect within the server back at the proxy, so
// that the client's next request is counted too.
func (h *handler) keepRedirectsInside(resp *http.Response) error {
	if to, err := resp.Location(); err == nil && to.Scheme == h.To.Scheme && httplimit.HostOf(to) == httplimit.HostOf(h.To) {
		rest, inside := strings.CutPrefix(to.RequestURI(), strings.TrimSuffix(h.To.EscapedPath(), "/"))
		if inside && strings.HasPrefix(rest, "/") && !strings.HasPrefix(rest, "//") {
			resp.Header.Set("Location", rest)
		}
	}
	return nil
}

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, 16<<10)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put(&buffer) }
