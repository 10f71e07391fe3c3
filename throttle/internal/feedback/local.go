package feedback

import (
	"cmp"
	"fmt"
	"math"
	"strings"
)

const (
	// A first request goes alone for this long, or for longer if there is no spec to go by.
	aloneTime, aloneTimeUnlimited = 300 * millisecond, 2 * second
	// slowAnswer is when a request that has not been refused is taken to have passed.
	slowAnswer = second
	// passesPerPlace is how many passes let one more request fly in a slow start.
	passesPerPlace = 10
	// offerTime is how long scarce room is kept for the key that was told of it.
	offerTime = 100 * millisecond
	// maxDenials in a row stop a server, so that an expired token does not burn the quota.
	maxDenials = 10
	// stopTime is how long a server stays stopped for a process that keeps running.
	stopTime = minute
	// After maxFailures server errors in a row, requests go one by one, ever further apart.
	maxFailures, longestFailureWait = 8, 5 * second
)

// Check adds the process's own holds to v.
func (cs *Contacts) Check(v *Verdict, scope *Scope, unlimited bool) {
	if scope.Host == "" {
		return
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c, own := cs.getLocked(scope), allow(v.now)
	// The clock may have been set back.
	c.until, c.offerEnds = min(c.until, v.now+stopTime), min(c.offerEnds, v.now+offerTime)
	for _, at := range []*int64{&c.sentAt, &c.passedAt, &c.followedAt} {
		*at = min(*at, v.now+second)
	}
	switch {
	case own.holdBack(c.until, 0):
		own.Final, own.Reason = c.stopped, c.reason
	case c.failures >= maxFailures:
		own.admit(1 - c.unansweredSince(v.now-longestFailureWait))
	case c.denials > 0:
		own.admit(max(maxDenials-c.denials, 1) - c.unanswered)
	}
	if cs.slowly && !v.informed {
		c.checkSlowStart(&own, v.quietPasses, unlimited)
	}
	// Keys wait apart, and must not all take the same room before one of them is listed.
	if own.Room > 0 && own.Room < maxDenials && v.Room > 0 {
		if v.now >= c.offerEnds {
			c.offeredTo, c.offerEnds = strings.Clone(scope.Key), v.now+offerTime
		} else if c.offeredTo != scope.Key {
			own.admit(0)
		}
	}
	v.add(&own, true)
}

// checkSlowStart holds back what would fly beyond the slow start's window.
func (c *contact) checkSlowStart(v *Verdict, quietPasses int64, unlimited bool) {
	if c.sentAt == 0 {
		c.passed = quietPasses // an earlier run has done that much
	}
	if c.untimed != 0 {
		// Answers come without a time, so the next decision supplies it.
		c.took, c.untimed = min(cmp.Or(c.took, slowAnswer), max(v.now-c.untimed, 1)), 0
	}
	alone, flying := aloneTime, c.unanswered
	if unlimited {
		alone = aloneTimeUnlimited
	}
	if c.passedAt == 0 && c.unansweredSince(v.now-alone) == flying {
		v.admit(1 - flying)
		return
	}
	if !unlimited {
		return
	}
	n := float64(c.passed) / passesPerPlace
	window, recent := min(1+n+n*n/50, 1e9), c.unansweredSince(v.now-slowAnswer)
	if recent > 0 && isUsualLimit(c.passed+flying-1) {
		v.admit(0) // the latest request is the likeliest to be refused, so none follows it unanswered
	}
	// Each slow request makes room for one more, as well as giving up its own.
	v.admit(int64(math.Ceil(window)) + (flying - recent) - recent)
	// Sent evenly, fewer are refused together when the limit is met.
	gap := int64(float64(c.took) / window)
	switch {
	case gap < 2*millisecond:
	case flying == 0:
		v.Room = min(v.Room, 1)
	case !v.holdBack(c.sentAt+gap, gap):
		v.Room = min(v.Room, max((v.now-c.sentAt)/gap, 1))
	}
}

// isUsualLimit reports whether n is 10, 20, 30, 50 or 60, or one of those with more zeros.
func isUsualLimit(n int64) bool {
	for n >= 100 && n%10 == 0 {
		n /= 10
	}
	return n > 0 && n%10 == 0 && 300%n == 0
}

func (c *contact) observe(now int64, a *Answer) {
	stop := func(reason string) { c.until, c.stopped, c.reason = now+stopTime, true, reason }
	if a.Sign != "" {
		c.suspects++
		// It takes several such failures to suspect a limit, so the slow start begins again, once.
		// It goes on past the first, which would otherwise stay alone and be taken for the item's fault.
		if c.suspects == 2 {
			c.passed = 0
		}
	}
	switch a.Outcome {
	case Passed:
		c.denials, c.failures, c.waits = 0, 0, 0
		if a.Sign == "" {
			c.passed++
		}
		c.untimed = a.Receipt.Granted
		if !c.stopped {
			c.until = 0
		}
	case Denied:
		c.denials++
		if c.denials >= maxDenials {
			stop(because(fmt.Sprintf("%s denied %d requests in a row; check the credentials", a.Scope.Host, maxDenials), a.Reason))
		}
	case Exhausted:
		stop(because(a.Scope.Host+" refuses for a reason that waiting will not cure", a.Reason))
		if a.Unexplained {
			c.reason = a.Reason
		}
	case Failed:
		c.failures++
		if c.failures >= maxFailures && now >= c.until {
			c.waits++
			c.until, c.stopped, c.reason = now+doubled(second/10, c.waits-1, longestFailureWait), false, a.Reason
		}
	default:
		return
	}
	c.passedAt = max(c.passedAt, a.Receipt.Granted)
}
