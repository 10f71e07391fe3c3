package ledger

import (
	"cmp"
	"errors"

	"github.com/thr/thr/throttle/internal/meter"
	"github.com/thr/thr/throttle/internal/wire"
)

// Fold adds entries to the record that they were appended to: to a key's, or if that is nil, to
// the root's. If any of them is damaged, it returns a record that every transaction will repair.
func Fold(root, key []byte, log []Entry) ([]byte, error) {
	record, err := fold(root, key, log)
	if errors.Is(err, wire.ErrDamaged) {
		return []byte{}, nil
	}
	return record, err
}

func fold(rootRecord, keyRecord []byte, log []Entry) ([]byte, error) {
	l := &Ledger{stored: stored{tx: &Tx{Logs: true}}}
	r, err := &l.root, l.root.decode(rootRecord)
	k, keyErr := r.decodeKey(keyRecord)
	perKey := keyRecord != nil
	if err := cmp.Or(err, keyErr); err != nil || perKey && k.generation < r.generation {
		return keyRecord, err // the entries of a void key are void too
	}
	if perKey {
		r.last = k.last // the root only lists the rules, and its time must not date the key's events
	}
	for _, e := range log {
		l.begin(meter.Moment{Now: meter.Instant(e.At)})
		if perKey {
			l.openKey(k)
			if keyRecord[0] < recordVersion {
				l.alignKey() // earlier versions did not save a key when it got a new counter
			}
		}
		for w := wire.Over(e.Data); w.More(); {
			next := newFact(w.Small(0, maxFactKind))
			if next == nil {
				return nil, ErrNewerFormat
			}
			next.fields(&w)
			if !w.More() && w.Finish() != nil {
				return nil, wire.ErrDamaged
			}
			next.apply(l, l.accountOf(perKey))
		}
	}
	if perKey {
		return k.encodeSections(k.section), nil
	}
	return r.encode(), nil
}
