package throttle

import (
	"bytes"
	"slices"

	"github.com/thr/thr/throttle/internal/feedback"
	"github.com/thr/thr/throttle/internal/meter"
	"github.com/thr/thr/throttle/internal/wire"
)

// recordVersion is the format that docs/formats.md describes.
const recordVersion = 3

// The tags of a record's sections. A reader keeps a section that it does not
// know, unless the tag is odd: then it cannot decide without it.
const (
	tagHead     = 1
	tagPressure = 2
	tagRules    = 3
	tagTickets  = 4
	tagCounters = 5
	tagLabel    = 6
	tagLimit    = 7
	tagSetAt    = 8
	tagKeys     = 9
	tagDropped  = 10
	tagOpen     = 11
	tagServers  = 13
	tagPrices   = 15
)

// A section is one that a later version wrote.
type section struct {
	tag  int
	data []byte
}

func encodeRoot(r *root) []byte {
	w := wire.NewWriter(recordVersion, r.counters.Size()+256+16*len(r.tickets)+96*len(r.open))
	for _, s := range [...]struct {
		tag     int
		present bool
	}{
		{tagHead, true}, {tagLimit, true}, {tagRules, true}, {tagCounters, true}, {tagPressure, true}, {tagKeys, len(r.keys.groups) > 0},
		{tagSetAt, r.rules.setAt != 0}, {tagTickets, len(r.tickets) > 0}, {tagOpen, len(r.open) > 0}, {tagServers, !r.servers.Empty()},
		{tagDropped, r.dropped > 0}, {tagPrices, len(r.prices) > 0},
	} {
		if s.present {
			start := w.Begin(s.tag)
			r.section(s.tag, &w, nil)
			w.End(start)
		}
	}
	return seal(&w, r.unknown)
}

func seal(w *wire.Wire, unknown []section) []byte {
	for _, s := range unknown {
		start := w.Begin(s.tag)
		w.Append(s.data)
		w.End(start)
	}
	return w.Sealed()
}

// section passes the fields of one section, and reports whether it knows the tag.
func (r *root) section(tag int, w *wire.Wire, known meter.Rules) bool {
	switch tag {
	case tagHead:
		w.Ints(&r.generation, &r.revision, &r.last, &r.pausedUntil, &r.lostAt, &r.keep, &r.lastTicket)
		w.Flag(&r.removed)
	case tagLimit:
		r.limit.fields(w, known)
	case tagRules:
		r.rules.fields(w, known)
		r.keyRules.fields(w, known)
	case tagCounters:
		r.counters.Fields(w, r.rules.rules)
	case tagPressure:
		r.gauge.fields(w)
		r.scale.fields(w)
	case tagSetAt:
		w.Ints(&r.rules.setAt, &r.keyRules.setAt)
	case tagKeys:
		r.keys.fields(w)
	case tagTickets:
		r.ticketFields(w)
	case tagOpen:
		for i := range wire.List(w, &r.open) {
			r.open[i].fields(w)
		}
	case tagDropped:
		w.Ints(&r.dropped)
	case tagPrices:
		for i := range wire.List(w, &r.prices) {
			w.Text(&r.prices[i])
		}
	case tagServers:
		r.servers.Fields(w)
	default:
		return false
	}
	return true
}

func (b *Budget) decodeRootLocked(record []byte) error {
	encoded, r := b.encoded, &b.root
	if b.encoded = nil; encoded != nil && bytes.Equal(record, encoded) {
		return nil // nobody else has written, so root is as it was left
	}
	if b.layout++; record == nil {
		*r = root{}
		return nil
	}
	w, err := newReader(record)
	if err != nil {
		return err
	}
	if b.known == nil || len(b.known) > 8*maxRules {
		b.known = meter.Rules{}
	}
	// What is kept is only memory to read into.
	*r = root{
		counters: r.counters[:0], rules: listing{r.rules.rules[:0], r.rules.usedAt[:0], 0}, keyRules: listing{r.keyRules.rules[:0], r.keyRules.usedAt[:0], 0},
		limit: r.limit, keys: liveKeys{groups: r.keys.groups[:0]}, tickets: r.tickets[:0], open: r.open[:0], servers: feedback.State{},
	}
	if w.Version == 1 {
		r.fieldsV1(&w, b.known)
	} else {
		r.unknown, err = readSections(&w, func(tag int) bool { return r.section(tag, &w, b.known) })
	}
	if err != nil {
		return err
	}
	if !slices.EqualFunc(r.counters, r.rules.rules, func(c meter.Counter, rule *meter.Rule) bool { return c.Rule.ID == rule.ID }) {
		w.Fail()
	}
	return w.Finish()
}

func newReader(record []byte) (wire.Wire, error) {
	w, err := wire.NewReader(record)
	if err == nil && (w.Version < 1 || w.Version > recordVersion) {
		err = ErrNewerFormat
	}
	return w, err
}

// readSections calls read for each section, and returns those that it did not know.
func readSections(w *wire.Wire, read func(tag int) bool) (unknown []section, err error) {
	for w.More() {
		tag, rest := w.Enter()
		if !read(tag) {
			if tag%2 == 1 {
				return nil, ErrNewerFormat
			}
			unknown = append(unknown, section{tag, bytes.Clone(w.Rest())})
		}
		w.Leave(rest)
	}
	return unknown, nil
}

func encodeKey(k *keyState) []byte {
	w := wire.NewWriter(recordVersion, k.counters.Size()+96+len(k.detail().label))
	for _, tag := range [...]int{tagHead, tagCounters, tagPressure, tagLabel, tagDropped, tagOpen} {
		if tag == tagOpen && len(k.open) == 0 {
			continue
		}
		start := w.Begin(tag)
		k.section(tag, &w, nil)
		w.End(start)
	}
	return seal(&w, k.unknown)
}

func (k *keyState) section(tag int, w *wire.Wire, rules []*meter.Rule) bool {
	switch tag {
	case tagHead:
		w.Ints(&k.generation, &k.last, &k.liveUntil)
	case tagCounters:
		k.counters.Fields(w, rules)
	case tagPressure:
		k.gauge.fields(w)
	case tagDropped:
		w.Ints(&k.dropped)
	case tagLabel:
		w.Text(&k.label)
	case tagOpen:
		for i := range wire.List(w, &k.open) {
			k.open[i].fields(w)
		}
	default:
		return false
	}
	return true
}

func decodeKey(record []byte, rules *listing, k *keyState) error {
	*k = keyState{counters: k.counters[:0], keyDetail: k.detail()}
	if *k.keyDetail = (keyDetail{}); record == nil {
		return nil
	}
	w, err := newReader(record)
	if err != nil {
		return err
	}
	if w.Version == 1 {
		k.fieldsV1(&w, rules.rules)
	} else if k.unknown, err = readSections(&w, func(tag int) bool { return k.section(tag, &w, rules.rules) }); err != nil {
		return err
	}
	return w.Finish()
}
