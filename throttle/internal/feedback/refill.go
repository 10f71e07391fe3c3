package feedback

import "time"

// rounding is how far off a reset may be: it and the server's clock both come in whole seconds.
const rounding = 2 * second

// A bucket is what is known of a quota whose reset means "full again". Its
// time to reset grows with its use, where a window's stays put or shrinks.
type bucket struct {
	// rate is what comes back each second. It is zero for a window.
	rate float64
	kind kind
	// The report that later ones are compared with.
	used, reset int64
}

type kind int64

const (
	presumed  kind = iota // only the names of its headers say what it is
	refilling             // a bucket
	resetting             // a window
	draining              // a window that still counts part of the one before, ever less until its reset
	undrained             // a window that has been shown not to
	rapid                 // refills so fast that a reset in whole seconds says nothing of its rate
)

// observe tells a bucket from a window, by whether the reset grows with the use.
func (b *bucket) observe(report *Quota, afterReset bool) {
	used, reset := report.Limit-max(report.Remaining, 0), int64(report.Reset)
	if report.Limit <= 0 || used <= 0 || reset <= 0 || report.Reset > MaxServerWait || b.kind >= draining {
		return
	}
	grain := rounding
	if report.Refills && report.Reset%time.Second != 0 {
		grain = 0
	}
	switch {
	case b.used == 0 || used <= b.used || afterReset:
		b.used, b.reset = used, reset
	case used <= 2*b.used || b.kind == resetting && !report.Refills:
	case reset > b.reset+b.reset/2+grain && reset/used < 2*(b.reset+grain)/b.used:
		b.kind = refilling
	case reset <= b.reset && reset > 2*grain:
		b.kind = resetting
	}
	b.rate = 0
	if b.kind == refilling || b.kind == presumed && report.Refills {
		// What remains was rounded down, so one less may have been used.
		b.rate = float64(max(used-1, 1)) / seconds(reset)
	}
}

// begin takes in the first report of a long window. carried is what it still counts from the window before.
func (b *bucket) begin(carried int64, reset time.Duration, wasEmpty bool) {
	switch {
	case b.kind >= undrained || b.kind != draining && b.rate > 0:
	case b.kind == draining || carried > 0:
		b.kind, b.rate = draining, float64(max(carried, 0))/reset.Seconds()
	case wasEmpty:
		b.kind = undrained
	}
}

// refused makes a bucket that was only inferred show itself again.
func (b *bucket) refused() {
	if b.kind == refilling {
		*b = bucket{}
	}
}

// shortWindow is the longest window that is paced. In a longer one, the half second
// that a rounded reset wastes is under a tenth, which is less than pacing costs a short job.
const shortWindow = 5 * second

// catchUp is how much lateness a paced window makes up for. Timers and remote stores are that late.
const catchUp = 50 * millisecond

// A window finds the length of a short window, so that once it has run out it
// can be paced evenly, and never has to wait for a reset in whole seconds.
//
// One request is the reference. When the quota counts fewer requests than were sent
// from the reference on, the reference has left the window.
type window struct {
	// next is when a paced request may go.
	next int64
	// period is the window's length, or zero. longest is the furthest reset stated.
	period, longest int64
	spent           bool // the quota has run out in this spell of work
	paced           bool
	// The reference's grant and number, and what was in use then. At heldAt it still counted.
	referenceAt, referenceNumber, referenceUsed, heldAt int64
	// lead is how long before the reference a fixed window may have begun.
	lead int64
}

