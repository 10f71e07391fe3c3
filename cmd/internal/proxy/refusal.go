package proxy

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"

	"github.com/thr/thr/cmd/internal/llm"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/httplimit"
	"github.com/thr/thr/throttle/pool"
)

// respond gives the proxy's own response to a request that it did not forward.
// A call to a language model gets it in the form that the provider's SDK shows.
func (h *handler) respond(w http.ResponseWriter, r *http.Request, status int, reason string) {
	h.Console.Detail(fmt.Sprintf("%s %s: %d, %s", r.Method, text.Brief(r.URL.Path), status, reason))
	body := llm.ErrorBody(r.URL.Path, "thr: "+reason)
	if body == "" {
		http.Error(w, "thr: "+reason, status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body) // the client may have left
}

// deny answers a request that no retry would help, and tells the user why.
func (h *handler) deny(w http.ResponseWriter, r *http.Request, status int, why error) {
	if r.Context().Err() == nil {
		h.noteOnce(why)
	}
	// Some SDKs retry every 429 unless this header forbids it.
	w.Header().Set("X-Should-Retry", "false")
	h.respond(w, r, status, why.Error())
}

// refuse answers a request that got no slot.
func (h *handler) refuse(w http.ResponseWriter, r *http.Request, no *refusal) {
	status, reason := http.StatusTooManyRequests, "no slot in time"
	switch {
	case r.Context().Err() != nil:
		return
	case errors.Is(no.err, throttle.ErrCost):
		h.deny(w, r, http.StatusBadRequest, h.Meter.Explain(no.err))
		return
	case (no.Final || no.Wait > sdkTimeout) && h.Meter.Active() && llm.Knows(r.URL.Path):
		why := h.Describe(no.Decision)
		if no.Cause == throttle.Spent {
			why = fmt.Errorf("%w; too little is left for the most that this call may cost", why)
		}
		// Gemini's SDK and many agents retry a 429 whatever its headers say.
		h.deny(w, r, http.StatusPaymentRequired, why)
		return
	case no.Final:
		h.deny(w, r, status, h.Describe(no.Decision))
		return
	case no.reason == pool.Stopped || errors.Is(no.err, pool.ErrStopped):
		status, reason = http.StatusServiceUnavailable, "shutting down"
	case no.err != nil:
		h.noteOnce(no.err)
		status, reason = http.StatusServiceUnavailable, "the budget's store does not answer"
	case no.reason == pool.Overflowed:
		reason = "the queue is full"
	}
	w.Header().Set("Retry-After", fmt.Sprintf("%.0f", max(math.Ceil(no.Wait.Seconds()), 1)))
	h.respond(w, r, status, reason)
}

// fail answers a request that got no response from the server.
func (h *handler) fail(w http.ResponseWriter, r *http.Request, err error) {
	var refused *throttle.RefusedError
	var broken *httplimit.BudgetError
	var untrusted *tls.CertificateVerificationError
	status, reason := http.StatusBadGateway, "bad gateway"
	switch {
	case r.Context().Err() != nil:
		return
	case errors.As(err, &refused):
		h.refuse(w, r, &refusal{Decision: refused.Decision})
		return
	case errors.As(err, &broken):
		h.refuse(w, r, &refusal{err: broken.Err})
		return
	case errors.Is(err, httplimit.ErrTimeout):
		status, reason = http.StatusGatewayTimeout, "gateway timeout"
	case errors.As(err, &untrusted):
		reason += ": the server's certificate is not trusted"
		err = text.WithHint(err, "thr checks the server's certificate itself; give it the server's authority with --cacert FILE")
	}
	h.noteOnce(fmt.Errorf("%s %s: %w", r.Method, text.Brief(r.URL.Host+r.URL.Path), err))
	h.respond(w, r, status, reason)
}

// noteOnce keeps an error that every request would bring from filling the screen.
func (h *handler) noteOnce(err error) {
	message := err.Error()
	if h.lastNote.Swap(message) == message {
		return
	}
	h.Console.Note(message)
	if hinter, ok := errors.AsType[text.Hinter](err); ok && hinter.Hint() != "" {
		h.Console.Note("hint: " + hinter.Hint())
	}
}
