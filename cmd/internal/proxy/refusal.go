package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/httplimit"
	"github.com/thr/thr/throttle/pool"
)

// answer is the proxy's own response to a request that it did not forward.
func (h *handler) answer(w http.ResponseWriter, r *http.Request, status int, reason string) {
	http.Error(w, "thr: "+reason, status)
	if h.Console.Verbose {
		h.Console.Say(fmt.Sprintf("%s %s: %d, %s", r.Method, text.Brief(r.URL.Path), status, reason))
	}
}

// refuse answers a request that got no slot.
func (h *handler) refuse(w http.ResponseWriter, r *http.Request, request throttle.Request, answer turn) {
	d, status, reason := answer.refusal, http.StatusTooManyRequests, "no slot in time"
	switch {
	case d.Final:
		// Some SDKs retry every 429 unless this header forbids it.
		w.Header().Set("X-Should-Retry", "false")
		h.noteOnce(h.Describe(d))
		h.answer(w, r, status, h.Describe(d))
		return
	case answer.reason == pool.Stopped:
		status, reason = http.StatusServiceUnavailable, "shutting down, or the store cannot be reached"
	case answer.reason == pool.Overflowed:
		reason = "the queue is full"
	}
	if d.Wait == 0 && answer.reason != pool.Stopped {
		// Without an answer from the budget, the least wait is given.
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		d, _ = h.Pool.Limiter.Peek(ctx, request)
	}
	w.Header().Set("Retry-After", strconv.FormatInt(max(int64((d.Wait+time.Second-1)/time.Second), 1), 10))
	h.answer(w, r, status, reason)
}

// fail answers a request that got no response from the server.
func (h *handler) fail(w http.ResponseWriter, r *http.Request, err error) {
	var refused *throttle.RefusedError
	var broken *httplimit.BudgetError
	var untrusted *tls.CertificateVerificationError
	status := http.StatusBadGateway
	switch {
	case r.Context().Err() != nil:
		return
	case errors.As(err, &refused):
		h.refuse(w, r, throttle.Request{}, turn{reason: pool.Late, refusal: refused.Decision})
		return
	case errors.As(err, &broken):
		w.Header().Set("Retry-After", "1")
		status = http.StatusServiceUnavailable
	case errors.Is(err, httplimit.ErrTimeout):
		status = http.StatusGatewayTimeout
	}
	h.Console.Note(fmt.Sprintf("%s %s: %v", r.Method, text.Brief(r.URL.Host+r.URL.Path), err))
	reason := strings.ToLower(http.StatusText(status))
	if errors.As(err, &untrusted) {
		reason += ": the server's certificate is not trusted"
		h.noteOnce("hint: thr checks the server's certificate itself; give it the server's authority with --cacert FILE")
	}
	http.Error(w, "thr: "+reason, status)
}

func (h *handler) noteOnce(message string) {
	if _, told := h.told.LoadOrStore(message, true); !told {
		h.Console.Note(message)
	}
}
