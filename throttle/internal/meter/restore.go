package meter

import "github.com/thr/thr/throttle/internal/wire"

// Restore adds the events that an earlier copy of the ledger has on record after
// an instant. The ledger must be aligned to rules.
func (g Ledger) Restore(earlier Ledger, rules []*Rule, after, now int64) {
	earlier.Align(rules, now, 0)
	for i := range g {
		c, lost := &g[i], &earlier[i]
		used := lost.UsedAt(now)
		switch kind := c.Rule.Kind; {
		case c.latest == 0:
			*c = *lost
			continue
		case kind == Sliding || kind == History:
			for at, amount := range lost.log.entries(c.Rule.grain) {
				if at > after {
					c.Spend(Moment{at, at}, amount)
				}
			}
			used = lost.recent
		case after > 0:
			// A total has no dates, so what the two copies share is taken to be all of the lesser.
			used -= min(c.UsedAt(now), used)
		}
		if lost.latest > after {
			c.Spend(Moment{lost.latest, lost.latest}, used)
		}
	}
}

// Fields reads or writes the receipt.
func (r *Receipt) Fields(w *wire.Wire) {
	w.Ints(&r.At, &r.anchor)
	w.Flag(&r.carried)
}
