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

// learn takes in what the server said at an instant. root is the budget's, which r may be.
func (r *record) learn(n *news, at time.Time, root *record) error {
	next := *r
	next.header, next.seenAt = n.header, at
	if n.snapshot != nil {
		next.data, next.lastDate = n.snapshot, 0
		if next.earlier == nil && r.lostBy(&next) {
			next.earlier = r.data
		}
	}
	switch {
	case n.version == 0:
		next.data = nil
	case n.damaged:
		next.data = []byte{} // which the ledger treats as any damaged record
	case len(n.log) > 0:
		rootData, keyData := root.data, next.data
		if r == root {
			rootData, keyData = next.data, nil
		}
		var err error
		if next.data, err = ledger.Fold(rootData, keyData, n.log); err != nil {
			return err
		}
		next.lastDate = n.log[len(n.log)-1].At.UnixMicro()
	}
	*r = next
	return nil
}

// lostBy reports whether r still matters, and a later reading does not follow on from it.
func (r *record) lostBy(later *record) bool {
	matters := r.expiresMillis > later.seenAt.UnixMilli() && later.seenAt.Sub(r.seenAt) < ledger.RestoreWithin
	return matters && (later.born != r.born || later.changed < r.changed)
}
