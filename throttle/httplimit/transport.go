// Package httplimit keeps HTTP requests inside a limiter's budget, and feeds
// what servers say about their limits back into it.
package httplimit

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

// A Transport is an http.RoundTripper that spends a slot on every attempt. It is safe for concurrent use.
type Transport struct {
	Limiter *throttle.Limiter
	// Base sends the requests. The default is http.DefaultTransport.
	Base *http.Transport
	// ConnectFirst takes each slot between connecting and writing, so that a slow dial cannot
	// bunch arrivals. It uses a clone of Base, which lacks the protocols registered there.
	ConnectFirst bool
	// PaceBodies makes windows in bytes pace the bodies that are sent and received.
	PaceBodies bool
	// Retries is copied for each request. Failures are retried only if the
	// request is idempotent or was not carried out, unless RetryUnsafe is set.
	Retries     throttle.Retries
	RetryUnsafe bool
	// LimitedIf recognises a refusal in the first 64 KB of an unpacked body,
	// if the status is 200 or an error.
	LimitedIf *regexp.Regexp
	// LimitedStatus, if set, picks statuses that are always refusals, and Accepts those that are never inferred to be, nor taken to reject a credential.
	LimitedStatus, Accepts func(status int) bool
	// Timeout, if set, limits each attempt, with its body.
	Timeout time.Duration
	// Stall, if set and Timeout is not, limits how long a server may be silent.
	// A request that is not safe to repeat gets ten times as long.
	Stall time.Duration

	// Settle, if set, is called before each attempt. What it returns, unless that is nil, is
	// written the unpacked body of the response, and then ends the attempt's grant if one was taken.
	Settle func(*http.Request) Settler

	mu    sync.Mutex
	clone *http.Transport
	hosts map[throttle.Scope]*evidence
}

// A Settler reads a real cost out of a body, as that goes by.
type Settler interface {
	io.Writer
	// End ends the grant. status is zero if no response came, and whole means that the body was read to its end.
	End(ctx context.Context, g *throttle.Grant, status int, whole bool) error
}

// A Call is one request's way through its attempts.
type Call struct {
	// Request gives the key, costs and deadline. Its Scope is set from the HTTP request.
	Request throttle.Request
	// Started, if set, is called when an attempt has taken its slot.
	Started func()
	// Packed keeps Try from unpacking a body, unless its status is an error.
	Packed bool
	// Attempts counts the slots taken.
	Attempts int
	Retries  throttle.Retries

	// passThrough means that the response goes to a client that reads it for itself.
	passThrough bool
	// failedWith is the sign of the latest failure that may have been a refusal. repeats counts those that were like the one before.
	failedWith string
	repeats    int
	// held is a failure that is kept back until more answers have shown whether it was one of many.
	held *Result
	// pieceSize is how many bytes of a body are paid for at a time, or zero.
	pieceSize int
}

// A Result is how one attempt ended.
type Result struct {
	// Response, if there is one, must have its body closed.
	Response *http.Response
	Err      error
	// Limited means the server refused the request for its rate.
	Limited bool
	// Reason is the server's own words for an error, if it gave any.
	Reason string
	pool.Next
}

// A BudgetError is a failure of the limiter, rather than of the request.
type BudgetError struct{ Err error }

func (e *BudgetError) Error() string { return e.Err.Error() }
func (e *BudgetError) Unwrap() error { return e.Err }

type callKey struct{}

// WithCall makes RoundTrip use call for a request made with the context.
func WithCall(ctx context.Context, call *Call) context.Context {
	return context.WithValue(ctx, callKey{}, call)
}

// RoundTrip waits for a slot, sends the request, and retries as set. If no
// slot comes before the deadline, its error is a *throttle.RefusedError.
// Without a Call, a keyed limiter's key is the host.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	call, _ := ctx.Value(callKey{}).(*Call)
	if call == nil {
		call = &Call{Request: throttle.Request{Key: HostOf(req.URL)}}
	}
	call.Retries, call.passThrough = t.Retries, true
	t.prepare(req, call)
	var result Result
	// With Started, the caller has already waited for the first slot.
	isDue := call.Started != nil
	err := pool.Repeat(ctx, func() pool.Next {
		if !isDue {
			if _, err := t.Limiter.WaitDue(ctx, call.Request); err != nil {
				closeBody(req)
				result = Result{Err: &BudgetError{err}}
				return result.Next
			}
		}
		result = t.try(req, call)
		isDue = call.held != nil // a held answer may need no slot
		if resp := result.Response; result.Again && resp != nil {
			_ = resp.Body.Close() // a short body has been read whole, which keeps the connection
		}
		if deadline := call.Request.Deadline; result.Limited && !deadline.IsZero() {
			result.After = min(result.After, time.Until(deadline))
		}
		return result.Next
	})
	if err != nil {
		return nil, err
	}
	return result.Response, result.Err
}

// Try makes one attempt, for a caller that schedules its own. Call it when a
// slot is due. If the slot has gone to someone else, nothing is sent or
// counted, and the result says to try again. It says so too after a refusal that
// no wait cures, and the limiter's next decision is then Final.
//
// Ten 401s in a row stop the host. A body in gzip or deflate comes unpacked. The headers stay as the server sent them.
func (t *Transport) Try(req *http.Request, call *Call) Result {
	t.prepare(req, call)
	return t.try(req, call)
}

func closeBody(req *http.Request) {
	if req.Body != nil {
		_ = req.Body.Close()
	}
}

// base returns what sends the requests, and whether it is sure to report each connection before it writes.
func (t *Transport) base() (base http.RoundTripper, reportsConnections bool) {
	base = http.DefaultTransport
	if t.Base != nil {
		base = t.Base
	}
	plain, ok := base.(*http.Transport)
	if !ok || !t.ConnectFirst {
		return base, false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.clone == nil {
		t.clone = plain.Clone()
	}
	return t.clone, true
}

// SafeToRepeat reports whether req may be sent again when it may have been carried out.
func (t *Transport) SafeToRepeat(req *http.Request) bool { return t.RetryUnsafe || idempotent(req) }

func idempotent(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return strings.TrimSpace(req.Header.Get("Idempotency-Key")) != ""
}
