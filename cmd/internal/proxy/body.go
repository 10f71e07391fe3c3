package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	// maxBody and maxBodies are the bytes held of one request, and of all together.
	maxBody   = 32 << 20
	maxBodies = 128 << 20
	// A body of stated length up to smallBody is always waited for. Any other
	// is streamed if it has not ended after gatherTime, since its sender may be
	// waiting for the response.
	smallBody  = 1 << 20
	gatherTime = 200 * time.Millisecond
	pieceSize  = 16 << 10
)

var (
	errNoRoom  = errors.New("no room for the body in time")
	errTooSlow = errors.New("the body has not ended yet")
)

// hold reads a request's body ahead of its use. net/http notices that a client has
// left only once the body is read, and only a body that is held whole can be priced
// or sent again. One that is needed for the price waits for room, until ctx ends.
// release must be called before the handler returns.
func (h *handler) hold(ctx context.Context, c *client, r *http.Request, needed bool) (body string, release func(), err error) {
	size := r.ContentLength
	switch {
	case size == 0:
		return "", func() {}, nil
	case size < 0 && !needed:
		size = smallBody
	case size < 0 || size > maxBody:
		size = maxBody
	}
	c.unread = r.ProtoMajor == 1
	// Taking all the room at once keeps half-read bodies from waiting for each other.
	if needed && h.room.Acquire(ctx, size) != nil {
		return "", func() {}, errNoRoom
	}
	if !needed && !h.room.TryAcquire(size) {
		size = 0
	}
	u := newUpload(c, r.Body)
	if !needed && (r.ContentLength < 0 || r.ContentLength > smallBody) {
		u.timeUp = time.After(gatherTime)
	}
	var held strings.Builder
	held.Grow(int(min(max(r.ContentLength, 0), size)))
	n, err := io.Copy(&held, io.LimitReader(u, size+1))
	body, u.timeUp = held.String(), nil
	used := min(n, size)
	h.room.Release(size - used)

	switch {
	case err == nil && n <= size:
		c.unread = false
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(body)), nil }
		r.Body, err = r.GetBody()
		return body, func() { h.room.Release(used) }, err
	case err != nil && !errors.Is(err, errTooSlow):
		err = fmt.Errorf("read body: %w", err)
	case needed:
		err = fmt.Errorf("a body that gives a key or a cost can have at most %d MiB", maxBody>>20)
	default:
		r.Body, err = io.NopCloser(io.MultiReader(strings.NewReader(body), u)), nil
	}
	return "", func() {
		u.abandon()
		h.room.Release(used)
	}, err
}

// An upload reads a body in a goroutine of its own, so that a Read can give up and lose nothing.
type upload struct {
	client          *client
	pieces          chan []byte
	next            []byte
	abandoned, done chan struct{}
	err             error // why it is done
	// timeUp, if set, ends a Read with errTooSlow.
	timeUp <-chan time.Time
}

func newUpload(c *client, body io.Reader) *upload {
	u := &upload{client: c, pieces: make(chan []byte), abandoned: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(u.done)
		for u.err == nil {
			c.extend(c.control.SetReadDeadline)
			piece := make([]byte, pieceSize)
			n, err := body.Read(piece)
			if errors.Is(err, io.EOF) {
				_ = c.control.SetReadDeadline(time.Time{})
			}
			select {
			case u.pieces <- piece[:n]:
				u.err = err
			case <-u.abandoned:
				u.err = http.ErrBodyReadAfterClose
			}
		}
	}()
	return u
}

func (u *upload) Read(p []byte) (int, error) {
	if len(u.next) == 0 {
		select {
		case u.next = <-u.pieces:
		case <-u.done:
			return 0, u.err
		case <-u.timeUp:
			return 0, errTooSlow
		}
	}
	n := copy(p, u.next)
	u.next = u.next[n:]
	return n, nil
}

// abandon returns once the body is no longer being read.
func (u *upload) abandon() {
	close(u.abandoned)
	_ = u.client.control.SetReadDeadline(time.Now()) // which ends a read that is under way
	<-u.done
}
