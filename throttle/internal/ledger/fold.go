package ledger

import (
	"errors"

	"github.com/thr/thr/throttle/internal/meter"
	"github.com/thr/thr/throttle/internal/wire"
)

// A Folder adds entries to the record that they were appended to. If either is
// damaged, so is the result. The zero value is ready, for one goroutine at a time.
type Folder struct {
	ledger Ledger
	stored stored
}

// Root folds entries into a root record.
func (f *Folder) Root(record []byte, log []Entry) ([]byte, error) {
	r := &f.ledger.root
	err := f.stored.decodeRootOnce(record, r)
	if err == nil {
		err = f.fold(nil, recordVersion, log)
	}
	if err != nil {
		return damaged(err)
	}
	f.stored.saved = encodeRoot(r)
	return f.stored.saved, nil
}

// Key folds entries into the record of one of root's keys.
func (f *Folder) Key(root, record []byte, log []Entry) ([]byte, error) {
	var k key
	r := &f.ledger.root
	if err := errors.Join(f.stored.decodeRootOnce(root, r), f.stored.decodeKey(record, r, &k)); err != nil {
		return damaged(err)
	}
	if k.generation < r.generation || record == nil {
		return record, nil // it is void, and so are its entries
	}
	// The root only lists the rules here, and its time must not date the key's events.
	last := r.last
	r.last = k.last
	err := f.fold(&k, record[0], log)
	r.last, f.stored.saved = last, root
	if err != nil {
		return damaged(err)
	}
	return encodeKey(&k), nil
}

// fold applies entries to a key, or if that is nil to the root.
func (f *Folder) fold(k *key, version byte, log []Entry) error {
	l := &f.ledger
	l.stored, f.stored.tx = &f.stored, &Tx{Logs: true}
	for _, e := range log {
		at := meter.Instant(e.At)
		l.begin(meter.Moment{Now: at, Late: at})
		if k != nil {
			l.openKey(k)
		}
		if version < recordVersion {
			l.alignKey() // earlier versions did not save a key when it got a new counter
		}
		w := wire.Over(e.Data)
		for w.More() {
			next := newFact(w.Small(0, maxFactKind))
			if next == nil {
				return ErrNewerFormat
			}
			next.fields(&w)
			if !w.More() && w.Finish() != nil {
				return wire.ErrDamaged
			}
			next.apply(l, l.accountOf(k != nil))
		}
	}
	return nil
}

// damaged returns a record that every transaction will find damaged, and repair.
func damaged(err error) ([]byte, error) {
	if errors.Is(err, ErrNewerFormat) {
		return nil, ErrNewerFormat
	}
	return []byte{}, nil
}
