package httplimit

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/thr/thr/throttle"
)

// ErrTimeout marks an attempt that ran out of time.
var ErrTimeout = errors.New("timed out")

// errMayBeDone stops net/http from resending a request that is not safe to repeat.
var errMayBeDone = errors.New("the connection failed after the request was sent")

// An attempt is one request on the wire.
type attempt struct {
	transport *Transport
	call      *Call
	request   *http.Request
	// repeatable means that the body can be sent again, and safe that doing so does no harm.
	repeatable, safe bool
	ctx              context.Context
	cancel           context.CancelCauseFunc
	trace            httptrace.ClientTrace

	grant    *throttle.Grant
	http2    bool
	written  atomic.Bool
	timeout  time.Duration
	watchdog *time.Timer
}

func (t *Transport) newAttempt(req *http.Request, call *Call) *attempt {
	a := &attempt{
		transport: t, call: call, request: req, safe: t.SafeToRepeat(req),
		repeatable: req.Body == nil || req.Body == http.NoBody || req.GetBody != nil,
	}
	a.ctx, a.cancel = context.WithCancelCause(req.Context())
	a.trace.GotConn = a.takeSlot
	if !a.safe {
		a.trace.WroteHeaders = func() { a.written.Store(true) }
	}
	if a.timeout = t.timeoutFor(req); a.timeout > 0 {
		a.watchdog = time.AfterFunc(a.timeout, func() { a.cancel(fmt.Errorf("%w after %v", ErrTimeout, a.timeout)) })
	}
	return a
}

func (a *attempt) send() (*http.Response, error) {
	req := a.request.WithContext(httptrace.WithClientTrace(a.ctx, &a.trace))
	if !a.safe && req.URL.Scheme == "https" {
		// HTTP/2 then returns the stream's error, where it would resend the body.
		req.GetBody = nil
	}
	if a.transport.LimitedIf != nil || a.transport.Settle != nil {
		req.Header = unpackable(req.Header)
	}
	if a.transport.Base == nil {
		return http.DefaultTransport.RoundTrip(req)
	}
	return a.transport.Base.RoundTrip(req)
}

// takeSlot runs between connecting and writing, also when net/http resends a
// request by itself.
func (a *attempt) takeSlot(info httptrace.GotConnInfo) {
	a.stopWatchdog()
	// Over HTTP/1, net/http resends an unsafe request only if nothing was written, or it has one of these headers, even empty.
	_, keyed := a.request.Header["Idempotency-Key"]
	_, xKeyed := a.request.Header["X-Idempotency-Key"]
	mayBeDone := a.written.Load() && (a.http2 || keyed || xKeyed)
	secure, ok := info.Conn.(*tls.Conn)
	a.http2 = ok && secure.ConnectionState().NegotiatedProtocol == "h2"
	err := errMayBeDone
	if !mayBeDone {
		err = a.renewGrant()
	}
	if err != nil {
		// HTTP/1 would write the request before it noticed the cancellation.
		if a.cancel(err); !a.http2 {
			_ = info.Conn.Close()
		}
		return
	}
	a.call.Attempts++
	a.resetWatchdog()
	if a.call.Started != nil {
		a.call.Started()
	}
}

func (a *attempt) renewGrant() error {
	err := a.endUnanswered()
	req := a.call.Request
	// A body that can be read only once has to wait here, however long.
	if soon := time.Now().Add(connectedWait); a.repeatable && (req.Deadline.IsZero() || soon.Before(req.Deadline)) {
		req.Deadline = soon
	}
	var d throttle.Decision
	if req.Open = true; err == nil {
		d, err = a.transport.Limiter.WaitFor(a.ctx, req)
	}
	if a.grant = d.Grant; err != nil {
		return &BudgetError{err}
	}
	return nil
}

// endUnanswered ends the grant of a request that got no response.
func (a *attempt) endUnanswered() error {
	ctx := context.WithoutCancel(a.ctx)
	if a.grant != nil && a.transport.Settle != nil {
		if s := a.transport.Settle(nil); s != nil {
			return s.End(ctx, a.grant, false)
		}
	}
	return a.grant.End(ctx)
}

// notProcessed reports whether HTTP/2 promises that the server ignored the
// request. net/http tells that only in the error's text.
func notProcessed(err error) bool {
	text := err.Error()
	return strings.Contains(text, "REFUSED_STREAM") || strings.Contains(text, "graceful shutdown GOAWAY")
}

func (a *attempt) resetWatchdog() {
	if a.watchdog != nil {
		a.watchdog.Reset(a.timeout)
	}
}

func (a *attempt) stopWatchdog() {
	if a.watchdog != nil {
		a.watchdog.Stop()
	}
}

func (a *attempt) end() {
	a.stopWatchdog()
	a.cancel(nil)
}

// explain prefers the reason for a cancellation to its symptom.
func (a *attempt) explain(err error) error {
	if cause := context.Cause(a.ctx); cause != nil {
		return cause
	}
	return err
}
