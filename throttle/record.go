package throttle

import (
	"bytes"
	"slices"

	"github.com/thr/thr/spec"
)

func encodeRoot(r *root) []byte {
	w := newWriter(r.sizeHint() + 256)
	r.fields(&w, nil)
	return w.sealed()
}

func (b *Budget) decodeRootLocked(record []byte) error {
	encoded := b.encoded
	b.encoded = nil
	switch {
	case record == nil:
		b.root = root{}
		return nil
	case encoded != nil && bytes.Equal(record, encoded):
		return nil // nobody else has written, so root is as it was left
	}
	w, err := newReader(record)
	if err != nil {
		return err
	}
	if b.known == nil || len(b.known) > 8*maxRules {
		b.known = map[string]*rule{}
	}
	b.root.fields(&w, b.known)
	if len(b.root.counters) != len(b.root.rules) {
		w.fail()
	}
	return w.finish()
}

func encodeKey(k *keyState) []byte {
	w := newWriter(k.sizeHint() + len(k.label))
	k.fields(&w, nil)
	return w.sealed()
}

func decodeKey(record []byte, rules listing, k *keyState) error {
	if record == nil {
		*k = keyState{}
		return nil
	}
	w, err := newReader(record)
	if err != nil {
		return err
	}
	k.fields(&w, rules)
	return w.finish()
}

func (r *root) fields(w *wire, known map[string]*rule) {
	w.ints(&r.generation, &r.revision, &r.pausedUntil, &r.lostAt, &r.keep)
	r.policy.fields(w)
	r.rules.fields(w, known)
	r.keyRules.fields(w, known)
	r.ledger.fields(w, r.rules)
	r.census.live = 0
	for i := range list(w, &r.census.groups) {
		g := &r.census.groups[i]
		w.ints(&g.until, &g.keys)
		r.census.live += g.keys
	}
	for i := range list(w, &r.tickets) {
		r.tickets[i].fields(w)
	}
	for i := range list(w, &r.hosts) {
		r.hosts[i].fields(w)
	}
}

func (k *keyState) fields(w *wire, rules listing) {
	w.ints(&k.generation, &k.liveUntil)
	w.text(&k.label)
	k.ledger.fields(w, rules)
}

func (p *policy) fields(w *wire) {
	w.text(&p.spec, &p.total, (*string)(&p.own), (*string)(&p.keyOwn))
	p.mode = Mode(w.small(int(p.mode), int(Fixed)))
	w.flag(&p.keyed)
	w.ints((*int64)(&p.pressure.Sample))
	for i := range p.pressure.Thresholds {
		w.float(&p.pressure.Thresholds[i])
	}
}

func (l *listing) fields(w *wire, known map[string]*rule) {
	for i := range list(w, l) {
		x := &(*l)[i]
		if !w.reading {
			w.bytes(x.rule.definition)
		} else if x.rule = ruleOf(w.bytes(nil), known); x.rule == nil {
			w.fail()
			*l = nil
			return
		}
		w.ints(&x.usedAt)
	}
}

// ruleOf returns the rule with a stored definition, or nil.
func ruleOf(definition []byte, known map[string]*rule) *rule {
	if r := known[string(definition)]; r != nil || len(definition) == 0 {
		return r
	}
	var text string
	var margin int64
	w := wire{data: definition[1:], reading: true}
	w.text(&text)
	w.ints(&margin)
	s, err := spec.Parse(text)
	mode := Mode(definition[0])
	if err != nil || w.finish() != nil || len(s.Windows) != 1 || mode > Fixed || margin < 0 || margin > int64(spec.MaxPeriod) {
		return nil
	}
	r := newRule(s.Windows[0], mode, margin)
	known[string(definition)] = r
	return r
}

func (g *ledger) fields(w *wire, rules listing) {
	w.ints(&g.last, &g.gauge.start, &g.gauge.end, &g.gauge.spent)
	g.gauge.level = Level(w.small(int(g.gauge.level), int(Critical)))
	for i := range list(w, &g.counters) {
		g.counters[i].fields(w, rules)
	}
	if w.reading {
		// A key may hold counters of windows that have lapsed.
		g.counters = slices.DeleteFunc(g.counters, func(c counter) bool { return c.rule == nil })
	}
}

func (c *counter) fields(w *wire, rules listing) {
	if !w.reading {
		w.id(c.rule.id)
	} else if i := rules.index(w.id(0)); i >= 0 {
		c.rule = rules[i].rule
	} else {
		c.rule = nil
	}
	w.ints(&c.used, &c.recent, &c.mark, &c.latest, &c.log.start, &c.log.end)
	if packed := w.bytes(c.log.packed[c.log.offset:]); w.reading {
		c.log.packed, c.log.offset = append(c.log.packed[:0], packed...), 0
	}
}

func (t *ticket) fields(w *wire) {
	t.id = Ticket(w.id(uint64(t.id)))
	w.ints(&t.due, &t.lapses)
	w.text((*string)(&t.rules))
	for i := range list(w, &t.costs) {
		w.text(&t.costs[i].Unit)
		w.ints(&t.costs[i].Amount)
	}
}

func (h *host) fields(w *wire) {
	w.text(&h.name)
	w.ints(&h.heardAt, &h.until, &h.refusals, &h.refusedAt)
	for i := range list(w, &h.quotas) {
		q := &h.quotas[i]
		w.text(&q.name, &q.unit)
		w.ints(&q.limit, &q.remaining, &q.resetAt, &q.span)
		w.flag(&q.resets)
	}
	for i := range list(w, &h.pending) {
		w.ints(&h.pending[i])
	}
}

func (g *ledger) sizeHint() int {
	size := 96
	for i := range g.counters {
		size += 112 + g.counters[i].log.size()
	}
	return size
}
