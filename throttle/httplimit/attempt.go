package httplimit

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/thr/thr/throttle"
)

const (
	// connectedWait is the longest a connection is kept waiting for its slot.
	connectedWait = time.Second
	// never is the timeout of an attempt that has none.
	never = 100 * 365 * 24 * time.Hour
)

// ErrTimeout marks an attempt that ran out of time.
var ErrTimeout = errors.New("timed out")

// errMayBeDone stops net/http from resending a request that is not safe to repeat.
var errMayBeDone = errors.New("the connection failed after the request was sent")

// An attempt is one request on the wire.
type attempt struct {
	*Transport
	evidence *evidence
	call     *Call
	request  *http.Request
	// repeatable means that the body can be sent again, and safe that doing so does no harm.
	repeatable, safe bool
	ctx              context.Context
	cancel           context.CancelCauseFunc

	grant   *throttle.Grant
	settler Settler
	// connected means that the grant has been used on a connection.
	connected, http2 bool
	written          atomic.Bool
	// status is the response's, or zero if none has come.
	status   int
	sentAt   time.Time
	timeout  time.Duration
	watchdog *time.Timer
}

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

func (t *Transport) newAttempt(req *http.Request, call *Call, e *evidence) *attempt {
	stall := t.Stall
	if !idempotent(req) {
		stall *= 10
	}
	timeout := cmp.Or(t.Timeout, stall, never)
	a := &attempt{
		Transport: t, evidence: e, call: call, request: req, sentAt: time.Now(), timeout: timeout,
		safe: t.SafeToRepeat(req), repeatable: !hasBody(req) || req.GetBody != nil,
	}
	a.ctx, a.cancel = context.WithCancelCause(req.Context())
	a.watchdog = time.AfterFunc(timeout, func() { a.cancel(fmt.Errorf("%w after %v", ErrTimeout, timeout)) })
	a.newSettler()
	return a
}

func (a *attempt) newSettler() {
	if a.Settle != nil {
		a.settler = a.Settle(a.request)
	}
}

func (a *attempt) send() (resp *http.Response, err error) {
	trace := &httptrace.ClientTrace{GotConn: a.gotConn}
	if !a.safe {
		trace.WroteHeaders = func() { a.written.Store(true) }
	}
	req := a.request.WithContext(httptrace.WithClientTrace(a.ctx, trace))
	switch {
	case !hasBody(req):
	case req.GetBody == nil:
		req.Body = a.paced(req.Body)
	default:
		closeBody(req) // an earlier attempt may have read it
		req.GetBody = func() (io.ReadCloser, error) {
			body, err := a.request.GetBody()
			return a.paced(body), err
		}
		if req.Body, err = req.GetBody(); err != nil {
			a.repeatable = false
			return nil, err
		}
	}
	if !a.safe && req.URL.Scheme == "https" {
		// HTTP/2 then returns the stream's error, where it would resend the body.
		req.GetBody = nil
	}
	if a.LimitedIf != nil || a.settler != nil {
		req.Header = unpackable(req.Header)
	}
	base, reportsConnections := a.base()
	if !reportsConnections {
		if err := a.takeSlot(); err != nil {
			closeBody(req)
			return nil, err
		}
	}
	return base.RoundTrip(req)
}

// gotConn runs between connecting and writing, also when net/http resends a request by itself.
func (a *attempt) gotConn(info httptrace.GotConnInfo) {
	// Over HTTP/1, net/http resends an unsafe request only if nothing was written, or it has one of these headers, even empty.
	_, keyed := a.request.Header["Idempotency-Key"]
	_, xKeyed := a.request.Header["X-Idempotency-Key"]
	var err error
	switch {
	case a.written.Load() && (a.http2 || keyed || xKeyed):
		err = errMayBeDone
	case a.connected || a.grant == nil:
		err = a.takeSlot()
	}
	secure, ok := info.Conn.(*tls.Conn)
	a.connected, a.http2 = true, ok && secure.ConnectionState().NegotiatedProtocol == "h2"
	if err == nil {
		return
	}
	a.cancel(err)
	if !a.http2 {
		_ = info.Conn.Close() // HTTP/1 would write the request before it noticed the cancellation
	}
}

// takeSlot ends any earlier grant, and takes a new one.
func (a *attempt) takeSlot() error {
	a.watchdog.Stop()
	if a.grant != nil {
		_ = a.endGrant(false) // the decision below meets the store's failure
		a.newSettler()
	}
	req := a.call.Request
	req.Open = true
	hurried := req
	// A body that can be read only once has to wait here, however long.
	if soon := time.Now().Add(connectedWait); a.repeatable && (req.Deadline.IsZero() || soon.Before(req.Deadline)) {
		hurried.Deadline = soon
	}
	d, err := a.Limiter.WaitFor(a.ctx, hurried)
	if errors.Is(err, throttle.ErrUnavailable) && !hurried.Deadline.Equal(req.Deadline) {
		// The store is waited for until the caller's own deadline.
		d, err = a.Limiter.Take(a.ctx, req)
		if err == nil && !d.Allowed {
			err = &throttle.RefusedError{Decision: d}
		}
	}
	a.grant = d.Grant
	if err != nil {
		return &BudgetError{err}
	}
	a.call.Attempts++
	a.sentAt = time.Now()
	a.watchdog.Reset(a.timeout)
	if a.call.Started != nil {
		a.call.Started()
	}
	return nil
}

// endGrant ends the grant, if there is one. whole means that the response was read to its end.
func (a *attempt) endGrant(whole bool) error {
	ctx := context.WithoutCancel(a.ctx)
	if a.grant != nil && a.settler != nil {
		return a.settler.End(ctx, a.grant, a.status, whole)
	}
	return a.grant.End(ctx)
}

// heard puts off the watchdog, if it only limits silence.
func (a *attempt) heard() {
	if a.Timeout == 0 {
		a.watchdog.Reset(a.timeout)
	}
}

func (a *attempt) stop() {
	a.watchdog.Stop()
	a.cancel(nil)
}

// explain prefers the reason for a cancellation to its symptom.
func (a *attempt) explain(err error) error { return cmp.Or(context.Cause(a.ctx), err) }
