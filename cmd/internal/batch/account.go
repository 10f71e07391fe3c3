package batch

import (
	"sync"
	"sync/atomic"

	"github.com/thr/thr/cmd/internal/journal"
	"github.com/thr/thr/cmd/internal/spool"
)

// When output is ordered, reading runs at most this far ahead of the oldest unfinished item.
const maxAhead = 200_000

// An entry is what remains to be written for an item, or for one page of it.
type entry struct {
	step *journal.Step // nil if there is no output
	// count, if set, counts the item once its last entry is written.
	count   *atomic.Int64
	failure string
	more    bool // another entry of the item follows
}

// An account follows each item from when it is read. It records what becomes of the item,
// writes its output in turn, and only then counts it. Whatever is not counted by the end
// is left, so no mistake can pass for success.
type account struct {
	Settings
	journal *journal.Journal // nil without one
	sink    *spool.Sink
	abort   func(error)
	read    atomic.Int64

	mu     sync.Mutex
	moved  sync.Cond
	next   int64 // the index whose turn it is
	early  map[int64][]entry
	closed bool // nothing more is written
}

func (a *account) awaitRoom(index int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for a.Ordered && index-a.next > maxAhead {
		a.moved.Wait()
	}
}

// keep makes a step fit to wait. It reports false if the journal cannot record it. The
// run then stops, and the finished work is still written and recorded in its turn.
func (a *account) keep(step *journal.Step) (kept bool) {
	var err error
	if a.journal == nil {
		kept = true
		_, err = step.Output.Seal()
	} else {
		kept, err = a.journal.Keep(step)
	}
	if err != nil {
		a.abort(err)
	}
	return kept
}

// put writes an entry when its item's turn has come. Every index must get a last entry,
// or those after it would wait for ever.
func (a *account) put(index int64, e entry) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.Ordered {
		a.writeLocked(e)
		return
	}
	a.early[index] = append(a.early[index], e)
	for len(a.early[a.next]) > 0 {
		entries := a.early[a.next]
		delete(a.early, a.next)
		for _, e := range entries {
			a.writeLocked(e)
			if !e.more {
				a.next++
			}
		}
	}
	a.moved.Signal()
}

// writeNow writes an entry that has no place in the order.
func (a *account) writeNow(e entry) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.writeLocked(e)
}

// writeAside writes output that is no result, such as the messages of a job that goes again.
func (a *account) writeAside(out Output) {
	defer out.Close()
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.closed {
		a.closeOnErrorLocked(a.sink.Write(out))
	}
}

func (a *account) writeLocked(e entry) {
	switch {
	case a.closed || e.step == nil:
	case a.journal != nil:
		a.closeOnErrorLocked(a.journal.Write(e.step))
	default:
		a.closeOnErrorLocked(a.sink.Write(e.step.Output))
		e.step.Output.Close()
	}
	if e.failure != "" {
		a.Console.Say(e.failure)
		a.Progress.Failed.Add(1)
	} else if e.count != nil && !e.more && !a.closed {
		e.count.Add(1)
	}
}

func (a *account) closeOnErrorLocked(err error) {
	if err != nil {
		a.closed = true
		a.abort(err)
	}
}

// close ends all writing, and counts the items that are left.
func (a *account) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = true
	p := a.Progress
	counted := p.Done.Load() + p.Resumed.Load() + p.Failed.Load() + p.Dropped.Load()
	p.Left.Store(a.read.Load() - counted)
}
