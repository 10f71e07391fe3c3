package ledger

import (
	"bytes"
	"cmp"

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
	lastTag     = tagLineage
)

// A section is one that a later version wrote.
type section struct {
	tag  int
	data []byte
}

// A sectionFunc encodes or decodes one section, and reports whether it knows the tag.
type sectionFunc func(tag int, w *wire.Wire) bool

func (r *root) encode() []byte { return r.encodeSections(r.section) }

func (l *Ledger) encodeKey(k *key) []byte {
	k.label = l.labelOf(k)
	return k.encodeSections(k.section)
}

func (a *account) encodeSections(section sectionFunc) []byte {
	w := wire.NewWriter(recordVersion)
	w.Grow(a.recordSize + a.recordSize/8)
	for tag := range lastTag + 1 {
		w.WriteSection(tag, func() { section(tag, &w) })
	}
	for _, s := range a.unknown {
		w.WriteSection(s.tag, func() { w.Append(s.data) })
	}
	record := w.Sealed()
	a.recordSize = len(record)
	return record
}

// section is the sectionFunc for what any account may have.
func (a *account) section(tag int, w *wire.Wire) bool {
	switch tag {
	case tagLimit:
		a.limit.fields(w)
		if w.Reading {
			a.limit = a.limit.sealed()
		}
	case tagOpen:
		for o := range wire.Each(w, &a.open) {
			o.fields(w)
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

func (r *root) section(tag int, w *wire.Wire) bool {
	switch tag {
	case tagHead:
		w.Ints(&r.generation, &r.revision, &r.last, &r.pausedUntil, &r.lostAt, &r.keep, &r.lastTicket)
		w.Flag(&r.absent)
		if w.Version > 2 {
			w.Ints(&r.removedAt)
		}
	case tagRules:
		r.rules.fields(w)
		r.keyRules.fields(w)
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
		return r.account.section(tag, w)
	}
	return true
}

func (k *key) section(tag int, w *wire.Wire) bool {
	switch tag {
	case tagHead:
		w.Ints(&k.generation, &k.last, &k.liveUntil)
		if w.Version > 2 {
			w.Ints(&k.keptUntil)
			w.ID(&k.hash)
			idFields(w, &k.brought)
		}
	case tagRules:
		k.rules.fields(w)
		w.Ints(&k.rules.setAt)
	case tagCounters:
		k.counters.Fields(w, k.allRules())
	case tagPressure:
		k.gauge.fields(w)
	case tagLabel:
		w.Text(&k.label)
	default:
		return k.account.section(tag, w)
	}
	return true
}

// decode replaces the root with a record's. Without a record, there is no budget.
func (r *root) decode(record []byte) error {
	*r = root{absent: record == nil}
	err := r.decodeSections(record, r.fieldsV1, r.section)
	if err == nil && !r.counters.AreFor(r.rules.rules) {
		return wire.ErrDamaged
	}
	return err
}

// decodeKey returns one of the root's keys. It is a new one if there is no record, or an error.
func (r *root) decodeKey(record []byte) (*key, error) {
	k := r.newKey()
	if err := k.decodeSections(record, k.fieldsV1, k.section); err != nil {
		return r.newKey(), err
	}
	return k, nil
}

func (a *account) decodeSections(record []byte, readV1 func(*wire.Wire), read sectionFunc) error {
	if record == nil {
		return nil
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
	var tag int
	var fields wire.Wire
	for w.More() && fields.Finish() == nil {
		tag, fields = w.ReadSection()
		known := read(tag, &fields)
		if !known && tag%2 == 1 {
			return ErrNewerFormat
		}
		if !known {
			a.unknown = append(a.unknown, section{tag, bytes.Clone(fields.Rest())})
		}
	}
	return cmp.Or(fields.Finish(), w.Finish())
}
