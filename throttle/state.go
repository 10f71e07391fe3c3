package throttle

import (
	"slices"

	"github.com/thr/thr/throttle/internal/feedback"
	"github.com/thr/thr/throttle/internal/meter"
)

// keyGridPeriods is how long a stored key's interval grid survives idling,
// which bounds the idle keys on record by a multiple of the live ones.
const keyGridPeriods = 16

// A root is the state that all of a budget's callers share.
type root struct {
	last     int64 // the latest instant seen
	counters meter.Ledger
	rules    listing // windows over all spending, in the order of the counters
	keyRules listing // windows that apply to each key
	limit    limit
	keys     liveKeys
	tickets  []ticket // in order of arrival
	open     []openGrant
	servers  feedback.State
	gauge    gauge
	scale    PressureScale

	pausedUntil, lastTicket int64
	// generation changes on a reset. Key records of another one are void.
	generation int64
	// revision changes whenever a wait may have become shorter.
	revision int64
	// lostAt is when the record was found beyond repair, if ever.
	lostAt int64
	// keep is how long the record outlives its spending.
	keep int64
	// removed marks the record that Remove leaves, so that nobody takes it for a loss.
	removed bool
	dropped int64
	prices  []string
	unknown []section
}

// A keyState is the spending of one key.
type keyState struct {
	counters         meter.Ledger
	last, generation int64
	// liveUntil names the group of live keys that counts this one.
	liveUntil int64
	dropped   int64
	*keyDetail
}

// A keyDetail is what a key of a private budget in memory does without.
type keyDetail struct {
	gauge gauge
	label string
	// open lists the grants that a log has settling in the key's counters.
	open    []openGrant
	unknown []section
}

func (k *keyState) detail() *keyDetail {
	if k.keyDetail == nil {
		k.keyDetail = &keyDetail{}
	}
	return k.keyDetail
}

// A view is what one update sees.
type view struct {
	root *root
	key  *keyState // nil without keys
	at   meter.Moment
	// keyLostAt is when the key's record was found beyond repair, if ever.
	keyLostAt int64
	// missing means that the store holds no root.
	missing bool
	// notes is nil unless the store keeps a log.
	notes *notes
}

func (v *view) now() int64 { return v.at.Now }

// ledger returns the key's counters or the root's. Without a key, it has none.
func (v *view) ledger(perKey bool) meter.Ledger {
	switch {
	case !perKey:
		return v.root.counters
	case v.key == nil:
		return nil
	}
	return v.key.counters
}

// begin clamps time that ran backwards, and voids a key from before a reset.
func (v *view) begin() {
	r := v.root
	r.last = max(r.last, v.at.Now)
	v.at = meter.Moment{Now: r.last, Late: max(r.last, v.at.Late)}
	if k := v.key; k != nil {
		if k.generation != r.generation {
			*k = keyState{generation: r.generation}
		}
		k.last = r.last
	}
}

func (v *view) alignKey() {
	v.key.counters.Align(v.root.keyRules.rules, v.at.Now, max(v.root.lostAt, v.keyLostAt))
}

func (r *root) listing(perKey bool) *listing {
	if perKey {
		return &r.keyRules
	}
	return &r.rules
}

func (r *root) countsPlaces() bool {
	return r.rules.hasKind(meter.Places) || r.keyRules.hasKind(meter.Places)
}

func (r *root) realign(now int64) { r.counters.Align(r.rules.rules, now, r.lostAt) }

// setBack returns by how much the clock was set back since last, if by over a second.
func setBack(last, now int64) int64 {
	if last-now <= meter.Second {
		return 0
	}
	return last - now
}

