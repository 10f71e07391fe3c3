package ledger

import (
	"slices"

	"github.com/thr/thr/throttle/internal/feedback"
	"github.com/thr/thr/throttle/internal/meter"
)

// keyGridPeriods is how long a key's interval grid survives idling, which
// bounds the idle keys on record by a multiple of the live ones.
const keyGridPeriods = 16

// An account is what the root and each key have: a limit, and spending.
type account struct {
	perKey bool
	limit  limit
	// rules are the account's own. A key counts in the root's keyRules too.
	rules    listing
	counters meter.Counters
	gauge    gauge
	// open lists running work. A key lists only what may give something back.
	open []openGrant
	// dropped counts the events that were dropped since the last grant.
	dropped int64
	// last is the latest instant seen.
	last int64
	// generation is when the budget was last reset or removed. Spending of an earlier one is void.
	generation int64
	// lostAt is when the record was found beyond repair, if ever.
	lostAt  int64
	lineage lineage
	unknown []section
	// recordSize is the length of its last record, which the next will be near.
	recordSize int
	// changes is nil in memory.
	changes *changes
}

// A root is the state that all of a budget's callers share.
type root struct {
	account
	keyRules listing // windows that apply to each key
	// A key is live while a window counts its spending. Some are kept longer, for their history.
	liveKeys, keptKeys keyCount
	tickets            []ticket // in order of arrival
	servers            feedback.State
	scale              PressureScale

	pausedUntil, lastTicket int64
	// revision changes whenever a wait may have become shorter.
	revision int64
	// keep is how long the record outlives its spending.
	keep int64
	// absent means that there is no budget: it was removed, or never made.
	absent bool
	// removedAt is the generation that the last removal began. Limits of keys from before it are void.
	removedAt int64
}

// A key is the state of one key.
type key struct {
	account
	root *root
	// name is not stored. label is what is shown for it, and hash is how tickets and grants name it.
	name, label string
	hash        uint64
	// known means that the budget holds the key, which was not made just for a question.
	known bool
	// liveUntil and keptUntil name the groups of the root's counts that this key is in.
	liveUntil, keptUntil int64
	// brought lists the shapes of the rules that its callers have brought for it.
	brought []uint64
}

// unusedHash stands for a key that no grant or ticket names.
const unusedHash = 1

func (r *root) newKey() *key { return &key{account: account{perKey: true}, root: r, hash: unusedHash} }

// listingOf returns the rules over all spending, or those for each key.
func (r *root) listingOf(perKey bool) *listing {
	if perKey {
		return &r.keyRules
	}
	return &r.rules
}

// keepsKeyHistory reports whether the budget outlives its spending, so that a later window may want each key's.
func (r *root) keepsKeyHistory() bool { return r.keep > 0 || r.limit.origin == Set }

func (k *key) allRules() []*meter.Rule {
	if len(k.rules.rules) == 0 {
		return k.root.keyRules.rules
	}
	return slices.Concat(k.root.keyRules.rules, k.rules.rules)
}

// forget clears an account's spending. Running work stays, with nothing to give back.
func (a *account) forget() {
	a.counters, a.gauge, a.dropped, a.lostAt = nil, gauge{}, 0, 0
	for i := range a.open {
		a.open[i].reserved, a.open[i].receipts = nil, nil
	}
}

// void forgets all that a reset does.
func (r *root) void() {
	r.forget()
	r.servers, r.pausedUntil, r.liveKeys, r.keptKeys = feedback.State{}, 0, keyCount{}, keyCount{}
}

// void forgets a key's spending from before a reset, and its limit too after a removal.
func (k *key) void() {
	if k.generation < k.root.removedAt {
		k.limit, k.rules = limit{}, listing{}
	}
	k.forget()
	k.generation, k.liveUntil, k.keptUntil, k.brought = k.root.generation, 0, 0, nil
	k.changes.needLatest() // entries that it has not seen are void too
}

// shift moves the account back if the clock was set back to now, by over a second. It returns the step.
func (a *account) shift(now int64) (step int64) {
	step = a.last - now
	if step <= meter.Second {
		return 0
	}
	a.counters.Shift(step, now)
	a.gauge.start, a.gauge.end = a.gauge.start-step, a.gauge.end-step
	a.last, a.lostAt, a.rules.setAt = now, max(a.lostAt-step, 0), min(a.rules.setAt, now)
	for i := range a.open {
		// Its receipts now name other dates, so its reservation stands.
		o := &a.open[i]
		o.at, o.lapses, o.reserved, o.receipts = o.at-step, max(o.lapses-step, min(o.lapses, 1)), nil, nil
	}
	return step
}

// rewind is shift for all that the root holds.
func (r *root) rewind(now int64) int64 {
	step := r.shift(now)
	if step > 0 {
		r.servers.Shift(step)
		r.liveKeys.shift(step)
		r.keptKeys.shift(step)
		r.pausedUntil, r.keyRules.setAt, r.tickets = max(r.pausedUntil-step, 0), min(r.keyRules.setAt, now), nil
		r.revision++
	}
	return step
}

func (k *key) rewind(now int64) int64 {
	step := k.shift(now)
	k.liveUntil, k.keptUntil = max(k.liveUntil-step, 0), max(k.keptUntil-step, 0)
	return step
}

// gridGrace returns how long an interval grid should survive idling: at most so many periods.
func gridGrace(rules []*meter.Rule, periods int64) (grace int64) {
	for _, r := range rules {
		if r.Kind == meter.Interval {
			grace = max(grace, min(max(meter.Scale(periods, r.Period, 1), 600*meter.Second), lapse))
		}
	}
	return grace
}

// mattersUntil returns when the root's record may be thrown away.
func (r *root) mattersUntil() int64 {
	if r.limit.origin == Set || len(r.limit.keyUnits) > 0 {
		return meter.MaxInstant
	}
	until := max(r.counters.IdleAt(), r.last) + gridGrace(r.rules.rules, lapse)
	until = max(until, r.pausedUntil, r.servers.MattersUntil(), r.liveKeys.until(), r.keptKeys.until())
	// Keys from before a reset are void only while the root remembers the reset.
	until = max(until, r.generation+r.keyRules.span())
	if grace := gridGrace(r.keyRules.rules, lapse); grace > 0 {
		until = max(until, r.last+r.keyRules.span()+grace)
	}
	if r.lostAt > 0 {
		// The windows were lost too, and their callers may be a while coming back.
		until = max(until, r.lostAt+32*meter.Day)
	}
	for _, o := range r.open {
		until = max(until, o.lapses)
		if o.lapses == 0 {
			until = max(until, r.last+366*meter.Day) // only its lock knows when it ends
		}
	}
	for _, t := range r.tickets {
		until = max(until, t.lapses)
	}
	if r.absent {
		return until
	}
	return min(until, meter.MaxInstant) + max(r.keep, ticketLife)
}

// mattersUntil returns when the key may be thrown away. With keepsGrid, an idle interval grid matters for a while.
func (k *key) mattersUntil(keepsGrid bool) int64 {
	r := k.root
	switch {
	case k.limit.origin == Set && k.generation >= r.removedAt:
		return meter.MaxInstant
	case k.generation < r.generation:
		return 0
	}
	// Only a grant moves liveUntil, but a repair or a new window fills counters too.
	until := max(k.liveUntil, k.keptUntil, k.gauge.end, k.counters.IdleAt())
	if keepsGrid {
		until = max(until, max(k.liveUntil, k.last)+gridGrace(r.keyRules.rules, keyGridPeriods))
	}
	return until
}
