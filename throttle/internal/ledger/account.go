package ledger

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/thr/thr/throttle/internal/feedback"
	"github.com/thr/thr/throttle/internal/meter"
)

// keyGridPeriods is how long a key's interval grid survives idling, which
// bounds the idle keys on record by a multiple of the live ones.
const keyGridPeriods = 16

// An account is what the root and each key have: a limit, and spending.
type account struct {
	limit limit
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
	// name is not stored. label is what is shown for it, and hash is how tickets and grants name it.
	name, label string
	hash        uint64
	// liveUntil and keptUntil name the groups of the root's counts that this key is in.
	liveUntil, keptUntil int64
	// brought lists the shapes of the rules that its callers have brought for it.
	brought []uint64
}

func keyHash(name string) uint64 { return xxhash.Sum64String(name) }

// listingOf returns the rules over all spending, or those for each key.
func (r *root) listingOf(perKey bool) *listing {
	if perKey {
		return &r.keyRules
	}
	return &r.rules
}

func (r *root) realign(now int64) { r.counters = r.counters.Aligned(r.rules.rules, now, r.lostAt) }

// keepsKeyHistory reports whether the budget outlives its spending, so that a later window may want each key's.
func (r *root) keepsKeyHistory() bool { return r.keep > 0 || r.limit.origin == Set }

func (r *root) mayHaveKeys() bool {
	return len(r.keyRules.rules) > 0 || len(r.limit.keyUnits) > 0 || r.keptKeys.count > 0
}

func (k *key) allRules(r *root) []*meter.Rule {
	if len(k.rules.rules) == 0 {
		return r.keyRules.rules
	}
	return slices.Concat(r.keyRules.rules, k.rules.rules)
}

// void forgets a key's spending from before a reset, and its limit too after a removal.
func (k *key) void(r *root) {
	old := *k
	*k = key{name: old.name, label: old.label, hash: old.hash}
	k.generation, k.lineage, k.changes = r.generation, old.lineage, old.changes
	if old.generation >= r.removedAt {
		k.limit, k.rules = old.limit, old.rules
	}
	k.changes.needLatest() // entries that it has not seen are void too
}

// setBack returns by how much the clock was set back since last, if by over a second.
func setBack(last, now int64) int64 {
	if last-now <= meter.Second {
		return 0
	}
	return last - now
}

// shift moves the account back by step, after the clock was set back to now.
func (a *account) shift(step, now int64) {
	a.counters.Shift(step, now)
	a.gauge.shift(step)
	a.last, a.lostAt, a.rules.setAt = min(a.last, now), max(a.lostAt-step, 0), min(a.rules.setAt, now)
	for i := range a.open {
		// Its receipts now name other dates, so its reservation stands.
		o := &a.open[i]
		o.at, o.lapses, o.reserved, o.receipts = o.at-step, max(o.lapses-step, min(o.lapses, 1)), nil, nil
	}
}

// rewind moves the root back if the clock was set back, and returns the step.
func (r *root) rewind(now int64) int64 {
	step := setBack(r.last, now)
	if step == 0 {
		return 0
	}
	r.shift(step, now)
	r.servers.Shift(step)
	r.liveKeys.shift(step)
	r.keptKeys.shift(step)
	r.pausedUntil, r.keyRules.setAt, r.tickets = max(r.pausedUntil-step, 0), min(r.keyRules.setAt, now), nil
	r.revision++
	return step
}

func (k *key) shift(step, now int64) {
	k.account.shift(step, now)
	k.liveUntil, k.keptUntil = max(k.liveUntil-step, 0), max(k.keptUntil-step, 0)
}

func (k *key) rewind(now int64) int64 {
	step := setBack(k.last, now)
	if step > 0 {
		k.shift(step, now)
	}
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
func (k *key) mattersUntil(r *root, keepsGrid bool) int64 {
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

func (a account) clone() account {
	a.rules, a.counters, a.open = a.rules.clone(), a.counters.Clone(), slices.Clone(a.open)
	a.lineage.shares, a.changes = slices.Clone(a.lineage.shares), nil
	return a
}

func (r root) clone() root {
	r.account, r.keyRules, r.servers, r.tickets = r.account.clone(), r.keyRules.clone(), r.servers.Clone(), slices.Clone(r.tickets)
	r.liveKeys.groups, r.keptKeys.groups = slices.Clone(r.liveKeys.groups), slices.Clone(r.keptKeys.groups)
	return r
}

func (k key) clone() *key {
	k.account, k.brought = k.account.clone(), slices.Clone(k.brought)
	return &k
}
