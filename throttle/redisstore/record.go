package redisstore

import (
	"time"

	"github.com/thr/thr/throttle/internal/ledger"
)

// A record is this process's copy of a root or a key, with the whole log
// folded in. The zero value is a guess that there is no record.
type record struct {
	key string // in Redis
	header
	data     []byte
	lastDate int64     // of the last entry, or zero if that was not sent
	seenAt   time.Time // on the server's clock; zero until the server has been asked
	// earlier is a copy that may hold spending which the server has lost.
	earlier []byte
}

// learn takes in what the server said at an instant: a header, two lengths, a snapshot and entries.
// A length of -1 means that the copy needs no snapshot. root is the budget's, which r may be.
func (r *record) learn(reply *reader, at time.Time, root *record) (err error) {
	next := *r
	next.header, next.seenAt = reply.header(), at
	snapshotSize, logSize := reply.number(), reply.number()
	if snapshotSize >= 0 {
		next.data, next.lastDate = reply.next(snapshotSize), 0
		if next.earlier == nil && r.lostBy(&next) {
			next.earlier = r.data
		}
	}
	log, whole := parseLog(reply.next(logSize))
	switch {
	case next.version == 0:
		next.data = nil
	case !whole || snapshotSize >= 0 && logSize != next.stop-next.folded:
		next.data = []byte{} // which the ledger treats as any damaged record
	case len(log) == 0:
	case r == root:
		next.data, err = ledger.Fold(next.data, nil, log)
	default:
		next.data, err = ledger.Fold(root.data, next.data, log)
	}
	if len(log) > 0 {
		next.lastDate = log[len(log)-1].At.UnixMicro()
	}
	if err == nil {
		*r = next
	}
	return err
}

// lostBy reports whether r still matters, and a later reading does not follow on from it.
func (r *record) lostBy(later *record) bool {
	matters := r.expiresMillis > later.seenAt.UnixMilli() && later.seenAt.Sub(r.seenAt) < ledger.RestoreWithin
	return matters && (later.born != r.born || later.changed < r.changed)
}
