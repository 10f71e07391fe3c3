package feedback

import (
	"cmp"
	"math"
)

// A quota is the latest report of one limit, and what has been learned of its kind.
type quota struct {
	name, unit string
	routed     bool
	// trusted means that it is reported with successes too, and so warns in time.
	trusted          bool
	limit, remaining int64
	// The report was true at about at, and answered the request of this number.
	at, number int64
	// resetAt is when remaining stops being believed.
	resetAt int64
	// span is the stated time to reset, or else the window, or else zero.
	span   int64
	resets bool // span is a time to reset
	// owed is what requests that the report may not show have cost.
	owed float64
	// fell is how far it has lately fallen, over that many requests. Both sums fade.
	fell, requests float64
	// until is the end of the wait that the latest refusal brought, and refusals counts those in a row.
	until, refusals int64
	// However far off its reset is, one request tests it when testAfter has passed since the report or the last test.
	testAfter, testedAt int64
	// headroom is left unspent, since others have been seen to take the last of it.
	headroom float64
	// surprises counts its refusals on routes that were not known to draw on it.
	surprises int64

	bucket bucket
	window window
}

func (q *quota) mattersUntil() int64 {
	until := q.resetAt
	if q.headroom > 0 {
		until += min(q.window.least(), hour) // rebuildTime shrinks as requests go, and is never more
	}
	return max(until, q.until) + answerTime
}

func (q *quota) shift(step int64) {
	shift(step, &q.at, &q.resetAt, &q.testedAt, &q.until, &q.window.next, &q.window.referenceAt, &q.window.heldAt)
}

// usual returns how far the quota falls for each request, by its cost or by others' use.
func (q *quota) usual() float64 {
	cost := q.fell / max(q.requests, 1e-9)
	if q.unit == "" && cost < 1.2 {
		return 1
	}
	return cost
}

// costOf returns what must be left for req to go, and what to count for it.
func (q *quota) costOf(req *Request) (need, cost float64) {
	stated, usual := float64(req.Cost(q.unit)), q.usual()
	switch {
	case q.unit == "" && req.Scope.Host == "":
		return 1, max(stated, usual)
	case q.unit == "":
		return 1, usual
	case stated > 0:
		return stated, stated
	}
	// Costs vary, and a bucket loses nothing by staying a little above empty.
	need = 2 * usual
	if q.bucket.rate > 0 {
		need = min(q.requests, 4) * usual
	}
	if q.limit > 0 {
		need = min(need, max(usual, float64(q.limit)/2), float64(q.limit))
	}
	return max(need, 1), usual
}

// level returns what is thought to be left at now.
func (q *quota) level(now int64) float64 {
	level := float64(q.remaining) - q.owed
	switch {
	case q.bucket.rate > 0:
		return min(level+q.bucket.rate*seconds(now-q.at), float64(q.limit))
	case q.window.paced:
		return level + q.window.refill(q, now)
	}
	return level
}

