package throttle

import (
	"github.com/thr/thr/throttle/internal/factlog"
	"github.com/thr/thr/throttle/internal/meter"
)

// restoreRootLocked adds to the root what its store has lost, and reports whether there was any.
func (b *Budget) restoreRootLocked(log *factlog.Log, v *view) bool {
	var earlier Budget
	if log == nil || log.Lost == nil || earlier.decodeRootLocked(log.Lost) != nil || earlier.root.removed {
		return false
	}
	r, lost, now := &b.root, &earlier.root, v.at.Now
	if b.layout++; v.missing {
		*r, v.missing = *lost, false
		return true
	}
	// Someone has begun the budget again, or the store has gone back to an older record.
	if lost.limit.origin == Set && r.limit.origin != Set {
		r.limit = lost.limit
	} else if lost.limit.origin == Remembered && r.limit.origin != Set {
		_, _ = r.limit.remember(lost.limit.terms, lost.limit.mode) // windows past the most allowed still count
	}
	if r.servers.Empty() {
		r.servers = lost.servers
	}
	r.pausedUntil, r.keep = max(r.pausedUntil, lost.pausedUntil), max(r.keep, lost.keep)
	for _, perKey := range [...]bool{false, true} {
		for _, rule := range lost.listing(perKey).rules {
			r.listing(perKey).use(rule, now)
		}
	}
	for _, o := range lost.open {
		if o.place && o.lapses > now {
			r.renew(o, now)
		}
	}
	r.realign(now)
	r.counters.Restore(lost.counters, r.rules.rules, meter.Instant(log.LostAfter), now)
	return true
}

// restoreKey is restoreRootLocked for the key.
func (v *view) restoreKey(log *factlog.Log) bool {
	var lost keyState
	r, k := v.root, v.key
	if log == nil || log.Lost == nil || decodeKey(log.Lost, &r.keyRules, &lost) != nil {
		return false
	}
	if k.generation != r.generation {
		*k = keyState{generation: r.generation, liveUntil: lost.liveUntil, keyDetail: lost.keyDetail}
	}
	v.alignKey()
	k.counters.Restore(lost.counters, r.keyRules.rules, meter.Instant(log.LostAfter), v.at.Now)
	return true
}
