package throttle

import (
	"errors"
	"time"

	"github.com/thr/thr/throttle/internal/meter"
	"github.com/thr/thr/throttle/internal/wire"
)

// A Log comes with a Record from a store that can append a change instead of
// replacing the record, so that callers far from it need not take turns.
//
// The update is decided on a copy that may lack the latest entries. The store
// saves it only if the record has not been replaced meanwhile, and those
// entries have together spent no more than Room. They stay, after the change.
type Log struct {
	// Entry is the change that was made to Data, for a Folder to make again.
	// Entries can be joined, and one that is appended twice can only waste slots.
	// Without one, Data replaces the record.
	Entry       []byte
	Spent, Room Tally
	// Advisory means that an update which saves nothing can do with a recent copy.
	Advisory bool

	// Lost is set by the store. It is an earlier copy of the record, of which
	// the store has forgotten what came after LostAfter.
	Lost      []byte
	LostAfter time.Time
}

// A Tally holds amounts that a store adds up and compares, each on its own.
type Tally [5]int64

// An Entry is a change that a store has appended.
type Entry struct {
	At   time.Time // on the store's clock
	Data []byte
}

// A Folder adds entries to the record that they were appended to. If either is
// damaged, so is the result. The zero value is ready, for one goroutine at a time.
type Folder struct{ buffers Budget }

// Root folds entries into a root record.
func (f *Folder) Root(record []byte, log []Entry) ([]byte, error) {
	b := &f.buffers
	if err := b.decodeRootLocked(record); err != nil {
		return damaged(err)
	}
	if err := fold(&view{root: &b.root}, log); err != nil {
		return damaged(err)
	}
	b.encoded = encodeRoot(&b.root)
	return b.encoded, nil
}

// Key folds entries into the record of one of root's keys.
func (f *Folder) Key(root, record []byte, log []Entry) ([]byte, error) {
	b := &f.buffers
	if err := errors.Join(b.decodeRootLocked(root), decodeKey(record, &b.root.keyRules, &b.scratch)); err != nil {
		return damaged(err)
	}
	if b.scratch.generation != b.root.generation {
		return record, nil // it is void, and so are its entries
	}
	// The root only lists the rules here, and its time must not date the key's events.
	b.root.last = b.scratch.last
	if err := fold(&view{root: &b.root, key: &b.scratch}, log); err != nil {
		return damaged(err)
	}
	return encodeKey(&b.scratch), nil
}

func fold(v *view, log []Entry) error {
	var w wire.Wire
	// Most facts are of one kind, whose memory is used again.
	event := &spent{}
	for _, e := range log {
		at := meter.Instant(e.At)
		v.at = meter.Moment{Now: at, Late: at}
		if v.begin(); v.key != nil {
			v.alignKey()
		}
		for w = wire.Over(e.Data); w.More(); {
			var f fact = event
			if kind := w.Small(0, maxFactKind); kind != kindSpent {
				if f = newFact(kind); f == nil {
					return ErrNewerFormat
				}
			}
			if f.fields(&w); !w.More() && w.Finish() != nil {
				return wire.ErrDamaged
			}
			f.apply(v)
		}
	}
	return nil
}

// damaged returns a record that every update will find damaged, and repair.
func damaged(err error) ([]byte, error) {
	if errors.Is(err, ErrNewerFormat) {
		return nil, ErrNewerFormat
	}
	return []byte{}, nil
}
