package redisstore

import (
	"time"

	"github.com/thr/thr/throttle/internal/factlog"
)

// restoreWithin is how old a copy may be and still be put back. The script
// keeps the header of a record that was ended on purpose for as long.
const restoreWithin = 24 * time.Hour

// A record is this process's copy of a root or a key, with the whole log
// folded in. The zero value is a guess that there is no record.
type record struct {
	// id is the key that Update was given, and key the Redis key.
	id, key string
	header
	data     []byte
	lastDate int64     // of the last entry, or zero if that was not sent
	seenAt   time.Time // on the server's clock; zero until the server has been asked
	// lost is an earlier copy that holds spending which the server has forgotten.
	lost *record
}

// learn takes in what the server said at an instant. fold adds entries to a snapshot.
func (r *record) learn(n *news, at time.Time, fold func([]byte, []factlog.Entry) ([]byte, error)) error {
	next := record{id: r.id, key: r.key, header: n.header, data: r.data, lastDate: r.lastDate, seenAt: at, lost: r.lost}
	if n.snapshot != nil {
		next.data, next.lastDate = n.snapshot, 0
		if next.lost == nil && r.forgottenBy(&next) {
			next.lost = new(*r)
		}
	}
	if next.lost != nil && !next.lost.forgottenBy(&next) {
		next.lost = nil
	}
	switch {
	case n.version == 0:
		next.data = nil
	case n.damaged:
		next.data = []byte{} // which the limiter treats as any damaged record
	case len(n.log) > 0:
		var err error
		if next.data, err = fold(next.data, n.log); err != nil {
			return err
		}
		next.lastDate = n.log[len(n.log)-1].At.UnixMicro()
	}
	*r = next
	return nil
}

// forgottenBy reports whether a later reading lacks writes that r has seen, and that still matter.
func (r *record) forgottenBy(later *record) bool {
	return r.expiresMillis > later.seenAt.UnixMilli() && later.seenAt.Sub(r.seenAt) < restoreWithin &&
		later.remembersUntil(r) < r.changed
}

// remembersUntil returns up to when r includes the writes that an earlier copy has seen.
func (r *record) remembersUntil(earlier *record) int64 {
	if r.born == earlier.born {
		return r.changed
	}
	return r.knows
}