// observe takes in the report on a request that passed. late counts the earlier
// requests that may not have reached the server yet. tooSoon means that each request
// leaves the count before the next one comes, though the reset is a second off.
func (w *window) observe(report *Quota, f flight, late int64) (tooSoon bool) {
	used := report.Limit - max(report.Remaining, 0)
	if report.Limit <= 0 || report.Unit != "" || f.number <= w.referenceNumber && w.referenceAt != 0 {
		return false
	}
	if used <= 1 {
		w.longest = 0 // a fresh window shows its own length
	}
	w.longest = max(w.longest, int64(report.Reset), int64(report.Window)+rounding*min(int64(report.Window), 1))
	switch since := f.number - w.referenceNumber; {
	case w.referenceAt == 0:
	case used > since:
		w.heldAt = max(w.heldAt, f.at)
		return false
	case used+late > since || f.at-w.referenceAt <= 4*margin:
		return false
	default:
		nearlyEmpty := used <= 1+report.Limit/4
		w.measure(w.heldAt-w.referenceAt, f.at-w.referenceAt, nearlyEmpty)
		// If the window is nearly empty, it may be a fixed one that began before the new reference.
		w.lead = f.at - w.heldAt
		if !nearlyEmpty {
			w.lead = 0
		}
		tooSoon = w.period < second && report.Reset == time.Second && w.heldAt == w.referenceAt && max(used, w.referenceUsed) <= 1
		// A fixed window lets a request go so soon, and frees nothing more before its end. Under an even
		// pace it is then nearly empty, where a weighted one is not.
		if (nearlyEmpty || !w.paced) && f.at-w.referenceAt+margin < w.period {
			used = 1
		}
	}
	w.referenceAt, w.referenceNumber, w.referenceUsed, w.heldAt = f.at, f.number, used, f.at
	return tooSoon
}

// least is the shortest window that fits the server's own times.
func (w *window) least() int64 { return max(w.longest-rounding, 0) }

// pace starts or stops the pacing, after a request that was granted at a time.
func (w *window) pace(q *quota, at int64) {
	was := w.paced
	// Resets that are all under a second can simply be waited for, unless they were
	// rounded down. That shows when the quota is empty although its reset has passed.
	rounded := was || w.longest == 0 || w.longest > 3*second/4 || q.span == 0 && float64(q.remaining) <= q.unspent()
	short := w.period > 0 && max(w.period, w.least()) <= shortWindow && rounded
	w.paced = w.spent && q.bucket.rate == 0 && short
	if w.paced && !was {
		w.next = at + w.gap(q)
	}
}

// measure takes in that the window is longer than least, and at most most.
func (w *window) measure(least, most int64, nearlyEmpty bool) {
	// Windows are mostly whole seconds long. A weighted one that is in use can seem shorter than it is.
	whole := (most + margin/2) / second * second
	switch {
	case whole > 0 && whole > least-margin/2:
		most = whole
	case most < second && (w.period == 0 || !nearlyEmpty) || whole+second <= most+w.lead:
		most = whole + second
	default:
		most += w.lead
	}
	if w.period == 0 || most < w.period || least > w.period+margin/2 {
		w.period = max(most, w.least())
	}
	if w.longest > 0 {
		// Weighted windows count a request for up to two periods, but never state a reset beyond one.
		w.period = min(w.period, (w.longest+second-1)/second*second)
	}
}

// gap returns the time between paced requests.
func (w *window) gap(q *quota) int64 {
	return int64(float64(w.period+margin) / max(float64(q.limit)-q.headroom/2, 1))
}

func (w *window) spend(q *quota, now int64) {
	if w.paced && now-w.next > 2*w.period+2*second {
		w.spent, w.paced = false, false
	}
	if w.paced {
		if gap := w.gap(q); now-w.next <= catchUp+gap/8 {
			w.next = max(w.next, now-catchUp) + gap
		} else {
			w.next = now + gap // it had not been waiting for its turn
		}
	}
}

// refill returns what has left the window since the report: first what came
// before the reference, and then what was paced after it.
func (w *window) refill(q *quota, now int64) float64 {
	end := w.referenceAt + w.period
	before, after := max(min(now, end)-q.at, 0), max(now-max(q.at, end), 0)
	return (float64(w.referenceUsed-1)*float64(before) + float64(q.limit)*float64(after)) / float64(w.period)
}

// refilledAt returns when to look again for amount more.
func (w *window) refilledAt(q *quota, now int64, amount float64) int64 {
	return now + max(timeFor(amount, float64(q.limit)/seconds(w.period)), millisecond)
}
