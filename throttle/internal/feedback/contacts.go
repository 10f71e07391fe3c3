package feedback

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
)

const (
	// maxContacts bounds the servers remembered, beyond those with open requests.
	maxContacts = 10_000
	// A first request goes alone for this long, or for longer if there is no spec to go by.
	aloneTime, aloneTimeUnlimited = 300 * millisecond, 2 * second
	// slowAnswer is when a request that has not been refused is taken to have passed.
	slowAnswer = second
	// passesPerPlace is how many passes let one more request fly in a slow start.
	passesPerPlace = 10
	offerTime      = 100 * millisecond
	// maxDenials in a row stop a server, so that an expired token does not burn the quota.
	maxDenials = 10
	// stopTime is how long a server stays stopped for a process that keeps running.
	stopTime = minute
	// After maxFailures server errors in a row, requests go one by one, ever further apart.
	maxFailures, longestFailureWait = 8, 5 * second
)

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
	// holds means that State lists it until it ends.
	holds bool
}

type contact struct {
	open       []Open // in the order of their grants
	unanswered int64
	// sentAt is the latest grant, and took is the least time that a pass has taken, up to slowAnswer.
	sentAt, took int64
	// timing is the grant of a pass that has just been answered.
	timing int64
	// Scarce room is kept for one key until its request is granted, or until offerEnds.
	offeredTo string
	offerEnds int64
	passed    int64
	passedAt  int64
	// denials and failures are counted in a row, as are the waits that failures brought.
	denials, failures, waits int64
	until                    int64
	stopped                  bool
	reason                   string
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

// Check adds the process's own holds to v.
func (cs *Contacts) Check(v *Verdict, scope *Scope, unlimited bool) {
	if scope.Host == "" {
		return
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c, own := cs.getLocked(scope), allow(v.now)
	flying := c.unanswered
	if c.sentAt == 0 {
		c.passed = v.quietPasses // an earlier run has done that much of the slow start
	}
	if c.timing != 0 {
		// Answers come without a time, so the next decision supplies it.
		c.took, c.timing = min(cmp.Or(c.took, slowAnswer), max(v.now-c.timing, 1)), 0
	}
	switch {
	case own.hold(c.until, 0):
		own.Final, own.Reason = c.stopped, c.reason
	case c.failures >= maxFailures:
		own.share(1 - c.since(v.now-longestFailureWait))
	case c.denials > 0:
		own.share(max(maxDenials-c.denials, 1) - flying)
	}
	switch recent := c.since(v.now - slowAnswer); {
	case !cs.slowly || v.informed:
	case c.passedAt == 0 && !unlimited:
		if c.since(v.now-aloneTime) == flying {
			own.share(1 - flying)
		}
	case c.passedAt == 0 && flying > 0 && c.since(v.now-aloneTimeUnlimited) == flying:
		own.share(0)
	case unlimited:
		// Sent evenly, fewer are refused together when the limit is met.
		window := c.window()
		own.share(int64(math.Ceil(window)) + (flying - recent) - recent)
		if gap := int64(float64(c.took) / window); gap >= 2*millisecond && flying > 0 && !own.hold(c.sentAt+gap, gap) {
			own.Room = min(own.Room, max((v.now-c.sentAt)/gap, 1))
		}
	}
	// Keys wait apart, and must not all take the same room before one of them is listed.
	if own.Room > 0 && own.Room < maxDenials && v.Room > 0 {
		if v.now >= c.offerEnds {
			c.offeredTo, c.offerEnds = strings.Clone(scope.Key), v.now+offerTime
		} else if c.offeredTo != scope.Key {
			own.share(0)
		}
	}
	v.add(&own, true)
}

// window is how many requests a slow start allows in flight.
func (c *contact) window() float64 {
	n := float64(c.passed) / passesPerPlace
	return min(1+n+n*n/50, 1e9)
}

// since counts the unanswered requests that were granted from a time on.
func (c *contact) since(at int64) (n int64) {
	for i := len(c.open) - 1; i >= 0 && c.open[i].receipt.Granted >= at; i-- {
		if !c.open[i].answered {
			n++
		}
	}
	return n
}

// find returns the index of an open request, or -1.
func (c *contact) find(scope *Scope, r Receipt) int {
	for i := range c.open {
		if o := &c.open[i]; o.receipt.Granted == r.Granted && o.receipt.Number == r.Number && o.key == scope.Key {
			return i
		}
	}
	return -1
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
	c.open, c.unanswered = slices.Insert(c.open, i, Open{receipt: r, key: scope.Key, route: scope.Route}), c.unanswered+1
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
	if handsOver {
		a.Others = slices.Delete(slices.Clone(c.open), i, i+1)
		for j := range c.open {
			o := &c.open[j]
			o.receipt.Tracked, o.holds = true, o.answered
		}
	}
	var now int64
	if tracked || a.Speaks() || a.Outcome != Passed && a.Outcome != Lost {
		// Other requests stay held until the budget knows what the server said.
		cs.mu.Unlock()
		now, e, err = report()
		cs.mu.Lock()
		i = c.find(&a.Scope, a.Receipt)
	}
	if i >= 0 {
		c.open[i].answered, c.open[i].holds, c.unanswered = true, e.Holds, c.unanswered-1
	}
	c.observe(max(now, a.Receipt.Granted), a)
	e.Refusal.PassedAt = max(e.Refusal.PassedAt, c.passedAt)
	return e, err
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
	if c.open = slices.Delete(c.open, i, i+1); !o.answered {
		c.unanswered--
	}
	return o.holds || !o.answered && o.receipt.Tracked
}

func (c *contact) observe(now int64, a *Answer) {
	stop := func(reason string) { c.until, c.stopped, c.reason = now+stopTime, true, reason }
	switch a.Outcome {
	case Passed:
		c.passed, c.denials, c.failures, c.waits = c.passed+1, 0, 0, 0
		if c.timing = a.Receipt.Granted; !c.stopped {
			c.until = 0
		}
	case Denied:
		if c.denials++; c.denials >= maxDenials {
			stop(because(fmt.Sprintf("%s denied %d requests in a row; check the credentials", a.Scope.Host, maxDenials), a.Reason))
		}
	case Exhausted:
		stop(because(a.Scope.Host+" refuses for a reason that waiting will not cure", a.Reason))
	case Failed:
		if c.failures++; c.failures >= maxFailures && now >= c.until {
			c.waits++
			c.until, c.stopped, c.reason = now+doubled(second/10, c.waits-1, longestFailureWait), false, a.Reason
		}
	default:
		return
	}
	c.passedAt = max(c.passedAt, a.Receipt.Granted)
}
