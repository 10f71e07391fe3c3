package httplimit

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

// try makes one attempt, tells the budget how it ended, and says what follows.
func (t *Transport) try(req *http.Request, call *Call) Result {
	held, e := call.held, t.evidenceFor(call.Request.Scope)
	call.held = nil
	if held != nil && !e.worthResending(call.failedWith) {
		closeBody(req)
		return *held
	}
	a := t.newAttempt(req, call, e)
	resp, err := a.send()
	var f throttle.Feedback
	if err == nil {
		f, err = a.receive(resp)
	}
	if err != nil {
		return a.unanswered(a.explain(err))
	}
	bare := !f.Limited && !f.Overloaded && !has(t.Accepts, a.status) && shouldRetry(resp.Header) != "false"
	var found finding
	switch {
	case bare && (a.status == http.StatusForbidden || a.status == http.StatusServiceUnavailable):
		found = a.weigh(strconv.Itoa(a.status), &f)
	case !f.Limited && !f.Overloaded && !f.Failed && a.status != http.StatusUnauthorized:
		f.Proves = e.passed(call.failedWith)
		call.failedWith = ""
	}
	result := Result{Response: resp, Limited: f.Limited, Reason: f.Reason}
	// If the store has failed, the response is still whole. The next decision meets the failure.
	if a.answer(f) != nil || !a.repeatable || req.Context().Err() != nil {
		return result
	}
	switch {
	case f.Exhausted:
		result.Again = !call.passThrough
	case shouldRetry(resp.Header) == "false":
	case a.safe || f.Sign == "" && (f.Limited || f.Overloaded):
		result.Next = a.again(result, &f, found, f.Failed || a.status == http.StatusRequestTimeout)
	}
	return result
}

// unanswered ends an attempt that got no response.
func (a *attempt) unanswered(err error) Result {
	a.status = 0
	defer func() { _ = a.endGrant(false) }() // the next decision meets the store's failure
	defer a.stop()
	result := Result{Err: err}
	if _, fromLimiter := errors.AsType[*BudgetError](err); fromLimiter || permanent(err) || a.request.Context().Err() != nil {
		_, slotGone := errors.AsType[*throttle.RefusedError](err)
		result.Again = slotGone && a.repeatable && a.grant == nil && a.request.Context().Err() == nil
		return result
	}
	if !a.repeatable || !a.safe && a.grant != nil && !a.notProcessed(err) {
		return result
	}
	var f throttle.Feedback
	var found finding
	if !errors.Is(err, ErrTimeout) {
		found = a.weigh(signReset, &f)
		// A connection that was refused took no slot, and only a grant can tell the budget.
		if a.grant == nil && found.verdict != ownFault && found.verdict != unclear {
			a.settler = nil
			_ = a.takeSlot()
			defer func() { _ = a.grant.Refund(context.WithoutCancel(a.ctx)) }()
		}
		_ = a.answer(f)
	}
	result.Next = a.again(result, &f, found, true)
	return result
}

// weigh decides whether a failure that explains nothing is a refusal, and marks f so.
func (a *attempt) weigh(sign string, f *throttle.Feedback) finding {
	found := a.evidence.failed(a.call, time.Since(a.sentAt), sign, a.grant.RefusesWith())
	a.call.failedWith = sign
	// To the budget, a status that is known for the work's own fault is an ordinary answer.
	if !found.usual || sign == signReset {
		f.Sign = sign
	}
	switch found.verdict {
	case suspected:
		f.Overloaded = true
	case refusal:
		f.Limited, f.Failed = true, false
	case mistaken:
		f.Mistaken = true
	case unexplained:
		// A client that reads the answers for itself decides for itself when to stop.
		if !a.call.passThrough {
			f.Unexplained = true
			f.Reason = fmt.Sprintf("%s has failed every request for 2 minutes (%s); if that is a ban, run again later with a lower limit", a.call.Request.Scope.Host, sign)
		}
	}
	return found
}

func (a *attempt) answer(f throttle.Feedback) error {
	f.Retried = a.call.Retries.Refused()
	return a.grant.Answer(context.WithoutCancel(a.ctx), f)
}

// again says whether and when a request that may be sent again should be. transient
// means that it ended in a failure which often passes by itself.
func (a *attempt) again(result Result, f *throttle.Feedback, found finding, transient bool) (next pool.Next) {
	retries := &a.call.Retries
	switch {
	case found.verdict == suspected:
		next.Again, next.Far = retries.Limited > 0, found.far
	case found.verdict == unexplained:
	case f.Limited || f.Overloaded:
		next.After, next.Again = retries.AfterRefusal(a.grant)
	case transient || found.verdict == mistaken:
		next.After, next.Again = retries.AfterFailure()
	}
	if found.verdict != unclear {
		return next
	}
	// Holding a failure costs a batch nothing, but keeps a client waiting.
	if !next.Again && retries.Limited > 0 && (!found.usual || !a.call.passThrough) {
		next.After, next.Again = shortestAside, a.hold(result)
	}
	if !a.call.passThrough {
		next.After = max(next.After, found.wait)
	}
	return next
}

// hold keeps a failure for the call's next attempt, and reports whether it did.
// It does not if the body is long, or if no other request can be answered soon.
func (a *attempt) hold(result Result) bool {
	next := a.call.Request
	next.Ticket = nil
	d, err := a.Limiter.Peek(a.request.Context(), next)
	if err != nil || d.Wait > longestAside || d.Misses(next.Deadline) {
		return false
	}
	if result.Response != nil {
		b, ok := result.Response.Body.(*body)
		if !ok || !errors.Is(b.Err, io.EOF) {
			return false
		}
		result.Response = new(*result.Response)
		result.Response.Body = io.NopCloser(bytes.NewReader(b.Held))
	}
	a.call.held = &result
	return true
}

// notProcessed reports whether no connection was made, or HTTP/2 promises that
// the server ignored the request. net/http tells that only in the error's text.
func (a *attempt) notProcessed(err error) bool {
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" && !a.connected {
		return true
	}
	text := err.Error()
	return strings.Contains(text, "REFUSED_STREAM") || strings.Contains(text, "graceful shutdown GOAWAY")
}

// permanent reports whether a retry would only meet the same error.
func permanent(err error) bool {
	var certificate *tls.CertificateVerificationError
	var notTLS tls.RecordHeaderError
	var dns *net.DNSError
	return errors.As(err, &certificate) || errors.As(err, &notTLS) || errors.As(err, &dns) && dns.IsNotFound
}
