package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/internal/ahead"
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
)

var errNoRoom = errors.New("no room for the body in time")

// hold reads a request's body ahead of its use. net/http notices that a client has
// left only once the body is read, and only a body that is held whole can be priced
// or sent again. One that is needed for the price waits for room, until ctx ends.
// The caller releases the room that was used.
func (h *handler) hold(ctx context.Context, c *client, r *http.Request, needed bool) (body string, used int64, err error) {
	size := r.ContentLength
	switch {
	case size == 0:
		return "", 0, nil
	case size < 0 && !needed:
		size = smallBody
	case size < 0 || size > maxBody:
		size = maxBody
	}
	c.body, c.unread = r.Body, r.ProtoMajor == 1
	// Taking all the room at once keeps half-read bodies from waiting for each other.
	if needed && h.room.Acquire(ctx, size) != nil {
		return "", 0, errNoRoom
	}
	if !needed && !h.room.TryAcquire(size) {
		size = 0
	}
	var patience time.Duration
	if !needed && (r.ContentLength < 0 || r.ContentLength > smallBody) {
		patience = gatherTime
	}
	upload := &ahead.Reader{Source: c, Held: make([]byte, 0, min(r.ContentLength, size)+1)}
	upload.Fill(int(size)+1, patience)
	used = min(int64(len(upload.Held)), size)
	h.room.Release(size - used)
	r.Body = io.NopCloser(upload)

	switch {
	case errors.Is(upload.Err, io.EOF):
		c.unread, body = false, item.View(upload.Held).Text
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(body)), nil }
	case upload.Err != nil:
		err = fmt.Errorf("read body: %w", upload.Err)
	case needed:
		err = fmt.Errorf("a body that gives a key or a cost can have at most %d MiB", maxBody>>20)
	}
	return body, used, err
}
