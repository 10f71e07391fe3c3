package batch

import (
	"sync"
	"sync/atomic"

	"github.com/thr/thr/cmd/internal/journal"
)

// When output is ordered, reading runs at most this far ahead of the oldest unfinished item.
const maxAhead = 200_000

// An entry is what remains to be written for an item, or for one page of it.
type entry struct {
	step *journal.Step // nil if there is no output
	// count, if set, counts the item once the entry is written.
	count   *atomic.Int64
	failure string
	more    bool // another entry of the item follows
}

// An account follows each item from when it is read. It records what becomes of the item,
// writes its output in turn, and only then counts it. Whatever is not counted by the end
// is left, so no mistake can pass for success.
type account struct {
	Settings
	journal journal.Journal
	abort   func(error)
	read    atomic.Int64
	// ahead has an element for each item whose turn is not over, if output is ordered.
	ahead chan struct{}

	mu     sync.Mutex
	next   int64 // the index whose turn it is
	early  map[int64][]entry
	closed bool // nothing more is written
}

// keep makes a step fit to wait. If the journal cannot record it the run stops, and the
// finished work is still written and recorded in its turn.
func (a *account) keep(step *journal.Step) {
	if err := a.journal.Keep(step); err != nil {
		a.abort(err)
	}
}

// put writes an entry when its item's turn has come. Every index must get a last entry,
// or those after it would wait for ever.
func (a *account) put(index int64, e entry) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.Ordered || index == noTurn {
		a.writeLocked(e)
		return
	}
	a.early[index] = append(a.early[index], e)
	for entries := a.early[a.next]; entries != nil; entries = a.early[a.next] {
		delete(a.early, a.next)
		for _, e := range entries {
			a.writeLocked(e)
			if !e.more {
				a.next++
				<-a.ahead
			}
		}
	}
}

// noTurn is the index of output that has no place in the order.
const noTurn = -1

// writeAside writes output that is no result, such as the messages of a job that goes again.
func (a *account) writeAside(out Output) { a.put(noTurn, entry{step: &journal.Step{Output: out}}) }

func (a *account) writeLocked(e entry) {
	if !a.closed && e.step != nil {
		if err := a.journal.Write(e.step); err != nil {
			a.closed = true
			a.abort(err)
		}
	}
	if e.failure != "" {
		a.Console.Say(e.failure)
		a.Progress.Failed.Add(1)
	} else if e.count != nil && !e.more && !a.closed {
		e.count.Add(1)
	}
}

// close ends all writing, and counts the items that are left.
func (a *account) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = true
	p := a.Progress
	p.Left.Store(a.read.Load() - p.Done.Load() - p.Resumed.Load() - p.Failed.Load() - p.Dropped.Load())
}
