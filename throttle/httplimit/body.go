package httplimit

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/thr/thr/internal/ahead"
)

const (
	// edgeSize is how much of each end of a page is searched for a wait.
	edgeSize = 256
	// eventSize is how much of the end of an event stream is searched for an error.
	eventSize = 16 << 10
)

var (
	// backoffField finds a top-level "backoff" before or after a page's data, as Stack Exchange sends it.
	backoffField = regexp.MustCompile(`^\s*{[^{}[\]]*"backoff": *([\d.]+)[^{}[\]]*[{[]|[\]}][^{}[\]]*"backoff": *([\d.]+)[^{}[\]]*}\s*$`)
	// lastError finds an error event, and its data, that no other event follows.
	lastError = regexp.MustCompile(`(?m)^event: *error\r?$(?:\ndata:(.*)|\n\w.*)*(?:\s|:.*|id:.*|retry:.*|data: *\[DONE\])*\z`)
)

// A body is a response's body, tied to its attempt. It is unpacked once, to be watched,
// and its reader gets either that or the server's own bytes. It ends the grant when it has
// been read to its end, or closed. For a caller of Try, an event stream whose last event
// is an error gives that error in place of io.EOF.
type body struct {
	*attempt
	ahead.Reader
	wire io.ReadCloser
	// isPage means that its ends may ask for a wait, and hasEvents that its last event may fail it.
	isPage, hasEvents bool

	excerpt
}

// An excerpt is written an unpacked body. It keeps both ends, and passes all on to the settler.
type excerpt struct {
	// mu is needed since Close may come from another goroutine than Read.
	mu sync.Mutex
	// head and tail grow up to their sizes.
	head, tail         []byte
	headSize, tailSize int
	passTo             io.Writer
	ended              bool
}

// newBody keeps at least peek bytes of the start.
func (a *attempt) newBody(resp *http.Response, peek int) *body {
	b := &body{attempt: a, wire: a.paced(resp.Body)}
	b.headSize, b.passTo = peek, a.settler
	b.isPage = a.status == http.StatusOK && isJSON(resp.Header)
	b.hasEvents = a.status < 300 && isEventStream(resp.Header) && !a.call.passThrough
	if b.isPage {
		b.headSize, b.tailSize = max(peek, edgeSize), edgeSize
	}
	if b.hasEvents {
		b.tailSize = eventSize
	}
	wire := readerFunc(b.readWire)
	switch {
	case !canUnpack(encodingOf(resp.Header)) || a.status == http.StatusPartialContent:
		b.Source = io.TeeReader(wire, &b.excerpt)
	case !a.call.passThrough && (!a.call.Packed || a.status >= http.StatusBadRequest):
		b.Source = io.TeeReader(unpack(resp.Header, wire), &b.excerpt)
	case b.headSize+b.tailSize > 0 || a.settler != nil:
		b.Source = teeUnpacked(resp.Header, wire, &b.excerpt)
	default:
		b.Source = wire
	}
	return b
}

func (b *body) readWire(p []byte) (int, error) {
	n, err := b.wire.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		return n, b.explain(err)
	}
	b.heard()
	return n, err
}

func (e *excerpt) Write(p []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.head = append(e.head, first(p, e.headSize-len(e.head))...)
	e.tail = last(append(e.tail, last(p, e.tailSize)...), e.tailSize)
	if e.passTo != nil && !e.ended {
		_, _ = e.passTo.Write(p) // its trouble is not the reader's
	}
	return len(p), nil
}

func first(p []byte, n int) []byte { return p[:min(len(p), n)] }
func last(p []byte, n int) []byte  { return p[max(len(p)-n, 0):] }

// start returns what has come of the head.
func (e *excerpt) start() []byte {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.head
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	_ = b.end(true) // the response is whole, and the next decision meets any failure of the store
	if !b.hasEvents {
		return n, err
	}
	if event := lastError.FindSubmatch(b.tail); event != nil {
		err = errors.New(strings.TrimSuffix("the event stream ended in an error: "+Reason(event[1], b.request), ": "))
	}
	return n, err
}

func (b *body) Close() error {
	err := b.wire.Close()
	b.stop()
	return cmp.Or(b.end(false), err)
}

func (b *body) end(whole bool) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ended {
		return nil
	}
	b.ended = true
	if whole && b.isPage {
		_ = b.grant.Delay(context.WithoutCancel(b.ctx), backoffIn(b.head, b.tail)) // ending the grant meets the store's failure
	}
	return b.endGrant(whole)
}

// backoffIn returns the wait that a good page asks for, given its start and its end.
func backoffIn(head, tail []byte) time.Duration {
	ends := string(first(head, edgeSize)) + string(last(tail, edgeSize))
	if !strings.Contains(ends, `"backoff"`) {
		return 0 // which spares most pages the pattern
	}
	found := backoffField.FindStringSubmatch(ends)
	return windowOf(at(found, 1) + at(found, 2))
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
