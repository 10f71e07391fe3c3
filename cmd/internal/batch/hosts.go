package batch

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/thr/thr/throttle/pool"
)

const (
	// trialItems is how many of a host's first items must fail alike for the rest to be left.
	trialItems = 20
	// trialPoll is how often an item that waits for those looks again.
	trialPoll = 500 * time.Millisecond
)

// A host is on trial until something passes there, so that a mistake in the job does
// not spend the whole list. It is safe for concurrent use.
type host struct {
	name      string
	items     int // for the reader of the input alone
	passed    atomic.Bool
	explained sync.Once

	// These are about its first items. failedAttempts includes the ones that go again.
	failedAttempts, failedItems atomic.Int64
	firstKind                   atomic.Value // the Outcome.Kind of the first to end
	differed                    atomic.Bool
}

func (r *run[W]) assignHost(job *Job[W], name string) {
	if name == "" {
		return
	}
	if r.hosts[name] == nil {
		r.hosts[name] = &host{name: name}
		r.hosts[name].passed.Store(r.journal.HasPassed(name))
	}
	job.host = r.hosts[name]
	job.host.items++
	job.trial = job.host.items <= trialItems
}

// failing reports whether the first items have all failed alike so far.
func (h *host) failing() bool {
	return !h.passed.Load() && !h.differed.Load() && h.failedAttempts.Load() >= trialItems
}

// end notes that one of the first items has ended. kind is empty unless it failed in a telling way.
func (h *host) end(kind string) {
	h.firstKind.CompareAndSwap(nil, kind)
	if kind == "" || kind != h.firstKind.Load() {
		h.differed.Store(true)
	} else {
		h.failedItems.Add(1)
	}
}

// holdBack makes a later item of a failing host wait until the first have had their
// retries, and leaves it if they have all failed.
func (r *run[W]) holdBack(job *Job[W]) pool.Next {
	if job.host.failedItems.Load() < trialItems {
		return pool.Next{Again: true, After: trialPoll}
	}
	job.host.explained.Do(func() {
		r.Console.Say(fmt.Sprintf("the first %d items on %s all failed alike, so its others are left", trialItems, job.host.name))
		r.Console.Say("hint: check the request; if those items are at fault, run again with --resume, which tries failed items last")
	})
	r.put(job.index, entry{})
	return pool.Next{}
}
