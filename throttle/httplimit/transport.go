// Package httplimit keeps HTTP requests inside a limiter's budget, and feeds
// what servers say about their limits back into it.
package httplimit

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

// connectedWait is the longest a connection is kept waiting for its slot.
const connectedWait = time.Second

// A Transport is an http.RoundTripper that spends a slot on every attempt. It
// connects first and takes the slot just before writing the request, so a slow
// dial cannot bunch arrivals. It is safe for concurrent use.
type Transport struct {
	Limiter *throttle.Limiter
	// Base sends the requests. The default is http.DefaultTransport.
	Base *http.Transport
	// Retries is copied for each request. Failures are retried only if the
	// request is idempotent or was not carried out, unless RetryUnsafe is set.
	Retries     throttle.Retries
	RetryUnsafe bool
	// LimitedIf recognises a refusal in the first 64 KB of an unpacked body,
	// if the status is 200 or an error.
	LimitedIf *regexp.Regexp
	// Timeout, if set, limits each attempt, with its body.
	Timeout time.Duration
	// Stall, if set and Timeout is not, limits how long a server may be silent.
	// A request that is not safe to repeat gets ten times as long.
	Stall time.Duration

	// Settle, if set, is called with each response, or nil if there is none. What
	// it returns is written the unpacked body, and then ends the attempt's grant.
	Settle func(*http.Response) Settler
}

// A Settler reads a real cost out of a body, as that goes by.
type Settler interface {
	io.Writer
	// End ends the grant. whole means that the body was read to its end.
	End(ctx context.Context, g *throttle.Grant, whole bool) error
}

// A Call is one request's way through its attempts.
type Call struct {
	// Request gives the key, costs and deadline. Its Scope is set from the HTTP request.
	Request throttle.Request
	// Started, if set, is called when an attempt has taken its slot.
	Started func()
	// Denies, if set, picks the statuses that reject a credential. Ten in a row stop the host.
	Denies func(status int) bool
	// Packed keeps Try from unpacking a body, unless that is an error or a refusal.
	Packed bool
	// Attempts counts the slots taken.
	Attempts int
	Retries  throttle.Retries

	// passThrough means that the response goes to a client that reads it for itself.
	passThrough bool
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
	call.Request.Scope, call.Retries, call.passThrough = ScopeOf(req), t.Retries, true
	var result Result
	first := true
	err := pool.Repeat(ctx, func() pool.Next {
		result = t.tryWhenDue(req, call, first)
		first = false
		if resp := result.Response; result.Again && resp != nil {
			if 0 <= resp.ContentLength && resp.ContentLength <= peekSize {
				_, _ = io.Copy(io.Discard, resp.Body) // which keeps the connection
			}
			_ = resp.Body.Close()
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

func (t *Transport) tryWhenDue(req *http.Request, call *Call, first bool) Result {
	// With Started, the caller has already waited for the first slot.
	if !first || call.Started == nil {
		if _, err := t.Limiter.WaitDue(req.Context(), call.Request); err != nil {
			if first && req.Body != nil {
				_ = req.Body.Close()
			}
			return Result{Err: &BudgetError{err}}
		}
	}
	if !first && req.GetBody != nil {
		body, err := req.GetBody()
		if err != nil {
			return Result{Err: err}
		}
		req = req.Clone(req.Context())
		req.Body = body
	}
	return t.try(req, call)
}

// Try makes one attempt, for a caller that schedules its own. Call it when a
// slot is due. If the slot has gone to someone else, nothing is sent or
// counted, and the result says to try again. It says so too after a refusal that
// no wait cures, and the limiter's next decision is then Final.
//
// A body in gzip or deflate comes unpacked. The headers stay as the server sent them.
func (t *Transport) Try(req *http.Request, call *Call) Result {
	call.Request.Scope = ScopeOf(req)
	result := t.try(req, call)
	if resp := result.Response; resp != nil && (!call.Packed || result.Limited || resp.StatusCode >= http.StatusBadRequest) {
		resp.Body = unpacked(resp)
	}
	return result
}

func (t *Transport) try(req *http.Request, call *Call) Result {
	a := t.newAttempt(req, call)
	resp, err := a.send()
	var f throttle.Feedback
	if err == nil {
		f, err = a.receive(resp)
	}
	if err != nil {
		return a.failed(a.explain(err))
	}
	result := Result{Response: resp, Limited: f.Limited, Reason: f.Reason}
	// If the store has failed, the response is still whole. The next decision meets the failure.
	if a.grant.Answer(context.WithoutCancel(req.Context()), f) != nil || !a.repeatable || req.Context().Err() != nil {
		return result
	}
	switch {
	case f.Exhausted:
		result.Again = !call.passThrough
	case shouldRetry(resp.Header) == "false":
	case f.Limited || f.Overloaded:
		result.After, result.Again = call.Retries.AfterRefusal(a.grant)
	case a.safe && (f.Failed || resp.StatusCode == http.StatusRequestTimeout):
		result.After, result.Again = call.Retries.AfterFailure()
	}
	return result
}

// failed ends an attempt that got no response.
func (a *attempt) failed(err error) Result {
	a.end()
	_ = a.endUnanswered() // the next decision meets the store's failure
	result := Result{Err: err}
	var refused *throttle.RefusedError
	var broken *BudgetError
	switch {
	case !a.repeatable || a.request.Context().Err() != nil:
	case errors.As(err, &refused):
		result.Again = true
	case errors.As(err, &broken), permanent(err):
	case a.safe || a.grant == nil || notProcessed(err):
		result.After, result.Again = a.call.Retries.AfterFailure()
	}
	return result
}

// AfterFailure says whether to try again when a body could not be read to its end.
func (t *Transport) AfterFailure(req *http.Request, call *Call) (wait time.Duration, again bool) {
	if !t.SafeToRepeat(req) {
		return 0, false
	}
	return call.Retries.AfterFailure()
}

func (t *Transport) timeoutFor(req *http.Request) time.Duration {
	switch {
	case t.Timeout > 0:
		return t.Timeout
	case idempotent(req):
		return t.Stall
	}
	return 10 * t.Stall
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

// permanent reports whether a retry would only meet the same error.
func permanent(err error) bool {
	var certificate *tls.CertificateVerificationError
	var notTLS tls.RecordHeaderError
	var dns *net.DNSError
	return errors.As(err, &certificate) || errors.As(err, &notTLS) || errors.As(err, &dns) && dns.IsNotFound
}
