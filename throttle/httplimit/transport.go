// Package httplimit keeps HTTP requests inside a limiter's budget, and feeds
// what servers say about their limits back into it.
package httplimit

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/thr/thr/throttle"
)

const (
	// connectedWait is the longest a connection is kept waiting for its slot.
	connectedWait = time.Second
	// peekSize is how much of a body LimitedIf sees.
	peekSize = 64 << 10
)

// A Transport is an http.RoundTripper that spends a slot on every attempt. It
// connects first and takes the slot just before writing the request, so a slow
// dial cannot bunch arrivals. It is safe for concurrent use.
type Transport struct {
	Limiter *throttle.Limiter
	// Base sends the requests. The default is http.DefaultTransport.
	Base *http.Transport
	// Retries is copied for each request. Failures are retried only if the
	// request is idempotent or was never sent, unless RetryUnsafe is set.
	Retries     throttle.Retries
	RetryUnsafe bool
	// LimitedIf recognises a refusal in the first 64 KB of a body.
	LimitedIf *regexp.Regexp
	// Timeout, if set, limits each attempt, with its body.
	Timeout time.Duration
	// Stall, if set and Timeout is not, limits how long a server may be silent.
	// A request that is not safe to repeat gets ten times as long.
	Stall time.Duration

	// Settle, if set, is called with each response, or nil if there is none. What
	// it returns is written the unpacked body, and then ends the attempt's grant.
	Settle func(*http.Response) Settler

	hosts hosts
}

// A Settler reads a real cost out of a body, as that goes by.
type Settler interface {
	io.Writer
	// End ends the grant. whole means that the body was read to its end.
	End(ctx context.Context, g *throttle.Grant, whole bool) error
}

// A Call is one request's way through its attempts.
type Call struct {
	// Request gives the key, costs and deadline. Its Host is set from the URL.
	Request throttle.Request
	// Started, if set, is called when an attempt has taken its slot.
	Started func()
	// Attempts counts the slots taken.
	Attempts int
	Retries  throttle.Retries
}

// A Result is how one attempt ended.
type Result struct {
	// Response, if there is one, must have its body closed.
	Response *http.Response
	Err      error
	// Limited means the server refused the request for its rate.
	Limited bool
	// Again asks for another attempt, After so long.
	Again bool
	After time.Duration
}

// A BudgetError is a failure of the limiter, rather than of the request.
type BudgetError struct{ Err error }

func (e *BudgetError) Error() string { return e.Err.Error() }
func (e *BudgetError) Unwrap() error { return e.Err }

// HostOf returns the name under which a server's feedback is kept.
func HostOf(u *url.URL) string {
	host := strings.ToLower(u.Host)
	if u.Scheme == "https" {
		return strings.TrimSuffix(host, ":443")
	}
	return strings.TrimSuffix(host, ":80")
}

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
	call.Request.Scope.Host, call.Retries = HostOf(req.URL), t.Retries
	for first := true; ; first = false {
		// With Started, the caller has already waited for the first slot.
		if !first || call.Started == nil {
			if _, err := t.Limiter.WaitDue(ctx, call.Request); err != nil {
				closeBody(req)
				return nil, &BudgetError{err}
			}
		}
		result := t.Try(req, call)
		if !result.Again {
			return result.Response, result.Err
		}
		if result.Response != nil {
			Discard(result.Response)
		}
		select {
		case <-time.After(result.After):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if req.GetBody != nil {
			req = req.Clone(ctx)
			if req.Body, result.Err = req.GetBody(); result.Err != nil {
				return nil, result.Err
			}
		}
	}
}

func closeBody(req *http.Request) {
	if req.Body != nil {
		_ = req.Body.Close()
	}
}

// Discard closes a response, reading a short body first to keep its connection.
func Discard(resp *http.Response) {
	if 0 <= resp.ContentLength && resp.ContentLength <= peekSize {
		_, _ = io.Copy(io.Discard, resp.Body)
	}
	_ = resp.Body.Close()
}

