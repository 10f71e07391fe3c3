package ledger

import (
	"cmp"
	"slices"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/meter"
	"github.com/thr/thr/throttle/internal/wire"
)

const lostWarning = "had spending that its store has lost; what this process knew of it is put back"

// A lineage says whose spending an account includes, so that copies of a lost record can be
// put back in any order, and nothing is missed or counted twice. Each record that is begun
// afresh has a new origin. Only a store that keeps a log has processes with such copies.
type lineage struct {
	origin uint64
	shares []share
}

// A share is all that was spent in one unit under one origin. It only grows, and may wrap around.
type share struct {
	origin uint64
	unit   string
	amount int64 // in the unit's smallest steps
}

func (g *lineage) shareOf(origin uint64, unit string) *share {
	i := slices.IndexFunc(g.shares, func(s share) bool { return s.origin == origin && s.unit == unit })
	if i < 0 {
		i, g.shares = len(g.shares), append(g.shares, share{origin: origin, unit: unit})
	}
	return &g.shares[i]
}

func (g *lineage) add(costs []Cost) {
	for _, c := range costs {
		g.shareOf(g.origin, c.Unit).amount += c.smallest()
	}
}

// include takes in another lineage, and returns how much of each unit was missing.
// stranger means that it has an unknown origin. Some of its spending may then have no share, so all counts as missing.
func (g *lineage) include(other *lineage) (missing map[string]int64, stranger bool) {
	missing = map[string]int64{}
	other.shareOf(other.origin, "")
	for _, theirs := range other.shares {
		known := theirs.origin == g.origin || slices.ContainsFunc(g.shares, func(s share) bool { return s.origin == theirs.origin })
		stranger = stranger || !known
		if ours := g.shareOf(theirs.origin, theirs.unit); theirs.amount-ours.amount > 0 {
			missing[theirs.unit] += theirs.amount - ours.amount
			ours.amount = theirs.amount
		}
	}
	return missing, stranger
}

func (g *lineage) fields(w *wire.Wire) {
	w.ID(&g.origin)
	for i := range wire.List(w, &g.shares) {
		s := &g.shares[i]
		w.ID(&s.origin)
		w.Text(&s.unit)
		w.Ints(&s.amount)
	}
}

// restoreRoot adds to the root what its store has lost of an earlier copy.
func (l *Ledger) restoreRoot(record *Record) {
	var lost root
	r, now, earlier := &l.root, l.stored.at.Now, record.Earlier
	record.Earlier = nil
	if earlier == nil || l.stored.decodeRoot(earlier, &lost) != nil {
		return
	}
	l.stored.removedAt = max(l.stored.removedAt, lost.removedAt)
	if lost.absent || lost.generation < r.removedAt {
		return
	}
	if lost.generation < r.generation {
		// A reset has voided all but its limits.
		lost = root{account: account{limit: lost.limit, rules: lost.rules}, keyRules: lost.keyRules, keep: lost.keep, scale: lost.scale}
		lost.lineage.origin = r.lineage.origin
	}
	lost.rewind(now)
	missing, stranger := r.lineage.include(&lost.lineage)
	keyUnits := r.limit.withKeyUnits(lost.limit.keyUnits...).keyUnits
	sameLimits := lost.rules.setAt <= r.rules.setAt && len(keyUnits) == len(r.limit.keyUnits)
	if !stranger && len(missing) == 0 && sameLimits {
		return
	}
	if !r.adoptLimit(&lost.account) && lost.limit.origin == Remembered {
		r.limit = r.limit.remembering(lost.limit.terms, lost.limit.mode)
	}
	r.limit, r.keyRules.setAt, r.absent = r.limit.withKeyUnits(keyUnits...), r.rules.setAt, false
	r.keyRules.include(&lost.keyRules)
	r.pausedUntil, r.keep, r.scale = max(r.pausedUntil, lost.pausedUntil), max(r.keep, lost.keep), cmp.Or(r.scale, lost.scale)
	if r.servers.Empty() {
		r.servers = lost.servers
	}
	if r.liveKeys.count+r.keptKeys.count == 0 {
		r.liveKeys, r.keptKeys = lost.liveKeys, lost.keptKeys
	}
	for _, o := range lost.open {
		if o.lapses > now && r.findOpen(o.id) < 0 {
			o.reserved = nil // its receipts were for other counters
			r.open = append(r.open, o)
		}
	}
	l.putBack(&r.account, &lost.account, r.rules.rules, missing, stranger)
}

// restoreKey is restoreRoot for a key.
func (l *Ledger) restoreKey(k *key, record *Record) {
	var lost key
	r, earlier := &l.root, record.Earlier
	record.Earlier = nil
	if earlier == nil || l.stored.decodeKey(earlier, r, &lost) != nil {
		return
	}
	if max(lost.generation, lost.last) < l.stored.removedAt {
		return
	}
	if lost.generation < r.generation {
		lost.void(r)
		lost.lineage = lineage{origin: k.lineage.origin} // only its limit can matter
	}
	lost.rewind(l.stored.at.Now)
	missing, stranger := k.lineage.include(&lost.lineage)
	if !stranger && len(missing) == 0 && lost.rules.setAt <= k.rules.setAt {
		return
	}
	k.adoptLimit(&lost.account)
	k.liveUntil, k.keptUntil = max(k.liveUntil, lost.liveUntil), max(k.keptUntil, lost.keptUntil)
	k.hash, k.dropped = keyHash(k.name), max(k.dropped, lost.dropped)
	l.putBack(&k.account, &lost.account, k.allRules(r), missing, stranger)
}

// adoptLimit lists a lost account's rules, and takes its limit if that was set later. It reports whether it did.
func (a *account) adoptLimit(lost *account) bool {
	a.rules.include(&lost.rules)
	later := lost.rules.setAt > a.rules.setAt
	if later {
		a.limit, a.rules.setAt = lost.limit, lost.rules.setAt
	}
	return later
}

func (l *listing) include(other *listing) {
	for i, r := range other.rules {
		if l.index(r.ID) < 0 {
			l.use(r, other.usedAt[i])
		}
	}
}

// putBack spends on an account what is missing of a lost one.
func (l *Ledger) putBack(a, lost *account, rules []*meter.Rule, missing map[string]int64, all bool) {
	now := l.stored.at.Now
	a.counters, lost.counters = a.counters.Aligned(rules, now, 0), lost.counters.Aligned(rules, now, 0)
	for i, r := range rules {
		whole, millionths := missing[r.Window.Unit], int64(0)
		if spec.Fractional(r.Window.Unit) {
			whole, millionths = whole/million, whole%million
		}
		meter.PutBack(a.counters[i], lost.counters[i], r.Amount(whole, millionths), all, now)
	}
	l.repaired(a, lostWarning)
}
