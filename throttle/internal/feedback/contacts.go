package feedback

import (
	"slices"
	"strings"
	"sync"
)

// maxContacts bounds the servers remembered, beyond those with open requests.
const maxContacts = 10_000

// Contacts is what one process has seen of each server, quiet ones included.
// None of it is stored: a rerun starts afresh. It is safe for concurrent use.
type Contacts struct {
	// handover keeps answers from overtaking the update that first lists their requests.
	handover sync.RWMutex

	mu     sync.Mutex
	known  map[contactName]*contact
	slowly bool
}

// StartSlowly sends each host's first request alone, to hear of its quota. With
// no spec to go by, the number in flight then grows slowly, so that finding a
// limit takes few refusals.
func (cs *Contacts) StartSlowly() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.slowly = true
}

type contactName struct{ host, credential string }

// An Open is a request that has not ended.
type Open struct {
	receipt  Receipt
	key      string
	route    int64
	answered bool
	// after is the latest grant that was known to have passed when it set out.
	after int64
	// crowd is how many were unanswered then, itself included.
	crowd int64
	// holds means that State lists it until it ends.
	holds bool
}

type contact struct {
	open       []Open // in the order of their grants
	unanswered int64
	// sentAt is the latest grant, and took is the least time that a pass has taken, up to slowAnswer.
	sentAt, took int64
	// untimed is the grant of a pass that has just been answered, and is not yet in took.
	untimed int64
	// Scarce room is kept for one key until its request is granted, or until offerEnds.
	offeredTo string
	offerEnds int64
	passed    int64
	// passedAt is the latest grant that passed. followedAt is the latest whose
	// answer came before another request set out and passed.
	passedAt, followedAt int64
	// denials and failures are counted in a row, as are the waits that failures brought.
	denials, failures, waits int64
	until                    int64
	// suspects counts the failures that may have been refusals.
	suspects int64
	// found means that this process saw the limit found.
	found   bool
	stopped bool
	reason  string
}

func (cs *Contacts) getLocked(scope *Scope) *contact {
	name := contactName{scope.Host, scope.Credential}
	if c := cs.known[name]; c != nil {
		return c
	}
	if cs.known == nil {
		cs.known = map[contactName]*contact{}
	}
	for other, c := range cs.known {
		if len(cs.known) < maxContacts {
			break
		}
		if len(c.open) == 0 {
			delete(cs.known, other)
		}
	}
	c := &contact{}
	cs.known[contactName{strings.Clone(name.host), strings.Clone(name.credential)}] = c
	return c
}

// unansweredSince counts the unanswered requests that were granted from a time on.
func (c *contact) unansweredSince(at int64) (n int64) {
	for i := len(c.open) - 1; i >= 0 && c.open[i].receipt.Granted >= at; i-- {
		if !c.open[i].answered {
			n++
		}
	}
	return n
}

// find returns the index of an open request, or -1.
func (c *contact) find(scope *Scope, r Receipt) int {
	return slices.IndexFunc(c.open, func(o Open) bool {
		return o.receipt.Granted == r.Granted && o.receipt.Number == r.Number && o.key == scope.Key
	})
}

// Open lists a request that was granted.
func (cs *Contacts) Open(scope *Scope, r Receipt) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c := cs.getLocked(scope)
	c.offerEnds, c.sentAt = 0, r.Granted
	i := len(c.open)
	for i > 0 && c.open[i-1].receipt.Granted > r.Granted {
		i--
	}
	c.unanswered++
	c.open = slices.Insert(c.open, i, Open{receipt: r, key: scope.Key, route: scope.Route, after: c.passedAt, crowd: c.unanswered})
}

// Observe takes in the first answer to an open request. Unless that is a pass
// from a quiet server, it calls report, which is to hand it to State.Observe.
func (cs *Contacts) Observe(a *Answer, report func() (now int64, e Effect, err error)) (e Effect, err error) {
	handsOver := a.Speaks() && (!a.Receipt.Tracked || a.Scope.Key != "" && a.Outcome.refused())
	if handsOver {
		cs.handover.Lock()
		defer cs.handover.Unlock()
	} else {
		cs.handover.RLock()
		defer cs.handover.RUnlock()
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c := cs.getLocked(&a.Scope)
	i := c.find(&a.Scope, a.Receipt)
	if i < 0 || c.open[i].answered {
		return e, nil
	}
	tracked := c.open[i].receipt.Tracked
	a.Crowd = c.open[i].crowd
	if handsOver {
		a.Others = slices.Delete(slices.Clone(c.open), i, i+1)
		for j := range c.open {
			o := &c.open[j]
			o.receipt.Tracked, o.holds = true, o.answered
		}
	}
	var now int64
	if tracked || a.Speaks() || a.Sign != "" || a.Outcome != Passed && a.Outcome != Lost {
		// Other requests stay held until the budget knows what the server said.
		cs.mu.Unlock()
		now, e, err = report()
		cs.mu.Lock()
		i = c.find(&a.Scope, a.Receipt)
	}
	if i >= 0 {
		c.open[i].answered, c.open[i].holds, c.unanswered = true, e.Holds, c.unanswered-1
		if a.Outcome == Passed {
			c.followedAt = max(c.followedAt, c.open[i].after)
		}
	}
	c.found = c.found || e.Found
	c.observe(max(now, a.Receipt.Granted), a)
	e.Refusal.PassedAt, e.Refusal.FollowedAt = max(e.Refusal.PassedAt, c.passedAt), c.followedAt
	return e, err
}

// Found returns the hosts whose limits this process saw found.
func (cs *Contacts) Found() (hosts []Scope) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for name, c := range cs.known {
		if c.found {
			hosts = append(hosts, Scope{Host: name.host, Credential: name.credential})
		}
	}
	return hosts
}

// Close forgets a request that has ended, and reports whether State.Release must follow.
func (cs *Contacts) Close(scope *Scope, r Receipt) (listed bool) {
	cs.handover.RLock()
	defer cs.handover.RUnlock()
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c := cs.getLocked(scope)
	i := c.find(scope, r)
	if i < 0 {
		return false
	}
	o := c.open[i]
	c.open = slices.Delete(c.open, i, i+1)
	if !o.answered {
		c.unanswered--
	}
	return o.holds || !o.answered && o.receipt.Tracked
}
