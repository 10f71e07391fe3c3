package ledger

import (
	"bytes"
	"slices"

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
	tagLiveKeys = 9
	tagDropped  = 10
	tagOpen     = 11
	tagKeptKeys = 12
	tagServers  = 13
	tagLineage  = 15
)

// A section is one that a later version wrote.
type section struct {
	tag  int
	data []byte
}

// A decoder remembers the rules and limits that records have held, so that each is parsed once.
type decoder struct {
	rules  meter.Rules
	limits map[string]limit
}

// A sections says for each tag, in the order of the record, whether it has anything to hold.
type sections []struct {
	tag     int
	present bool
}

func encodeRoot(r *root) []byte {
	return r.encode(sections{
		{tagHead, true}, {tagLimit, r.limit.encoded != ""}, {tagRules, true}, {tagCounters, true}, {tagPressure, true},
		{tagSetAt, r.rules.setAt != 0}, {tagLiveKeys, r.liveKeys.count > 0}, {tagKeptKeys, r.keptKeys.count > 0},
		{tagTickets, len(r.tickets) > 0}, {tagServers, !r.servers.Empty()},
	}, func(tag int, w *wire.Wire) { r.section(tag, w, &decoder{}) })
}

func encodeKey(k *key) []byte {
	own := k.rules.setAt != 0
	return k.encode(sections{
		{tagHead, true}, {tagLimit, k.limit.encoded != ""}, {tagRules, own}, {tagCounters, true}, {tagPressure, true}, {tagLabel, true},
	}, func(tag int, w *wire.Wire) { k.section(tag, w, &decoder{}, &root{}) })
}

// encode writes the given sections, and then those that any account may have.
func (a *account) encode(given sections, write func(tag int, w *wire.Wire)) []byte {
	w := wire.NewWriter(recordVersion)
	common := sections{{tagOpen, len(a.open) > 0}, {tagDropped, a.dropped > 0}, {tagLineage, a.lineage.origin != 0 || len(a.lineage.shares) > 0}}
	for _, s := range append(given, common...) {
		if s.present {
			w.WriteSection(s.tag, func() { write(s.tag, &w) })
		}
	}
	for _, s := range a.unknown {
		w.WriteSection(s.tag, func() { w.Append(s.data) })
	}
	return w.Sealed()
}

// section encodes or decodes a section that any account may have, and reports whether it knows the tag.
func (a *account) section(tag int, w *wire.Wire, d *decoder) bool {
	switch tag {
	case tagLimit:
		if w.Reading {
			a.limit = d.decodeLimit(w)
		} else {
			w.Append([]byte(a.limit.encoded))
		}
	case tagOpen:
		for i := range wire.List(w, &a.open) {
			a.open[i].fields(w)
		}
	case tagDropped:
		w.Ints(&a.dropped)
	case tagLineage:
		a.lineage.fields(w)
	default:
		return false
	}
	return true
}

func (r *root) section(tag int, w *wire.Wire, d *decoder) bool {
	switch tag {
	case tagHead:
		w.Ints(&r.generation, &r.revision, &r.last, &r.pausedUntil, &r.lostAt, &r.keep, &r.lastTicket)
		w.Flag(&r.absent)
		if w.Version > 2 {
			w.Ints(&r.removedAt)
		}
	case tagRules:
		r.rules.fields(w, d.rules)
		r.keyRules.fields(w, d.rules)
	case tagCounters:
		r.counters.Fields(w, r.rules.rules)
	case tagPressure:
		r.gauge.fields(w)
		r.scale.fields(w)
	case tagSetAt:
		w.Ints(&r.rules.setAt, &r.keyRules.setAt)
	case tagLiveKeys:
		r.liveKeys.fields(w)
	case tagKeptKeys:
		r.keptKeys.fields(w)
	case tagTickets:
		r.ticketFields(w)
	case tagServers:
		r.servers.Fields(w)
	default:
		return r.account.section(tag, w, d)
	}
	return true
}

func (k *key) section(tag int, w *wire.Wire, d *decoder, r *root) bool {
	switch tag {
	case tagHead:
		w.Ints(&k.generation, &k.last, &k.liveUntil)
		if w.Version > 2 {
			w.Ints(&k.keptUntil)
			w.ID(&k.hash)
			idFields(w, &k.brought)
		}
	case tagRules:
		k.rules.fields(w, d.rules)
		w.Ints(&k.rules.setAt)
	case tagCounters:
		k.counters.Fields(w, k.allRules(r))
	case tagPressure:
		k.gauge.fields(w)
	case tagLabel:
		w.Text(&k.label)
	default:
		return k.account.section(tag, w, d)
	}
	return true
}

func (d *decoder) decodeLimit(w *wire.Wire) limit {
	data := w.Rest()
	l, err := cached(d.limits, string(data), func() (l limit, err error) {
		fields := wire.Over(data)
		l.fields(&fields, d.rules)
		return l.sealed(), fields.Finish()
	})
	if err != nil {
		w.Fail()
	}
	return l
}

// decodeRoot decodes a root into r. Without a record, there is no budget.
func (d *decoder) decodeRoot(record []byte, r *root) error {
	*r = root{absent: record == nil}
	err := d.decode(record, &r.account, func(w *wire.Wire) { r.fieldsV1(w, d.rules) }, func(tag int, w *wire.Wire) bool { return r.section(tag, w, d) })
	if err == nil && !r.counters.AreFor(r.rules.rules) {
		return wire.ErrDamaged
	}
	return err
}

// decodeKey is decodeRoot for one of r's keys.
func (d *decoder) decodeKey(record []byte, r *root, k *key) error {
	*k = key{}
	return d.decode(record, &k.account, func(w *wire.Wire) { k.fieldsV1(w, r.keyRules.rules) }, func(tag int, w *wire.Wire) bool { return k.section(tag, w, d, r) })
}

func (d *decoder) decode(record []byte, a *account, readV1 func(*wire.Wire), read func(tag int, w *wire.Wire) bool) error {
	if record == nil {
		return nil
	}
	if d.rules == nil || len(d.rules) > maxCached {
		d.rules, d.limits = meter.Rules{}, map[string]limit{}
	}
	w, err := wire.NewReader(record)
	switch {
	case err != nil:
		return err
	case w.Version < 1 || w.Version > recordVersion:
		return ErrNewerFormat
	case w.Version == 1:
		readV1(&w)
		return w.Finish()
	}
	for w.More() {
		w.ReadSection(func(tag int) {
			if !read(tag, &w) {
				a.unknown = append(a.unknown, section{tag, bytes.Clone(w.Rest())})
			}
		})
	}
	if slices.ContainsFunc(a.unknown, func(s section) bool { return s.tag%2 == 1 }) {
		return ErrNewerFormat
	}
	return w.Finish()
}
