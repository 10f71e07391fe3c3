package proxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// A body of stated length up to smallBody is always waited for. Any other
	// is streamed if it has not ended after gatherTime, since its sender may be
	// waiting for the response.
	smallBody  = 1 << 20
	gatherTime = 200 * time.Millisecond
)

// An upload reads a request's body ahead of its use. net/http notices that a
// client has left only once the body is read, and only a body that is held
// whole can be priced or sent again.
type upload struct {
	handler  *handler
	client   *client
	reserved bool          // it has room of its own
	paused   chan struct{} // closed when reading first stops, at the end or for lack of room
	done     chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	ahead   bytes.Buffer
	room    int64
	err     error // io.EOF at the body's end
}

// reserve waits until there is room for a body that gives a key or a cost. Taking
// it all at once keeps half-read bodies from waiting for each other.
func (h *handler) reserve(r *http.Request, deadline time.Time) (size int64, ok bool) {
	if r.ContentLength == 0 || !h.Pricer.NeedsBody() {
		return 0, true
	}
	if size = h.bounds.body; r.ContentLength > 0 {
		size = min(size, r.ContentLength)
	}
	ctx := r.Context()
	if !deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(queueGrace))
		defer cancel()
	}
	return size, h.room.Acquire(ctx, size) == nil
}

// receive replaces the request's body, and returns it if it is held whole.
// It waits for a slow body only if that gives a key or a cost. release must be
// called before the handler returns.
func (h *handler) receive(c *client, r *http.Request) (whole []byte, release func(), err error) {
	if r.ContentLength == 0 {
		return nil, func() {}, nil
	}
	u := &upload{handler: h, client: c, reserved: h.Pricer.NeedsBody(), paused: make(chan struct{}), done: make(chan struct{}), room: h.bounds.body}
	u.changed.L = &u.mu
	go u.fill(r.Body)
	var timeUp <-chan time.Time
	if !u.reserved && (r.ContentLength < 0 || r.ContentLength > smallBody) {
		timeUp = time.After(gatherTime)
	}
	select {
	case <-u.paused:
	case <-timeUp:
	}

	u.mu.Lock()
	defer u.mu.Unlock()
	if errors.Is(u.err, io.EOF) {
		whole = u.ahead.Bytes()
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(whole)), nil }
		r.Body, err = r.GetBody()
		return whole, u.release, err
	}
	if u.err != nil {
		err = fmt.Errorf("read body: %w", u.err)
	}
	r.Body, c.unread = io.NopCloser(u), r.ProtoMajor == 1
	return nil, u.release, err
}

func (u *upload) fill(body io.Reader) {
	defer close(u.done)
	pause := sync.OnceFunc(func() { close(u.paused) })
	defer pause()
	h := u.handler
	piece := h.buffers.Get()
	defer h.buffers.Put(piece)
	u.mu.Lock()
	defer u.mu.Unlock()
	for u.err == nil {
		if held := int64(u.ahead.Len()); held > u.room || held > 0 && !u.reserved && h.held.Load() > h.bounds.bodies {
			pause()
			u.changed.Wait()
			continue
		}
		u.client.allowRead()
		u.mu.Unlock()
		n, err := body.Read(piece)
		u.mu.Lock()
		u.ahead.Write(piece[:n])
		if h.held.Add(int64(n)); u.err == nil {
			u.err = err
		}
		u.changed.Broadcast()
	}
	if errors.Is(u.err, io.EOF) {
		_ = u.client.control.SetReadDeadline(time.Time{})
	}
}

func (u *upload) Read(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.room = bufferSize // the request has its slot, so there is no reason to read far ahead
	for u.ahead.Len() == 0 {
		if u.err != nil {
			return 0, u.err
		}
		u.changed.Wait()
	}
	n, err := u.ahead.Read(p)
	u.handler.held.Add(int64(-n))
	u.changed.Broadcast()
	return n, err
}

func (u *upload) release() {
	u.mu.Lock()
	if u.err == nil {
		// The rest of the body is not wanted. The deadline ends a read that is under way.
		u.err = http.ErrBodyReadAfterClose
		_ = u.client.control.SetReadDeadline(time.Now())
		u.changed.Broadcast()
	}
	u.mu.Unlock()
	<-u.done
	u.mu.Lock()
	defer u.mu.Unlock()
	u.handler.held.Add(int64(-u.ahead.Len()))
	u.ahead = bytes.Buffer{}
}