// check holds back a request that the quota has no room for. answers says
// whether reports on the requests in flight are to be expected.
func (q *quota) check(v *Verdict, req *Request, answers bool, flying func(since int64) int64) {
	if q.bucket.kind == rapid {
		return // the learner finds its rate
	}
	v.holdBack(q.until, margin)
	now, reserve := v.now, max(float64(req.Reserve(q.limit)), q.unspent())
	need, cost := q.costOf(req)
	spare := q.level(now) - reserve - need
	fit := func(spare float64) int64 { return 1 + int64(min(spare/max(cost, 1e-9), 1e15)) }
	soon := answers && flying(now-arrivalTime) > 0
	if w := &q.window; w.paced && now >= w.next {
		v.Room = min(v.Room, 1+min(now-w.next, catchUp)/max(w.gap(q), 1))
	} else if w.paced {
		v.holdBack(w.next, 0)
	}
	switch rate := q.bucket.rate; {
	case spare < 0 && now >= q.testAt() && now < q.resetAt:
		v.Room = min(v.Room, 1)
	case rate > 0 && q.bucket.kind == presumed && soon && float64(q.remaining)-q.owed < reserve+need:
		v.admit(0) // the answers may show that it is a window after all
	case rate > 0:
		// The margin's worth of refill stays unspent, unless the bucket is too small for that.
		short := min(rate*seconds(margin), max(float64(q.limit)-reserve-need, 0)/2) - spare
		short = min(short, float64(q.limit)-q.level(now))
		if short <= 1e-6 {
			v.Room = min(v.Room, fit(-short))
		} else if due := now + timeFor(short, rate); soon && due > now+answerPoll {
			v.admit(0)
		} else {
			v.holdBack(min(due, max(q.testAt(), now+1)), min(margin, due-now))
		}
	case spare >= 0 && (now < q.resetAt || q.window.paced):
		v.Room = min(v.Room, fit(spare))
	case now < q.resetAt && soon && (float64(q.remaining) >= reserve+need || q.window.paced):
		// Requests in flight may be counted twice until they are answered.
		v.admit(0)
	case now < q.resetAt && q.window.paced:
		v.holdBack(min(q.resetAt, q.window.refilledAt(q, now, -spare)), margin)
	case now < q.resetAt:
		// A deadline does not count so short a delay.
		v.holdBack(min(q.resetAt+q.rebuildTime(), q.testAt()), margin+min(q.rebuildTime(), second))
	case v.holdBack(q.resetAt+q.rebuildTime(), margin):
	case answers:
		// A quota need not be full after its reset, so one request finds out.
		v.admit(max(fit(float64(q.remaining)-reserve-need), 1) - flying(now-answerTime))
	case q.limit > 0 && q.unit == "":
		v.admit(max(q.limit-int64(reserve), 1) - flying(max(q.resetAt, now-arrivalTime)))
	}
}

// unspent returns the headroom to leave. A paced window leaves half of it by its pace.
func (q *quota) unspent() float64 {
	if q.window.paced {
		return math.Floor(q.headroom / 2)
	}
	return math.Round(q.headroom)
}

// misleads reports whether the most headroom has not ended the refusals, as when another window is hidden behind this one.
func (q *quota) misleads() bool { return q.limit > 0 && q.headroom > 0.49*float64(q.limit) }

func (q *quota) testAt() int64 {
	return max(q.at, q.testedAt) + cmp.Or(q.testAfter, longestRefusal) + margin
}

// rebuildTime is how long after its reset a sliding window takes to free the headroom, or one request.
func (q *quota) rebuildTime() int64 {
	short := min(math.Round(q.headroom), q.headroom+1-float64(q.remaining))
	if short <= 0 && q.remaining == 0 && (q.bucket.kind == resetting || q.bucket.kind == draining) && q.window.least() > shortWindow {
		// A window that drains is still full at its reset, and the reset may have been rounded down.
		// The wait is for one request's share of the window, or a tenth of it at most.
		return second + q.window.longest/max(q.limit, 10)
	}
	if q.limit <= 0 || short <= 0 || q.window.paced {
		return 0
	}
	return min(int64(short/float64(q.limit)*float64(q.window.least())), hour)
}

func (q *quota) spend(now int64, req *Request) {
	_, cost := q.costOf(req)
	if stated := req.Cost(q.unit); q.unit != "" && stated > 0 {
		q.note(float64(stated), 1)
	}
	if q.bucket.rate > 0 {
		// What overflowed while the bucket was full is gone.
		q.owed = float64(q.remaining) + q.bucket.rate*seconds(now-q.at) - q.level(now)
	}
	q.owed, q.headroom = q.owed+cost, q.headroom*0.998
	q.window.spend(q, now)
	if now >= q.testAt() {
		q.testedAt = now
	}
}

// note adds a sample of how fast the quota falls.
func (q *quota) note(fell, requests float64) {
	fade := math.Pow(0.97, requests)
	q.fell, q.requests = max(q.fell*fade+fell, 0), q.requests*fade+requests
}

