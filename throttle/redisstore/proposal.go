package redisstore

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/internal/factlog"
	"github.com/thr/thr/throttle/internal/groupcommit"
)

const (
	// maxTally keeps the script's sums exact, with room for one more entry.
	maxTally = 1 << 52
	// minLog is the size up to which a log is never worth folding into its snapshot.
	minLog = 512
	// Entries that a new version has not seen count as if they came after it.
	// maxRedate bounds how much later that makes them.
	maxRedate = 200 * time.Millisecond
	// adviceLife is how old a copy may be and still answer an advisory update.
	adviceLife = throttle.Recheck + 200*time.Millisecond
	// expiryMargin is added to every expiry, so that none comes early.
	expiryMargin = time.Second
)

// A proposal is what a batch did to this process's copies of the records.
type proposal struct {
	// The proposal holds if the server gets it in this range.
	earliest, latest time.Time
	writes           []write // one for each record
	// blind means that a change rests on a guess about a key, which no write would check.
	blind bool
	// needsReading means that some update cannot do with the copies as they are.
	needsReading bool
	// removed means that the budget's name is no longer to be listed.
	removed bool
}

// A write gathers the changes to one record.
type write struct {
	throttle.Record
	// version, if not zero, is that of a snapshot which replaces the record.
	// Otherwise entry is appended.
	version     int64
	entry       []byte
	spent, room factlog.Tally
	log         factlog.Log // lent to each update in turn
}

// newID returns a random number that Lua can hold, and that is not zero.
func newID() int64 { return 1 + rand.Int64N(1<<52) }

// newProposal starts from the copies. It uses the memory of the one before.
func (b *budget) newProposal(records []*record) *proposal {
	p := &b.proposal
	*p = proposal{writes: p.writes[:0]}
	p.earliest, p.latest = b.clock.arrival()
	for _, r := range records {
		p.writes = append(p.writes, write{Record: throttle.Record{Data: r.data}})
	}
	return p
}

// apply runs one caller's updates, and reports whether they changed anything.
func (p *proposal) apply(first *groupcommit.Update, records []*record) (changed bool) {
	root := &p.writes[0]
	for u := first; u != nil; u = u.Next {
		tx := throttle.Tx{Now: p.earliest, Latest: p.latest, Root: root.open(records[0])}
		var key throttle.Record
		i := indexOf(records, u.Key)
		if i > 0 {
			key = p.writes[i].open(records[i])
		}
		rootChanged, keyChanged := u.Apply(&tx, &key)
		p.needsReading = p.needsReading || !root.log.Advisory || p.earliest.Sub(records[i].seenAt) > adviceLife
		if rootChanged {
			changed, p.blind = true, p.blind || !keyChanged && records[i].seenAt.IsZero()
			p.removed = tx.Removed
			root.add(tx.Root, records[0])
		}
		if keyChanged && i > 0 {
			p.writes[i].add(key, records[i])
		}
	}
	return changed
}

// indexOf finds a key's record. The empty key is the root's.
func indexOf(records []*record, key string) int {
	return slices.IndexFunc(records, func(r *record) bool { return r.id == key })
}

// open returns the record for the next update to decide on.
func (w *write) open(r *record) throttle.Record {
	w.log = factlog.Log{}
	if r.lost != nil && !w.Save {
		w.log.Lost, w.log.LostAfter = r.lost.data, time.UnixMicro(r.remembersUntil(r.lost))
	}
	return throttle.Record{Data: w.Data, Log: &w.log}
}

// add takes in the change that an update made.
func (w *write) add(saved throttle.Record, r *record) {
	if !w.Save {
		w.room = w.log.Room
	}
	replaces := len(w.log.Entry) == 0 || r.expiresMillis == 0
	for i, amount := range w.log.Spent {
		w.room[i] = min(w.room[i], w.log.Room[i])
		w.spent[i] += min(amount, maxTally)
		// A new version starts the sums again.
		replaces = replaces || r.tally[i]+w.spent[i] >= maxTally/2
	}
	if replaces && w.version == 0 {
		w.version = newID()
	}
	w.Record, w.entry = saved, append(w.entry, w.log.Entry...)
}

// replaces reports whether the proposal holds a new version of any record.
func (p *proposal) replaces() bool {
	return slices.ContainsFunc(p.writes, func(w write) bool { return w.version != 0 })
}

// arguments completes the script's request for a record.
func (w *write) arguments(request []byte, r *record, now time.Time) (completed, snapshot, entry []byte) {
	var lifeMillis, knows int64
	if w.Expires.After(now) {
		lifeMillis = w.Expires.UnixMilli() - now.UnixMilli() + expiryMargin.Milliseconds()
	}
	if r.lost != nil {
		knows = r.lost.changed
	}
	switch unfolded, limit := r.stop-r.folded, max(r.size, minLog); {
	case w.version != 0:
		if snapshot = w.Data; now.Sub(r.seenAt) > maxRedate {
			w.room = factlog.Tally{}
		}
	case unfolded > 2*limit, unfolded > limit && rand.N(16) == 0:
		// Chance keeps a crowd from all sending the same snapshot.
		snapshot, entry = r.data, w.entry
	default:
		entry = w.entry
	}
	request = appendNumbers(request, w.version, lifeMillis, knows)
	for i, room := range w.room {
		request = appendNumbers(request, min(r.tally[i]+min(room, maxTally), maxTally))
	}
	return appendNumbers(request, w.spent[:]...), snapshot, entry
}