// rewind moves the root back if the clock was set back, and returns the step.
func (r *root) rewind(now int64) int64 {
	step := setBack(r.last, now)
	if step == 0 {
		return 0
	}
	r.counters.Shift(step, now)
	r.gauge.shift(step)
	r.servers.Shift(step)
	r.last, r.pausedUntil, r.lostAt = now, max(r.pausedUntil-step, 0), max(r.lostAt-step, 0)
	r.rules.setAt, r.keyRules.setAt = min(r.rules.setAt, now), min(r.keyRules.setAt, now)
	r.tickets = nil
	r.revision++
	for i := range r.keys.groups {
		r.keys.groups[i].until -= step
	}
	for i := range r.open {
		// Its holder's receipts now name other dates, so its reservation stands.
		o := &r.open[i]
		o.at, o.lapses, o.reserved = o.at-step, max(o.lapses-step, 0), nil
	}
	return step
}

func (k *keyState) rewind(now int64) int64 {
	step := setBack(k.last, now)
	if step > 0 {
		k.counters.Shift(step, now)
		k.detail().gauge.shift(step)
		k.last, k.liveUntil, k.open = now, max(k.liveUntil-step, 0), nil
	}
	return step
}

// reset forgets all spending. The limit stays, and so does running work.
func (r *root) reset(now int64) {
	*r = root{
		last: r.last, rules: r.rules, keyRules: r.keyRules, limit: r.limit, prices: r.prices, scale: r.scale, keep: r.keep,
		tickets: r.tickets, lastTicket: r.lastTicket, open: r.open, unknown: r.unknown,
		generation: max(now, r.generation+1), revision: r.revision + 1,
	}
	for i := range r.open {
		r.open[i].reserved = nil
	}
	// Nothing else would ever let a cap go that is no longer in the limit.
	for _, l := range [...]*listing{&r.rules, &r.keyRules} {
		l.drop(func(i int) bool { return l.rules[i].Kind == meter.Ever && !r.limit.has(l.rules[i]) })
	}
	r.realign(now)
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

// mattersUntil returns when the record may be thrown away.
func (r *root) mattersUntil() int64 {
	switch {
	case r.removed:
		return r.last + meter.Day
	case r.limit.origin == Set:
		return meter.MaxInstant
	}
	until := max(max(r.counters.IdleAt(), r.last)+gridGrace(r.rules.rules, lapse), r.pausedUntil, r.servers.MattersUntil())
	if n := len(r.keys.groups); n > 0 {
		until = max(until, r.keys.groups[n-1].until)
	}
	if grace := gridGrace(r.keyRules.rules, lapse); grace > 0 {
		until = max(until, r.last+r.keyRules.span()+grace)
	}
	if r.lostAt > 0 {
		// The windows were lost too, and their callers may be a while coming back.
		until = max(until, r.lostAt+max(r.keyRules.span(), 32*meter.Day))
	}
	for _, o := range r.open {
		if until = max(until, o.lapses); o.lapses == 0 {
			until = max(until, r.last+366*meter.Day) // only its lock knows when it ends
		}
	}
	for _, t := range r.tickets {
		until = max(until, t.lapses)
	}
	return min(until, meter.MaxInstant) + max(r.keep, ticketLife)
}

// mattersUntil returns when the key's record may be thrown away.
func (k *keyState) mattersUntil(rules *listing, gridPeriods int64) int64 {
	until := max(k.counters.IdleAt(), k.last) + gridGrace(rules.rules, gridPeriods)
	if rules.hasKind(meter.History) {
		until = max(until, k.last+meter.Day)
	}
	if k.keyDetail != nil {
		until = max(until, k.gauge.end)
	}
	return max(until, k.liveUntil)
}

func (r *root) clone() root {
	copied := *r
	copied.counters, copied.rules, copied.keyRules = r.counters.Clone(), r.rules.clone(), r.keyRules.clone()
	copied.keys.groups, copied.servers = slices.Clone(r.keys.groups), r.servers.Clone()
	copied.tickets, copied.open, copied.unknown = slices.Clone(r.tickets), slices.Clone(r.open), slices.Clone(r.unknown)
	return copied
}

func (k *keyState) clone() *keyState {
	copied := *k
	if copied.counters = k.counters.Clone(); k.keyDetail != nil {
		copied.keyDetail = &keyDetail{k.gauge, k.label, slices.Clone(k.open), slices.Clone(k.unknown)}
	}
	return &copied
}
