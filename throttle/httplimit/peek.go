package httplimit

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/thr/thr/throttle"
)

const (
	// peekSize is how much of a body is searched for a refusal.
	peekSize = 64 << 10
	// smallBody is more than an error that comes with status 200 takes.
	smallBody = 2 << 10
	// peekTimeout is the longest that what may be a stream is kept from its client.
	peekTimeout = time.Second
)

// peekLimit returns how much of the body to hold back and search. Any 2xx but
// 200 says that the request was carried out, whatever its body.
func (a *attempt) peekLimit(resp *http.Response, f *throttle.Feedback) int64 {
	switch status := resp.StatusCode; {
	case status < 400 && status != http.StatusOK, isEventStream(resp.Header), resp.ContentLength == 0:
		return 0
	case status >= 400 || a.transport.LimitedIf != nil:
		return peekSize
	case !strings.Contains(resp.Header.Get("Content-Type"), "json"):
		return 0
	case 0 < resp.ContentLength && resp.ContentLength <= smallBody:
		return smallBody
	// A body of no stated length may be a stream, so it takes a reason to wait for it.
	case resp.ContentLength < 0 && (resp.Uncompressed || resp.Header.Get("Content-Encoding") != "" ||
		strings.Contains(a.request.URL.Path, "graphql") || slices.ContainsFunc(f.Quotas, isEmpty)):
		return smallBody
	}
	return 0
}

func (a *attempt) interpret(resp *http.Response, start []byte, f *throttle.Feedback) {
	limited, failed := f.Limited, f.Failed
	readBody(resp.StatusCode, start, f)
	if pattern := a.transport.LimitedIf; pattern != nil && pattern.Match(start) {
		f.Limited, f.Overloaded, f.Failed = true, false, false
	} else if failed && !a.safe && resp.StatusCode != http.StatusServiceUnavailable {
		a.repeatable = false // whatever refused, part of the work may have been done
	}
	if stated := retryAfter(resp.Header, time.Now()); f.Limited && !limited && resp.StatusCode < 300 && stated > 0 {
		f.Wait = stated
	}
	if f.Reason != "" {
		f.Reason = tidy(WithoutEchoes(f.Reason, a.request))
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// peek returns the start of the body, and leaves it to be read again.
func (b *body) peek(limit int64, mayStream bool) ([]byte, error) {
	if mayStream {
		timed := newTimedBody(b.reader, b.closer)
		b.reader, b.closer = timed, timed
		// Setting a deadline fails only once the body has ended.
		_ = timed.SetReadDeadline(time.Now().Add(peekTimeout))
		defer func() { _ = timed.SetReadDeadline(time.Time{}) }()
	}
	start, err := io.ReadAll(io.LimitReader(readerFunc(b.read), limit))
	if b.reader = io.MultiReader(bytes.NewReader(start), b.reader); mayStream && errors.Is(err, os.ErrDeadlineExceeded) {
		return start, nil
	}
	return start, err
}

// A timedBody is a body whose reading can time out, and then go on.
type timedBody struct {
	net.Conn
	source io.Closer
	err    error
}

func newTimedBody(r io.Reader, source io.Closer) *timedBody {
	near, far := net.Pipe()
	t := &timedBody{Conn: near, source: source}
	go func() {
		defer func() { _ = far.Close() }()
		_, t.err = io.Copy(far, r)
	}()
	return t
}

func (t *timedBody) Read(p []byte) (int, error) {
	n, err := t.Conn.Read(p)
	if errors.Is(err, io.EOF) && t.err != nil {
		err = t.err
	}
	return n, err
}

func (t *timedBody) Close() error { return errors.Join(t.Conn.Close(), t.source.Close()) }