// update takes in a report. flying counts the requests that it may not show, and inTurn means that
// its request went after the previous answer. If no requests overlapped, it returns how far the quota fell.
func (q *quota) update(now int64, report *Quota, f flight, flying int64, inTurn bool) (fell int64) {
	remaining, at := max(report.Remaining, 0), max(f.at, now-250*millisecond)
	refills := q.bucket.rate > 0 || q.window.paced
	// Answers that overlap may come in any order. Where nothing comes back
	// before the reset, the lowest is the latest.
	latest := inTurn || f.at >= q.resetAt || remaining <= q.remaining
	if refills {
		// Of two requests that set out together, either may have arrived first.
		overtook := 0 <= f.at-q.at && f.at-q.at < margin && remaining > q.remaining
		latest = inTurn || f.number > q.number && !overtook || remaining < q.remaining && f.at >= q.at-4*margin
	} else if !latest && report.Reset > 0 && f.number > q.number {
		latest = now+int64(report.Reset) > q.resetAt+second
	}
	q.bucket.observe(report, f.at >= q.resetAt)
	if !latest {
		q.owed = max(q.owed-q.usual(), 0)
		return 0
	}
	// A report that comes soon after a reset, and names the next, shows what the last window has left behind.
	if reset := int64(report.Reset); q.resets && q.unit == "" && reset > shortWindow && now+reset-q.resetAt > shortWindow && at-q.resetAt < reset {
		q.bucket.begin(report.Limit-remaining-flying-1, report.Reset, q.remaining == 0)
	}
	if drop, n := float64(q.remaining-remaining), float64(f.number-q.number); q.at == 0 {
		if q.unit != "" && report.Limit > 0 {
			// Others may have spent some of it, so the first guess is kept small.
			q.note(min(float64(report.Limit-remaining), float64(report.Limit)/8), 1)
		}
	} else if refill := q.bucket.rate * seconds(at-q.at); q.bucket.rate > 0 && n > 0 {
		q.note(min(drop+refill, float64(report.Limit-remaining)+refill*min(n-1, 1)), n)
	} else if drop >= 0 && f.at < q.resetAt {
		q.note(drop, max(n, 0))
	}
	if inTurn && q.unit == "" && flying == 0 && f.at < q.resetAt {
		fell = q.remaining - remaining
	}
	q.limit, q.remaining, q.at, q.number = report.Limit, remaining, at, max(q.number, f.number)
	q.routed, q.span, q.resets = report.Routed, 0, false
	switch {
	case 0 < report.Reset && report.Reset <= MaxServerWait:
		q.span, q.resets = int64(report.Reset), true
	case 0 < report.Window && report.Window <= MaxServerWait && report.Reset == Unknown:
		q.span = int64(report.Window)
	}
	q.resetAt = now + q.span + margin
	if q.span == 0 {
		q.resetAt += second
	}
	q.owed = float64(flying) * q.usual()
	q.window.spent = q.window.spent || float64(remaining) <= q.owed
	return fell
}

// empty reports whether the quota is too low for a usual request.
func (q *quota) empty(report *Quota) bool {
	return report.Remaining <= 0 || q.unit != "" && float64(report.Remaining) < 2*q.usual()
}

// refused obeys a refusal that this quota explains.
func (q *quota) refused(now int64, f flight, stated int64) {
	if f.at >= q.until {
		q.refusals++
		if q.trusted {
			q.headroom = min(1.5*q.headroom+max(q.usual(), 1), float64(max(q.limit, 0))/2)
		}
	}
	wait := min(stated, longestRefusal)
	if q.refusals > 2 {
		wait = max(wait, doubled(second, q.refusals-2, minute))
	}
	q.until = max(q.until, now+wait+margin)
	q.bucket.refused()
}

// obey lets a stated wait outrank the time until an empty quota is full.
func (q *quota) obey(now, stated int64) {
	q.resetAt = min(q.resetAt, now+stated+margin)
	if q.bucket.rate > 0 {
		q.owed = min(q.owed, q.bucket.rate*seconds(stated)-1)
	}
}
