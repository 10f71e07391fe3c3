package httplimit

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/thr/thr/throttle"
)

// A body is a response's body, tied to its attempt. It ends the grant when it
// has been read to its end, or closed. For a caller of Try, an event stream whose
// last event is an error gives that error in place of io.EOF.
type body struct {
	*attempt
	reader io.Reader
	closer io.Closer

	// mu lets Close come from another goroutine than Read.
	mu      sync.Mutex
	ended   bool
	tap     *tap
	settler Settler
	events  *eventWatcher
}

// An upgraded body is a connection that has left HTTP.
type upgraded struct {
	*body
	io.Writer
}

// CloseWrite passes on one side's end of the stream.
func (u upgraded) CloseWrite() error {
	if conn, ok := u.Writer.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}

// receive reads what a response says about limits, and ties its body to the attempt.
func (a *attempt) receive(resp *http.Response) (throttle.Feedback, error) {
	f := ReadHeaders(resp.StatusCode, resp.Header, time.Now())
	b := &body{attempt: a, reader: resp.Body, closer: resp.Body}
	if conn, ok := resp.Body.(io.Writer); ok && resp.StatusCode == http.StatusSwitchingProtocols {
		a.stopWatchdog()
		a.watchdog, resp.Body = nil, upgraded{b, conn}
		return f, nil
	}
	encoding := resp.Header.Get("Content-Encoding")
	if limit := a.peekLimit(resp, &f); limit > 0 {
		start, err := b.peek(limit, a.call.passThrough && resp.ContentLength < 0)
		if err != nil && resp.StatusCode < 400 {
			_ = b.closer.Close()
			return f, err
		}
		a.interpret(resp, unpackStart(encoding, start), &f)
	}
	f.Denied = !f.Limited && a.call.Denies != nil && a.call.Denies(resp.StatusCode)

	var watchers []io.Writer
	if a.transport.Settle != nil {
		if b.settler = a.transport.Settle(resp); b.settler != nil {
			watchers = append(watchers, b.settler)
		}
	}
	if resp.StatusCode < 300 && isEventStream(resp.Header) {
		b.events = &eventWatcher{}
		watchers = append(watchers, b.events)
	}
	if resp.Body = b; len(watchers) > 0 {
		b.tap = newTap(encoding, io.MultiWriter(watchers...))
	}
	return f, nil
}

// read keeps the watchdog from firing while bytes arrive. Unlike Read, it feeds no watcher.
func (b *body) read(p []byte) (int, error) {
	n, err := b.reader.Read(p)
	switch {
	case err == nil && b.transport.Timeout == 0:
		b.resetWatchdog()
	case err != nil && !errors.Is(err, io.EOF):
		err = b.explain(err)
	}
	return n, err
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.tap != nil && !b.ended {
		_, _ = b.tap.Write(p[:n]) // a watcher's trouble is not the reader's
	}
	if !errors.Is(err, io.EOF) || b.ended {
		return n, err
	}
	// The response is whole. The next decision meets any failure of the store.
	_ = b.endLocked(true)
	if b.events != nil && !b.call.passThrough {
		err = cmp.Or(b.events.failure(b.request), err)
	}
	return n, err
}

func (b *body) Close() error {
	err := b.closer.Close()
	b.end()
	b.mu.Lock()
	defer b.mu.Unlock()
	return errors.Join(err, b.endLocked(false))
}

func (b *body) endLocked(whole bool) error {
	if b.ended {
		return nil
	}
	if b.ended = true; b.tap != nil {
		b.tap.close()
	}
	ctx := context.WithoutCancel(b.ctx)
	if b.settler != nil {
		return b.settler.End(ctx, b.grant, whole)
	}
	return b.grant.End(ctx)
}
