package httplimit

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http/httptrace"
	"time"

	"github.com/thr/thr/throttle"
)

// ErrTimeout marks an attempt that ran out of time.
var ErrTimeout = errors.New("timed out")

// An attempt is one request on the wire. It also serves as the response's body.
type attempt struct {
	transport  *Transport
	call       *Call
	repeatable bool
	ctx        context.Context
	cancel     context.CancelCauseFunc
	trace      httptrace.ClientTrace

	sent     bool
	granted  time.Time // zero once the grant has been answered
	patience time.Duration
	watchdog *time.Timer

	body   io.ReadCloser
	reader io.Reader
}

// takeSlot runs between connecting and writing, also when net/http resends a
// request by itself.
func (a *attempt) takeSlot(info httptrace.GotConnInfo) {
	a.unwatch()
	err := a.answer(a.ctx, throttle.Feedback{}, false)
	req := a.call.Request
	// A body that can be read only once has to wait here, however long.
	if soon := time.Now().Add(connectedWait); a.repeatable && (req.Deadline.IsZero() || soon.Before(req.Deadline)) {
		req.Deadline = soon
	}
	var d throttle.Decision
	if err == nil {
		d, err = a.transport.Limiter.WaitFor(a.ctx, req)
	}
	if err != nil {
		a.cancel(&BudgetError{err})
		// HTTP/1 would write the request before it noticed the cancellation.
		if secure, ok := info.Conn.(*tls.Conn); !ok || secure.ConnectionState().NegotiatedProtocol != "h2" {
			_ = info.Conn.Close()
		}
		return
	}
	a.sent, a.granted = true, d.At
	a.call.Attempts++
	a.transport.hosts.sent(req.Scope.Host)
	a.rewatch()
	if a.call.Started != nil {
		a.call.Started()
	}
}

// answer reports the end of a request that took a slot.
func (a *attempt) answer(ctx context.Context, f throttle.Feedback, responded bool) error {
	if a.granted.IsZero() {
		return nil
	}
	answer := throttle.Answer{Feedback: f, Host: a.call.Request.Scope.Host, Granted: a.granted}
	a.granted = time.Time{}
	return a.transport.hosts.answered(answer, responded, func(answer throttle.Answer) error {
		return a.transport.Limiter.Budget().Observe(context.WithoutCancel(ctx), answer)
	})
}

func (a *attempt) watch(patience time.Duration) {
	if a.patience = patience; patience > 0 {
		a.watchdog = time.AfterFunc(patience, func() { a.cancel(fmt.Errorf("%w after %v", ErrTimeout, patience)) })
	}
}

func (a *attempt) rewatch() {
	if a.watchdog != nil {
		a.watchdog.Reset(a.patience)
	}
}

func (a *attempt) unwatch() {
	if a.watchdog != nil {
		a.watchdog.Stop()
	}
}

func (a *attempt) end() {
	a.unwatch()
	a.cancel(nil)
}

// explain prefers the reason for a cancellation to its symptom.
func (a *attempt) explain(err error) error {
	if cause := context.Cause(a.ctx); cause != nil {
		return cause
	}
	return err
}

func (a *attempt) Read(p []byte) (int, error) {
	n, err := a.reader.Read(p)
	switch {
	case err == nil && a.transport.Timeout == 0:
		a.rewatch()
	case err != nil && !errors.Is(err, io.EOF):
		err = a.explain(err)
	}
	return n, err
}

func (a *attempt) Close() error {
	defer a.end()
	return a.body.Close()
}
