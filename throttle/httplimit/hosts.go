package httplimit

import (
	"sync"
	"time"

	"github.com/thr/thr/throttle"
)

// maxHosts bounds the hosts remembered, beyond those with requests in flight.
const maxHosts = 10_000

// hosts is what this process has seen of each server.
type hosts struct {
	mu    sync.Mutex
	known map[string]*host
}

type host struct {
	inFlight int
	metAt    time.Time
	heard    bool // it has answered
	speaks   bool // it has said something about limits
	// window, after a refusal, is how many requests may be in flight. It grows
	// by one with each success. Zero means any number.
	window int
}

func (h *hosts) getLocked(name string) *host {
	if known := h.known[name]; known != nil {
		return known
	}
	if h.known == nil {
		h.known = map[string]*host{}
	}
	for other, state := range h.known {
		if len(h.known) < maxHosts {
			break
		}
		if state.inFlight == 0 {
			delete(h.known, other)
		}
	}
	h.known[name] = &host{metAt: time.Now()}
	return h.known[name]
}

func (h *hosts) sent(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.getLocked(name).inFlight++
}

// answered passes the answer to observe, unless the host never has anything to say.
func (h *hosts) answered(a throttle.Answer, responded bool, observe func(throttle.Answer) error) (err error) {
	h.mu.Lock()
	state := h.getLocked(a.Host)
	state.inFlight--
	a.InFlight = state.inFlight
	if a.Limited {
		state.window = 1
	} else if state.window > 0 && responded {
		state.window++
	}
	state.speaks = state.speaks || a.Limited || a.Wait > 0 || len(a.Quotas) > 0
	if state.speaks {
		// The gate opens only once the budget knows what the host said.
		h.mu.Unlock()
		err = observe(a)
		h.mu.Lock()
	}
	state.heard = state.heard || responded
	h.mu.Unlock()
	return err
}

// Gate tells a scheduler with so many requests to a host under way how long to
// hold back the next, unless one of them ends first. Until a host has answered
// once, or patience has passed, one request goes alone to learn its quota.
// After a refusal, the number in flight starts again from one.
func (t *Transport) Gate(hostName string, underWay int, patience time.Duration) time.Duration {
	t.hosts.mu.Lock()
	defer t.hosts.mu.Unlock()
	state := t.hosts.getLocked(hostName)
	switch {
	case underWay == 0:
		if !state.heard {
			state.metAt = time.Now()
		}
	case !state.heard:
		return patience - time.Since(state.metAt)
	case state.window > 0 && underWay >= state.window:
		return time.Minute
	}
	return 0
}
