package batch

import (
	"fmt"
	"sync"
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
	name  string
	items int // for the feeder alone

	mu     sync.Mutex
	passed bool
	// cleared means that the first items have not all failed alike.
	cleared bool
	// kind is how failed of the first items have failed.
	kind   string
	failed int
	// strikes counts failed attempts, also those that go again.
	strikes int
	told    bool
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
	switch {
	case h.passed || h.cleared || h.strikes < trialItems:
		return goOn
	case h.failed < trialItems:
		return wait
	}
	return leave
}

// pass reports whether this is the first item to pass.
func (h *host) pass() (first bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	first, h.passed = !h.passed, true
	return first
}

func (h *host) strike() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.strikes++
}

// end notes that one of the first items has ended. kind is empty unless it failed in a telling way.
func (h *host) end(kind string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.cleared = h.cleared || kind == "" || h.failed > 0 && kind != h.kind
	h.kind = kind
	h.failed++
}

// explain says why items are left, the first time that it is called.
func (h *host) explain(say func(string)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.told {
		h.told = true
		say(fmt.Sprintf("the first %d items on %s all failed alike, so its others are left", trialItems, h.name))
		say("hint: check the request; if those items are at fault, run again with --resume, which tries failed items last")
	}
}
