package httplimit

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/thr/thr/internal/ahead"
	"github.com/thr/thr/throttle"
)

const (
	// peekSize is how much of a body is searched for a refusal.
	peekSize = 64 << 10
	// smallBody is more than an error that comes with status 200 takes.
	smallBody = 2 << 10
	// streamPatience is the longest that what may be a stream is kept from its client.
	streamPatience = time.Second
	// refusalPatience is the longest that a known refusal waits for its words, before the budget hears of it.
	refusalPatience = 250 * time.Millisecond
)

func isJSON(h http.Header) bool { return strings.Contains(h.Get("Content-Type"), "json") }

func isEventStream(h http.Header) bool {
	return strings.HasPrefix(strings.ToLower(h.Get("Content-Type")), "text/event-stream")
}

// receive reads what a response says about limits, and ties its body to the attempt.
func (a *attempt) receive(resp *http.Response) (throttle.Feedback, error) {
	a.status = resp.StatusCode
	f := ReadHeaders(a.status, resp.Header, time.Now())
	if conn, ok := resp.Body.(io.Writer); ok && a.status == http.StatusSwitchingProtocols {
		a.watchdog.Stop()
		resp.Body = upgraded{&body{attempt: a, wire: resp.Body, Reader: ahead.Reader{Source: resp.Body}}, conn}
		return f, nil
	}
	// told means that the user has described this refusal.
	told := has(a.LimitedStatus, a.status)
	var patience time.Duration
	switch {
	case f.Limited || f.Overloaded || told:
		patience = refusalPatience
	case a.status >= http.StatusBadRequest || a.call.passThrough && resp.ContentLength < 0:
		patience = streamPatience
	}
	limit := a.peekLimit(resp, &f)
	b := a.newBody(resp, limit)
	resp.Body = b
	inTime := b.Fill(limit, patience)
	if b.Err != nil && !errors.Is(b.Err, io.EOF) && a.status < http.StatusBadRequest {
		_ = b.wire.Close()
		return f, b.Err
	}
	if f.Failed && !a.safe && a.status != http.StatusServiceUnavailable {
		a.repeatable = false // whatever refused, part of the work may have been done
	}
	start := b.start()
	searched := limit > 0 && (len(start) > 0 || inTime)
	told = told || searched && a.LimitedIf != nil && a.LimitedIf.Match(start)
	if told {
		f.Limited, f.Overloaded, f.Failed = true, false, false
		f.Wait = cmp.Or(f.Wait, retryAfter(resp.Header, time.Now()))
	}
	if told || isError(a.request.Method, a.status, start) {
		c := complaintIn(start)
		readWords(a.status, resp.Header, c, &f)
		f.Reason = tidy(WithoutEchoes(c.message, a.request))
	}
	f.Denied = !f.Limited && a.status == http.StatusUnauthorized && !a.call.passThrough && !has(a.Accepts, a.status)
	if !inTime && (f.Limited || f.Overloaded) && !a.call.passThrough {
		b.Err = io.EOF // the rest of a refusal is not worth a wait
	}
	return f, nil
}

// peekLimit returns how much of the body to hold back and search. Any 2xx but
// 200 says that the request was carried out, whatever its body.
func (a *attempt) peekLimit(resp *http.Response, f *throttle.Feedback) int {
	switch {
	case a.status < http.StatusBadRequest && a.status != http.StatusOK, isEventStream(resp.Header):
		return 0
	case a.status != http.StatusOK || a.LimitedIf != nil:
		return peekSize
	case !isJSON(resp.Header) || resp.ContentLength > smallBody:
		return 0
	// A body of no stated length may be a stream, so it takes a reason to keep it from a client.
	case resp.ContentLength >= 0 || !a.call.passThrough || resp.Uncompressed || encodingOf(resp.Header) != "" ||
		strings.Contains(a.request.URL.Path, "graphql") || slices.ContainsFunc(f.Quotas, isEmpty):
		return smallBody
	}
	return 0
}

// has reports whether a set of statuses, which may be nil, holds one.
func has(set func(int) bool, status int) bool { return set != nil && set(status) }
