package batch

import (
	"io"
	"sync"
	"sync/atomic"

	"github.com/thr/thr/cmd/internal/journal"
)

// When output is ordered, reading runs at most this far ahead of the oldest
// unfinished item.
const (
	maxAhead      = 200_000
	maxAheadBytes = 32 << 20
)

// An entry is all that remains to be done for an item.
type entry struct {
	output  Output
	failure string
	done    bool
	digest  journal.Digest
	size    int // of the item, which a record may hold
}

// An emitter writes one item's output at a time, and only then counts and
// journals the item.
type emitter struct {
	*Settings
	stdout, stderr io.Writer
	abort          func(error)

	mu     sync.Mutex
	moved  sync.Cond
	next   atomic.Int64
	bytes  int // of the early entries
	early  map[int64]entry
	closed bool // nothing more is written
}

func newEmitter(s *Settings, abort func(error)) *emitter {
	e := &emitter{Settings: s, abort: abort, early: map[int64]entry{}}
	e.moved.L = &e.mu
	e.stdout, e.stderr = s.Console.Writers(s.ShowProgress)
	return e
}

func (e *emitter) awaitRoom(index int64) {
	if !e.Ordered {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for index-e.next.Load() > maxAhead || e.bytes > maxAheadBytes {
		e.moved.Wait()
	}
}

// put hands in an item. Every index must be handed in once.
func (e *emitter) put(index int64, x entry) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.Ordered && index != e.next.Load() {
		e.early[index] = x
		e.bytes += x.size
		return
	}
	for more := true; more; {
		e.finishLocked(x)
		next := e.next.Add(1)
		if x, more = e.early[next]; more {
			delete(e.early, next)
			e.bytes -= x.size
		}
	}
	e.moved.Signal()
}

// now writes the output of an attempt that will be repeated.
func (e *emitter) now(output Output) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.finishLocked(entry{output: output})
}

func (e *emitter) finishLocked(x entry) {
	var err error
	if x.output != nil {
		if !e.closed {
			err = x.output.WriteOut(e.stdout, e.stderr)
		}
		x.output.Close()
	}
	if x.done && err == nil && !e.closed && e.Journal != nil {
		err = e.Journal.Record(x.digest)
	}
	if err != nil {
		e.closed = true
		e.abort(err)
	}
	switch {
	case x.done && e.closed:
		e.Progress.Left.Add(1)
	case x.done:
		e.Progress.Done.Add(1)
	case x.failure != "" && !e.closed:
		e.Progress.Failed.Add(1)
		e.Console.Say(x.failure)
	}
}

func (e *emitter) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
}
