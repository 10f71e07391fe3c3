package throttle

import (
	"bytes"
	"slices"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/wire"
)

func encodeRoot(r *root) []byte {
	w := wire.NewWriter(1, r.sizeHint()+256)
	r.fields(&w, nil)
	return w.Sealed()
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
		w.Fail()
	}
	return w.Finish()
}

func encodeKey(k *keyState) []byte {
	w := wire.NewWriter(1, k.sizeHint()+len(k.label))
	k.fields(&w, nil)
	return w.Sealed()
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
	return w.Finish()
}

func (r *root) fields(w *wire.Wire, known map[string]*rule) {
	w.Ints(&r.generation, &r.revision, &r.pausedUntil, &r.lostAt, &r.keep)
	r.policy.fields(w)
	r.rules.fields(w, known)
	r.keyRules.fields(w, known)
	r.ledger.fields(w, r.rules)
	r.census.live = 0
	for i := range wire.List(w, &r.census.groups) {
		g := &r.census.groups[i]
		w.Ints(&g.until, &g.keys)
		r.census.live += g.keys
	}
	for i := range wire.List(w, &r.tickets) {
		r.tickets[i].fields(w)
	}
	r.servers.Fields(w)
}

func (k *keyState) fields(w *wire.Wire, rules listing) {
	w.Ints(&k.generation, &k.liveUntil)
	w.Text(&k.label)
	k.ledger.fields(w, rules)
}

func (p *policy) fields(w *wire.Wire) {
	w.Text(&p.spec, &p.total, (*string)(&p.own), (*string)(&p.keyOwn))
	p.mode = Mode(w.Small(int(p.mode), int(Fixed)))
	w.Flag(&p.keyed)
	w.Ints((*int64)(&p.pressure.Sample))
	for i := range p.pressure.Thresholds {
		w.Float(&p.pressure.Thresholds[i])
	}
}

func (l *listing) fields(w *wire.Wire, known map[string]*rule) {
	for i := range wire.List(w, l) {
		x := &(*l)[i]
		if !w.Reading {
			w.Bytes(x.rule.definition)
		} else if x.rule = ruleOf(w.Bytes(nil), known); x.rule == nil {
			w.Fail()
			*l = nil
			return
		}
		w.Ints(&x.usedAt)
	}
}

// ruleOf returns the rule with a stored definition, or nil.
func ruleOf(definition []byte, known map[string]*rule) *rule {
	if r := known[string(definition)]; r != nil || len(definition) == 0 {
		return r
	}
	var text string
	var margin int64
	w := wire.Over(definition[1:])
	w.Text(&text)
	w.Ints(&margin)
	s, err := spec.Parse(text)
	mode := Mode(definition[0])
	if err != nil || w.Finish() != nil || len(s.Windows) != 1 || mode > Fixed || margin < 0 || margin > int64(spec.MaxPeriod) {
		return nil
	}
	r := newRule(s.Windows[0], mode, margin)
	known[string(definition)] = r
	return r
}

func (g *ledger) fields(w *wire.Wire, rules listing) {
	w.Ints(&g.last, &g.gauge.start, &g.gauge.end, &g.gauge.spent)
	g.gauge.level = Level(w.Small(int(g.gauge.level), int(Critical)))
	for i := range wire.List(w, &g.counters) {
		g.counters[i].fields(w, rules)
	}
	if w.Reading {
		// A key may hold counters of windows that have lapsed.
		g.counters = slices.DeleteFunc(g.counters, func(c counter) bool { return c.rule == nil })
	}
}

func (c *counter) fields(w *wire.Wire, rules listing) {
	var id uint64
	if !w.Reading {
		id = c.rule.id
	}
	w.ID(&id)
	if i := rules.index(id); !w.Reading {
	} else if i >= 0 {
		c.rule = rules[i].rule
	} else {
		c.rule = nil
	}
	w.Ints(&c.used, &c.recent, &c.mark, &c.latest, &c.log.start, &c.log.end)
	if packed := w.Bytes(c.log.packed[c.log.offset:]); w.Reading {
		c.log.packed, c.log.offset = append(c.log.packed[:0], packed...), 0
	}
}

func (t *ticket) fields(w *wire.Wire) {
	w.ID(&t.id)
	w.Ints(&t.due, &t.lapses)
	w.Text((*string)(&t.rules))
	for i := range wire.List(w, &t.costs) {
		w.Text(&t.costs[i].Unit)
		w.Ints(&t.costs[i].Amount)
	}
}

func (g *ledger) sizeHint() int {
	size := 96
	for i := range g.counters {
		size += 112 + g.counters[i].log.size()
	}
	return size
}

func newReader(record []byte) (wire.Wire, error) {
	w, err := wire.NewReader(record)
	if err == nil && w.Version != 1 {
		err = ErrNewerFormat
	}
	return w, err
}
