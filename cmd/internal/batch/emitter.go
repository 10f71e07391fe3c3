package batch

import (
	"io"
	"sync"

	"github.com/thr/thr/cmd/internal/journal"
)

// When output is ordered, reading runs at most this far ahead of the oldest
// unfinished item.
const (
	maxAhead      = 200_000
	maxAheadBytes = 32 << 20
)

// An entry is what remains to be written for an item, or for one page of it.
type entry struct {
	output  Output
	kept    *journal.Kept // in place of output, if there is a journal
	unkept  *journal.Step // to be recorded once output is written
	failure string
	count   count
	more    bool // another entry of the item follows
	size    int  // of what it holds in memory
}

// A count is what an item counts as once its entry is written.
type count uint8

const (
	uncounted count = iota
	done
	doneEarlier
)

// An emitter writes one entry at a time, and only then counts its item.
type emitter struct {
	*Settings
	stdout, stderr io.Writer
	kept           *journal.Writer
	abort          func(error)

	mu     sync.Mutex
	moved  sync.Cond
	next   int64 // the index whose turn it is
	bytes  int   // of the early entries
	early  map[int64][]entry
	closed bool // nothing more is written
}

func newEmitter(s *Settings, abort func(error)) (e *emitter, err error) {
	e = &emitter{Settings: s, abort: abort, early: map[int64][]entry{}}
	e.moved.L = &e.mu
	if e.stdout, e.stderr = s.Console.Writers(s.ShowProgress); s.Journal != nil {
		e.kept, err = s.Journal.Writer(s.Console.Out, e.stdout, e.stderr)
	}
	return e, err
}

func (e *emitter) awaitRoom(index int64) {
	if !e.Ordered {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for index-e.next > maxAhead || e.bytes > maxAheadBytes {
		e.moved.Wait()
	}
}

// putStep hands in the entry of a step that has ended. With a journal its output
// is kept first, so that a crash no longer repeats it. If it cannot be kept, the
// run stops, and the finished work is still written and recorded in its turn.
func (e *emitter) putStep(index int64, step journal.Step, x entry) {
	if e.Journal != nil {
		kept, err := e.Journal.Keep(step, x.failure != "", x.output.WriteOut)
		if err != nil {
			if e.abort(err); x.failure == "" {
				x.unkept = new(step)
			}
		} else {
			x.kept, x.size = kept, 0
			x.output.Close()
			x.output = Output{}
		}
	}
	e.put(index, x)
}

// put hands in an entry. Every index must get one without more, as its last.
func (e *emitter) put(index int64, x entry) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.Ordered && index != e.next {
		e.early[index] = append(e.early[index], x)
		e.bytes += x.size
		return
	}
	for e.writeLocked(x); e.Ordered && !x.more; {
		e.next++
		waiting := e.early[e.next]
		if len(waiting) == 0 {
			break
		}
		delete(e.early, e.next)
		for _, x = range waiting {
			e.bytes -= x.size
			e.writeLocked(x)
		}
	}
	e.moved.Signal()
}

// now writes an entry that has no place in the order.
func (e *emitter) now(x entry) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.writeLocked(x)
}

func (e *emitter) writeLocked(x entry) {
	switch {
	case e.closed:
	case x.kept != nil:
		e.failLocked(e.kept.Write(x.kept))
	default:
		e.failLocked(x.output.WriteOut(e.stdout, e.stderr))
	}
	x.output.Close()
	if x.unkept != nil && !e.closed {
		e.failLocked(e.Journal.Record(*x.unkept))
	}
	switch {
	case x.count != uncounted && e.closed:
		e.Progress.Left.Add(1)
	case x.count == done:
		e.Progress.Done.Add(1)
	case x.count == doneEarlier:
		e.Progress.Resumed.Add(1)
	case x.failure != "" && !e.closed:
		e.Progress.Failed.Add(1)
		e.Console.Say(x.failure)
	}
}

// failLocked ends all writing, if there is an error.
func (e *emitter) failLocked(err error) {
	if err != nil {
		e.closed = true
		e.abort(err)
	}
}

func (e *emitter) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
}
