package httplimit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

// A body is a response's body, tied to its attempt. It is unpacked once, for its watchers,
// and its reader gets either that or the server's own bytes. It ends the grant when it has
// been read to its end, or closed. For a caller of Try, an event stream whose last event
// is an error gives that error in place of io.EOF.
type body struct {
	*attempt
	wire io.ReadCloser
	// plain reads wire, unpacked. If the reader is to get packed bytes, they collect in packed.
	plain  io.Reader
	packed *bytes.Buffer

	// ready is what has been read from the wire but not yet by the reader, and err follows it.
	ready []byte
	err   error
	// pending, if set, delivers the piece that a peek stopped waiting for.
	pending chan piece

	// mu guards the watchers, since Close may come from another goroutine than Read.
	mu       sync.Mutex
	ended    bool
	watchers []io.Writer
	events   *eventWatcher
	page     *pageWatcher
}

// A piece is one read of a body: what its watchers get, and what its reader does.
type piece struct {
	plain, given []byte
	err          error
}

func (b *body) readWire(p []byte) (int, error) {
	n, err := b.wire.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		return n, b.explain(err)
	}
	b.heard()
	return n, err
}

// readPiece reads into buffer, which the piece may go on using.
func (b *body) readPiece(buffer []byte) piece {
	if b.plain == nil {
		n, err := b.readWire(buffer)
		return piece{given: buffer[:n], err: err}
	}
	n, err := b.plain.Read(buffer)
	if b.packed == nil {
		return piece{buffer[:n], buffer[:n], err}
	}
	if err != nil {
		b.plain = nil // what cannot be unpacked still goes to the reader
	}
	return piece{plain: buffer[:n], given: b.packed.Next(b.packed.Len())}
}

// next shows the next piece to the watchers, and returns it. If timeUp comes first, the piece stays pending.
func (b *body) next(buffer []byte, timeUp <-chan time.Time) (p piece) {
	if timeUp != nil {
		pending := make(chan piece, 1)
		b.pending = pending
		go func() { pending <- b.readPiece(buffer) }()
	}
	if b.pending == nil {
		p = b.readPiece(buffer)
	} else {
		select {
		case p = <-b.pending:
			b.pending = nil
		case <-timeUp:
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, w := range b.watchers {
		_, _ = w.Write(p.plain) // a watcher's trouble is not the reader's
	}
	b.err = p.err
	return p
}

// peek returns the unpacked start of the body, and leaves it to be read. It waits no longer than patience, unless that is zero.
func (b *body) peek(limit int, patience time.Duration) (start []byte) {
	var timeUp <-chan time.Time
	if patience > 0 {
		timeUp = time.After(patience)
	}
	buffer := make([]byte, min(limit, smallBody))
	for max(len(start), len(b.ready)) < limit && b.err == nil && b.pending == nil {
		p := b.next(buffer, timeUp)
		start = append(start, p.plain...)
		b.ready = append(b.ready, p.given...)
	}
	return start
}

func (b *body) Read(p []byte) (int, error) {
	for len(b.ready) == 0 && b.err == nil && len(p) > 0 {
		b.ready = b.next(p, nil).given
	}
	n := copy(p, b.ready)
	b.ready = b.ready[n:]
	if len(b.ready) > 0 {
		return n, nil
	}
	if errors.Is(b.err, io.EOF) {
		// The response is whole. The next decision meets any failure of the store.
		_ = b.end(true)
		if b.events != nil {
			return n, cmp.Or(b.events.failure(b.request), b.err)
		}
	}
	return n, b.err
}

func (b *body) Close() error {
	err := b.wire.Close()
	b.stop()
	return errors.Join(err, b.end(false))
}

func (b *body) end(whole bool) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ended {
		return nil
	}
	b.ended, b.watchers = true, nil
	if whole && b.page != nil {
		if wait := backoffIn(b.page.head, b.page.tail); wait > 0 {
			_ = b.grant.Delay(context.WithoutCancel(b.ctx), wait) // ending the grant meets the store's failure
		}
	}
	return b.endGrant(whole)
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

// watch sets the watchers that a response calls for.
func (b *body) watch(resp *http.Response) {
	if b.settler != nil {
		b.watchers = append(b.watchers, b.settler)
	}
	if resp.StatusCode < 300 && isEventStream(resp.Header) && !b.call.passThrough {
		b.events = &eventWatcher{}
		b.watchers = append(b.watchers, b.events)
	}
	if resp.StatusCode == http.StatusOK && isJSON(resp.Header) {
		b.page = &pageWatcher{}
		b.watchers = append(b.watchers, b.page)
	}
}
