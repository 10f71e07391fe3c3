package proxy

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

// A client is the connection on which one request came. It passes each piece
// of the response on at once. A connection that cannot take a deadline is
// already closed, so those errors are dropped.
type client struct {
	http.ResponseWriter
	control *http.ResponseController
	// stall, if set, limits each read and write, so that a stuck client gives up its worker.
	stall time.Duration
	// unread means that the response may come before an HTTP/1 body has been read.
	unread bool

	// body is the request's. reading is held while it is read, and for good after finish.
	body    io.Reader
	reading sync.Mutex
}

func newClient(w http.ResponseWriter, stall time.Duration) *client {
	c := &client{ResponseWriter: w, control: http.NewResponseController(w), stall: stall}
	_ = c.control.EnableFullDuplex() // HTTP/2 always is
	w.Header()["Content-Type"] = nil // or net/http would guess one
	return c
}

func (c *client) Unwrap() http.ResponseWriter { return c.ResponseWriter }

// extend sets the deadline for the next read or write.
func (c *client) extend(setDeadline func(time.Time) error) {
	if c.stall > 0 {
		_ = setDeadline(time.Now().Add(c.stall))
	}
}

// Read reads the request's body. A goroutine that outlives the handler may call it.
func (c *client) Read(p []byte) (int, error) {
	if !c.reading.TryLock() {
		return 0, http.ErrBodyReadAfterClose
	}
	defer c.reading.Unlock()
	c.extend(c.control.SetReadDeadline)
	n, err := c.body.Read(p)
	if errors.Is(err, io.EOF) {
		_ = c.control.SetReadDeadline(time.Time{})
	}
	return n, err
}

// finish returns once the body is no longer being read.
func (c *client) finish() {
	for !c.reading.TryLock() {
		_ = c.control.SetReadDeadline(time.Now()) // which ends the read that is under way
		time.Sleep(time.Millisecond)
	}
	c.extend(c.control.SetWriteDeadline) // for what net/http writes last
}

// WriteHeader ends the connection after a streamed body, whose unread rest would
// otherwise be taken for the next request.
func (c *client) WriteHeader(status int) {
	if c.unread && status >= http.StatusOK {
		c.Header().Set("Connection", "close")
	}
	c.ResponseWriter.WriteHeader(status)
}

func (c *client) Write(p []byte) (int, error) {
	c.extend(c.control.SetWriteDeadline)
	n, err := c.ResponseWriter.Write(p)
	if err == nil {
		err = c.control.Flush()
	}
	return n, err
}
