package batch

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// trialItems is how many of a host's first items must fail alike for the rest to be left.
	trialItems = 20
	// verdictPoll is how often an item that waits for those looks again.
	verdictPoll = 500 * time.Millisecond
)

// A host is on trial until something passes there, so that a mistake in the job does
// not spend the whole list. It is safe for concurrent use.
type host struct {
	name   string
	items  int // for the feeder alone
	passed atomic.Bool
	// failedAttempts counts those of the first items, also the ones that go again.
	failedAttempts atomic.Int64
	explained      sync.Once

	mu sync.Mutex
	// failures has the Outcome.Kind of each of the first items that has ended without passing.
	failures []string
}

type verdict uint8

const (
	goOn verdict = iota
	wait         // until the first items have had their retries
	leave
)

// verdict says what to do with an item that is not among the first.
func (h *host) verdict() verdict {
	h.mu.Lock()
	defer h.mu.Unlock()
	differs := func(kind string) bool { return kind == "" || kind != h.failures[0] }
	switch {
	case h.passed.Load() || h.failedAttempts.Load() < trialItems || slices.ContainsFunc(h.failures, differs):
		return goOn
	case len(h.failures) < trialItems:
		return wait
	}
	return leave
}

// end notes that one of the first items has ended. kind is empty unless it failed in a telling way.
func (h *host) end(kind string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failures = append(h.failures, kind)
}

// explain says why items are left, the first time that it is called.
func (h *host) explain(say func(string)) {
	h.explained.Do(func() {
		say(fmt.Sprintf("the first %d items on %s all failed alike, so its others are left", trialItems, h.name))
		say("hint: check the request; if those items are at fault, run again with --resume, which tries failed items last")
	})
}