// Try makes one attempt, for a caller that schedules its own. Call it when a
// slot is due. If the slot has gone to someone else, nothing is sent or
// counted, and the result says to try again.
func (t *Transport) Try(req *http.Request, call *Call) Result {
	a := &attempt{transport: t, call: call, repeatable: req.Body == nil || req.Body == http.NoBody || req.GetBody != nil}
	a.ctx, a.cancel = context.WithCancelCause(req.Context())
	a.trace.GotConn = a.takeSlot
	a.watch(t.patience(req))
	call.Request.Scope.Host = HostOf(req.URL)

	var base http.RoundTripper = t.Base
	if t.Base == nil {
		base = http.DefaultTransport
	}
	resp, err := base.RoundTrip(req.WithContext(httptrace.WithClientTrace(a.ctx, &a.trace)))
	var feedback throttle.Feedback
	if err == nil {
		feedback = ReadHeaders(resp.StatusCode, resp.Header, time.Now())
		err = a.adopt(resp, &feedback)
	}
	if err != nil {
		resp, err = nil, a.explain(err)
		a.end()
	}
	if observeErr := a.answer(req.Context(), feedback, err == nil); observeErr != nil && err == nil {
		// The response is whole. The next decision meets the store's failure.
		return Result{Response: resp, Limited: feedback.Limited}
	}

	result := Result{Response: resp, Err: err, Limited: feedback.Limited}
	var refused *throttle.RefusedError
	var broken *BudgetError
	switch {
	case !a.repeatable || req.Context().Err() != nil:
	case errors.As(err, &refused):
		result.Again = true
	case errors.As(err, &broken):
	case feedback.Limited:
		result.Again = call.Retries.AfterRefusal(nil)
	case err != nil && !permanent(err), err == nil && worthRetrying(resp.StatusCode):
		result.After, result.Again = t.afterFailure(req, call, a.sent)
	}
	return result
}

// AfterFailure says whether to try again when a body could not be read to its end.
func (t *Transport) AfterFailure(req *http.Request, call *Call) (wait time.Duration, again bool) {
	return t.afterFailure(req, call, true)
}

func (t *Transport) afterFailure(req *http.Request, call *Call, sent bool) (time.Duration, bool) {
	if sent && !t.RetryUnsafe && !idempotent(req) {
		return 0, false
	}
	return call.Retries.AfterFailure()
}

func (t *Transport) patience(req *http.Request) time.Duration {
	switch {
	case t.Timeout > 0:
		return t.Timeout
	case idempotent(req):
		return t.Stall
	}
	return 10 * t.Stall
}

func idempotent(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return req.Header.Get("Idempotency-Key") != ""
}

func worthRetrying(status int) bool { return status >= 500 || status == http.StatusRequestTimeout }

// permanent reports whether a retry would only meet the same error.
func permanent(err error) bool {
	var certificate *tls.CertificateVerificationError
	var notTLS tls.RecordHeaderError
	var dns *net.DNSError
	return errors.As(err, &certificate) || errors.As(err, &notTLS) || errors.As(err, &dns) && dns.IsNotFound
}

// adopt ties the body to the attempt, and looks for a refusal in it.
func (a *attempt) adopt(resp *http.Response, f *throttle.Feedback) error {
	if resp.StatusCode == http.StatusSwitchingProtocols {
		a.unwatch() // the connection now belongs to the caller
		return nil
	}
	a.body, a.reader = resp.Body, resp.Body
	resp.Body = a
	pattern := a.transport.LimitedIf
	if pattern == nil || f.Limited || strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
		return nil
	}
	start, err := io.ReadAll(io.LimitReader(a, peekSize))
	if err != nil {
		_ = a.body.Close()
		return err
	}
	a.reader, f.Limited = io.MultiReader(bytes.NewReader(start), a.body), pattern.Match(start)
	if f.Limited && f.Wait == 0 {
		f.Wait = retryAfter(resp.Header, time.Now())
	}
	return nil
}
