package proxy

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// A body of stated length up to maxHeldBody is read before its request waits,
// while all of them stay under maxHeldBodies. It can then be sent again.
const (
	maxHeldBody   = 1 << 20
	maxHeldBodies = 32 << 20
)

// A client gives each read and write a deadline, so that one that stalls gives
// up its worker. A connection that cannot take a deadline is already closed.
type client struct {
	http.ResponseWriter
	control *http.ResponseController
	// streams means that the response may come before the body has been read.
	streams bool
}

func (c *client) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c *client) allowWrite() { _ = c.control.SetWriteDeadline(time.Now().Add(clientPatience)) }

// WriteHeader ends the connection after a streamed body, whose unread rest would
// otherwise be taken for the next request.
func (c *client) WriteHeader(status int) {
	if c.streams && status >= http.StatusOK {
		c.Header().Set("Connection", "close")
	}
	c.ResponseWriter.WriteHeader(status)
}

func (c *client) Write(p []byte) (int, error) {
	c.allowWrite()
	return c.ResponseWriter.Write(p)
}

// holdBody starts reading the body, since the server notices that a client has
// left only after that. It returns the body if it is held whole.
func (h *handler) holdBody(c *client, r *http.Request) (body []byte, release func(), err error) {
	size := r.ContentLength
	if size == 0 {
		return nil, func() {}, nil
	}
	if 0 < size && size <= maxHeldBody {
		release = func() { h.held.Add(-size) }
		if h.held.Add(size) <= maxHeldBodies {
			body, err = c.readWhole(r)
			return body, release, err
		}
		release()
	}
	ahead, release := c.readAhead(r.Context(), r.Body)
	r.Body, c.streams = ahead, true
	return nil, release, nil
}

func (c *client) readWhole(r *http.Request) (body []byte, err error) {
	_ = c.control.SetReadDeadline(time.Now().Add(clientPatience))
	body = make([]byte, r.ContentLength)
	if _, err := io.ReadFull(r.Body, body); err != nil {
		c.streams = true
		return nil, fmt.Errorf("read body: %w", err)
	}
	_ = c.control.SetReadDeadline(time.Time{})
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	r.Body, err = r.GetBody()
	return body, err
}

// readAhead streams body, keeping one piece ahead of its reader. stop must be
// called before the handler returns.
func (c *client) readAhead(ctx context.Context, body io.Reader) (ahead io.ReadCloser, stop func()) {
	r, w := io.Pipe()
	pieces, done := make(chan []byte, 2), make(chan struct{})
	ctx, cancel := context.WithCancel(ctx)
	var readErr error
	go func() {
		defer close(done)
		defer close(pieces)
		for readErr == nil {
			piece := make([]byte, 16<<10)
			_ = c.control.SetReadDeadline(time.Now().Add(clientPatience))
			if readErr = ctx.Err(); readErr != nil {
				return
			}
			var n int
			n, readErr = body.Read(piece)
			pieces <- piece[:n]
		}
		_ = c.control.SetReadDeadline(time.Time{})
	}()
	go func() {
		for piece := range pieces {
			_, _ = w.Write(piece) // once the reader has gone, pieces are only drained
		}
		w.CloseWithError(readErr)
	}()
	return r, func() {
		cancel()
		_ = r.Close()
		select {
		case <-done:
		default:
			// The rest of the body is not wanted.
			_ = c.control.SetReadDeadline(time.Now())
			<-done
			_ = c.control.SetReadDeadline(time.Now())
		}
	}
}
