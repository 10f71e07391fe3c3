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
		ours := g.shareOf(theirs.origin, theirs.unit)
		if theirs.amount-ours.amount > 0 {
			missing[theirs.unit] += theirs.amount - ours.amount
			ours.amount = theirs.amount
		}
	}
	return missing, stranger
}

func (g *lineage) fields(w *wire.Wire) {
	w.ID(&g.origin)
	for s := range wire.Each(w, &g.shares) {
		w.ID(&s.origin)
		w.Text(&s.unit)
		w.Ints(&s.amount)
	}
}

// restoreRoot adds to the root what its store has lost of an earlier copy.
func (l *Ledger) restoreRoot(earlier []byte) {
	var lost root
	err := lost.decode(earlier)
	if err != nil {
		return
	}
	r, now := &l.root, l.txAt.Now
	l.removedAt = max(l.removedAt, lost.removedAt)
	if lost.absent || lost.generation < r.removedAt {
		return
	}
	if lost.generation < r.generation {
		lost.void()
		lost.lineage = lineage{origin: r.lineage.origin} // only its limits can matter
	}
	lost.rewind(now)
	restored := l.restore(&r.account, &lost.account, func() []*meter.Rule { return r.rules.rules })
	if !restored {
		return
	}
	r.keyRules.include(&lost.keyRules)
	r.keyRules.setAt, r.absent = r.rules.setAt, false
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
			r.addOpen(o)
		}
	}
}

// restoreKey is restoreRoot for the key at hand.
func (l *Ledger) restoreKey(earlier []byte) {
	k := l.key
	lost, err := l.root.decodeKey(earlier)
	if err != nil || max(lost.generation, lost.last) < l.removedAt {
		return
	}
	if lost.generation < k.generation {
		lost.void()
		lost.lineage = lineage{origin: k.lineage.origin}
	}
	lost.rewind(l.txAt.Now)
	restored := l.restore(&k.account, &lost.account, k.allRules)
	if restored {
		k.liveUntil, k.keptUntil, k.dropped = max(k.liveUntil, lost.liveUntil), max(k.keptUntil, lost.keptUntil), max(k.dropped, lost.dropped)
	}
}

// restore gives an account the limit and the spending that it lacks of a lost one, and reports
// whether there was any. allRules returns those that it has counters for.
func (l *Ledger) restore(a, lost *account, allRules func() []*meter.Rule) bool {
	missing, stranger := a.lineage.include(&lost.lineage)
	setLater, keyUnits := lost.rules.setAt > a.rules.setAt, union(a.limit.keyUnits, lost.limit.keyUnits)
	switch {
	case setLater:
		a.limit, a.rules.setAt = lost.limit, lost.rules.setAt
	case !stranger && len(missing) == 0 && len(keyUnits) == len(a.limit.keyUnits):
		return false
	case lost.limit.origin == Remembered:
		a.limit = a.limit.remembering(lost.limit.terms, lost.limit.mode)
	}
	a.limit = a.limit.withKeyUnits(keyUnits)
	a.rules.include(&lost.rules)
	now := l.txAt.Now
	a.counters = a.counters.Aligned(allRules(), now, 0)
	for _, c := range a.counters {
		r := c.Rule()
		whole, millionths := missing[r.Window.Unit], int64(0)
		if spec.Fractional(r.Window.Unit) {
			whole, millionths = whole/million, whole%million
		}
		meter.PutBack(c, lost.counters.CopyFor(r, now, 0), r.Amount(whole, millionths), stranger, now)
	}
	l.repaired(a, lostWarning)
	return true
}

func (l *listing) include(other *listing) {
	for i, r := range other.rules {
		if l.index(r.ID) < 0 {
			l.use(r, other.usedAt[i])
		}
	}
}
