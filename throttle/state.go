package throttle

import (
	"encoding/binary"
	"slices"

	"github.com/thr/thr/throttle/internal/feedback"
)

// A root is the state that all of a budget's callers share.
type root struct {
	ledger
	rules    listing // unkeyed and total windows, in the order of the counters
	keyRules listing // windows that apply to each key
	census   census
	tickets  []ticket // oldest first
	servers  feedback.State

	policy      policy
	pausedUntil int64
	// generation changes on a reset. Key records of another one are void.
	generation int64
	// revision changes whenever a wait may have become shorter.
	revision int64
	// lostAt is when the record was found beyond repair, if ever.
	lostAt int64
	// keep is how long the record outlives its spending.
	keep int64
}

// A policy is what the latest caller brought, for those who bring none.
type policy struct {
	spec, total string
	mode        Mode
	keyed       bool
	pressure    PressureScale
	own, keyOwn ruleSet
}

// A ruleSet holds the ids of rules, eight bytes each.
type ruleSet string

// A keyState is the spending of one key.
type keyState struct {
	ledger
	generation int64
	// liveUntil names the census group that counts this key.
	liveUntil int64
	label     string
}

// view is what one decision sees.
type view struct {
	root *root
	key  *keyState // nil without keys
	at   moment
	// keyLostAt is when the key's record was found beyond repair, if ever.
	keyLostAt int64
	// missing means that the store holds no root.
	missing bool
	receipt feedback.Receipt
}

func (v *view) now() int64 { return v.at.now }

// settle clamps time that ran backwards, and voids a key from before a reset.
func (v *view) settle() {
	r := v.root
	r.last = max(r.last, v.at.now)
	v.at = moment{r.last, max(r.last, v.at.late)}
	if k := v.key; k != nil {
		if k.generation != r.generation {
			*k = keyState{generation: r.generation, label: k.label}
		}
		k.last = r.last
	}
}

func (v *view) alignKey() {
	v.key.align(v.root.keyRules, v.at.now, max(v.root.lostAt, v.keyLostAt))
}

// rewind moves the root back if the clock was set back, and returns the step.
func (r *root) rewind(now int64) int64 {
	step := r.ledger.rewind(now)
	if step == 0 {
		return 0
	}
	r.pausedUntil = max(r.pausedUntil-step, 0)
	r.lostAt = max(r.lostAt-step, 0)
	r.tickets = nil
	r.revision++
	for i := range r.census.groups {
		r.census.groups[i].until -= step
	}
	r.servers.Shift(step)
	return step
}

// reset forgets all spending, and keeps the windows.
func (r *root) reset(now int64) {
	// The new generation must stay on record as long as the keys that it voids.
	var voided census
	if n := len(r.census.groups); n > 0 {
		voided.groups = []keyGroup{{until: r.census.groups[n-1].until}}
	}
	*r = root{
		ledger: ledger{last: r.last}, census: voided,
		rules: r.rules, keyRules: r.keyRules, policy: r.policy, keep: r.keep,
		generation: max(now, r.generation+1), revision: r.revision + 1,
	}
	r.align(r.rules, now, 0)
}

// mattersUntil returns when the record may be thrown away.
func (r *root) mattersUntil() int64 {
	until := max(r.ledger.mattersUntil(lapse), r.pausedUntil)
	if n := len(r.census.groups); n > 0 {
		until = max(until, r.census.groups[n-1].until)
	}
	for _, x := range r.keyRules {
		if x.rule.mode == Interval {
			until = max(until, r.last+x.rule.hold()+lapse)
		}
	}
	if r.lostAt > 0 {
		// The windows were lost too, and their callers may be a while coming back.
		until = max(until, r.lostAt+max(r.keyRules.span(), 32*day))
	}
	until = max(until, r.servers.MattersUntil())
	return until + max(r.keep, ticketLife)
}

func (r *root) clone() root {
	copied := *r
	copied.ledger = r.ledger.clone()
	copied.rules, copied.keyRules = slices.Clone(r.rules), slices.Clone(r.keyRules)
	copied.census.groups = slices.Clone(r.census.groups)
	copied.tickets = nil
	copied.servers = r.servers.Clone()
	return copied
}

func (s ruleSet) has(r *rule) bool {
	for ; len(s) >= 8; s = s[8:] {
		if s[:8] == setOf(r) {
			return true
		}
	}
	return false
}

func setOf(rules ...*rule) ruleSet {
	ids := make([]byte, 0, 8)
	for _, r := range rules {
		ids = binary.LittleEndian.AppendUint64(ids, r.id)
	}
	return ruleSet(ids)
}
