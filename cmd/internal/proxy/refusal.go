package proxy

import (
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

// respond gives the proxy's own response to a request that it did not forward.
func (h *handler) respond(w http.ResponseWriter, r *http.Request, status int, reason string) {
	http.Error(w, "thr: "+reason, status)
	if h.Console.Verbose {
		h.Console.Say(fmt.Sprintf("%s %s: %d, %s", r.Method, text.Brief(r.URL.Path), status, reason))
	}
}

// refuse answers a request that got no slot.
func (h *handler) refuse(w http.ResponseWriter, r *http.Request, request throttle.Request, got turn) {
	d, reason := got.refusal, "no slot in time"
	if d.Wait == 0 && !d.Final && got.err == nil {
		// The request never reached the budget, which alone knows when to come back.
		request.Deadline = time.Now()
		d, got.err = h.Pool.Limiter.Peek(r.Context(), request)
	}
	status := http.StatusTooManyRequests
	switch {
	case r.Context().Err() != nil:
		return
	case errors.Is(got.err, throttle.ErrCost):
		h.respond(w, r, http.StatusBadRequest, got.err.Error())
		return
	case d.Final:
		// Some SDKs retry every 429 unless this header forbids it.
		w.Header().Set("X-Should-Retry", "false")
		h.noteOnce(h.Describe(d))
		h.respond(w, r, status, h.Describe(d))
		return
	case got.err != nil:
		h.noteOnce(got.err.Error())
		status, reason = http.StatusServiceUnavailable, "the budget's store does not answer"
	case got.reason == pool.Stopped:
		status, reason = http.StatusServiceUnavailable, "shutting down"
	case got.reason == pool.Overflowed:
		reason = "the queue is full"
	}
	w.Header().Set("Retry-After", strconv.FormatInt(max(int64((d.Wait+time.Second-1)/time.Second), 1), 10))
	h.respond(w, r, status, reason)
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
		h.refuse(w, r, throttle.Request{}, turn{err: broken.Err})
		return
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

// noteOnce keeps a message that every request would bring from filling the screen.
func (h *handler) noteOnce(message string) {
	if last := h.lastNote.Swap(&message); last == nil || *last != message {
		h.Console.Note(message)
	}
}
