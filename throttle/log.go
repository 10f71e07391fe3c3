package throttle

import (
	"errors"

	"github.com/thr/thr/throttle/internal/factlog"
	"github.com/thr/thr/throttle/internal/meter"
	"github.com/thr/thr/throttle/internal/wire"
)

// A Folder adds entries to the record that they were appended to. If either is
// damaged, so is the result. The zero value is ready, for one goroutine at a time.
type Folder struct{ buffers Budget }

// Root folds entries into a root record.
func (f *Folder) Root(record []byte, log []factlog.Entry) ([]byte, error) {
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
func (f *Folder) Key(root, record []byte, log []factlog.Entry) ([]byte, error) {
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

func fold(v *view, log []factlog.Entry) error {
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
