package redisstore

import (
	"slices"
	"time"

	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/internal/chance"
)

const (
	// maxTally keeps the script's sums exact, with room for one more entry.
	maxTally = 1 << 52
	// minLog is the size up to which a log is never worth folding into its snapshot.
	minLog = 512
	// Entries that a new version has not seen count as if they came after it.
	// maxRedate bounds how much later that makes them.
	maxRedate = 200 * time.Millisecond
	// adviceLife is how old a copy may be and still answer an advisory transaction.
	adviceLife = throttle.Recheck + 200*time.Millisecond
	// expiryMargin is added to every expiry, so that none comes early.
	expiryMargin = time.Second
)

// A proposal is a transaction on this process's copies. It holds if the server gets it between Now and Latest.
type proposal struct {
	throttle.Tx
	// versions has for each record the version of a snapshot that replaces it, or zero.
	versions []int64
}

// newID returns a random number that Lua can hold, and that is not zero.
func newID() int64 { return 1 + chance.Below[int64](1<<52) }

// record returns the root's record for 0, and the keys' after that.
func (p *proposal) record(i int) *throttle.Record {
	if i == 0 {
		return &p.Root
	}
	return &p.Keys[i-1]
}

func (b *budget) propose(records []*record, decide func(*throttle.Tx) error) (*proposal, error) {
	p := &proposal{throttle.Tx{Logs: true, Keys: make([]throttle.Record, len(records)-1)}, make([]int64, len(records))}
	p.Now, p.Latest = b.clock.arrival()
	for i, r := range records {
		*p.record(i) = throttle.Record{Data: r.data, Earlier: r.earlier}
	}
	if err := decide(&p.Tx); err != nil {
		return p, err
	}
	for i, r := range records {
		w := p.record(i)
		replaces := len(w.Log.Entry) == 0 || r.expiresMillis == 0
		for place, amount := range w.Log.Spent {
			replaces = replaces || r.tally[place]+amount >= maxTally/2 // a new version starts the sums again
		}
		if w.Save && replaces {
			p.versions[i] = newID()
		}
	}
	if slices.Max(p.versions) == 0 {
		p.Latest = p.Latest.Add(clockLife) // the server dates entries itself
	}
	return p, nil
}

// restsOnRecent reports whether every copy is recent enough for an advisory transaction.
func (p *proposal) restsOnRecent(records []*record) bool {
	return !slices.ContainsFunc(records, func(r *record) bool { return p.Now.Sub(r.seenAt) > adviceLife })
}

// accept follows a transaction that is over. Its snapshots replace the copies, and earlier
// copies that it has put back are no longer needed.
func (p *proposal) accept(records []*record) {
	for i, r := range records {
		r.earlier = p.record(i).Earlier
		if p.versions[i] != 0 {
			r.data = p.record(i).Data
		}
	}
}

// arguments completes the script's request for a record that is to be saved.
func (p *proposal) arguments(request []byte, i int, r *record) (completed, snapshot, entry []byte) {
	w := p.record(i)
	var lifeMillis int64
	if w.Expires.After(p.Now) {
		lifeMillis = w.Expires.UnixMilli() - p.Now.UnixMilli() + expiryMargin.Milliseconds()
	}
	room := w.Log.Room
	switch unfolded, limit := r.stop-r.folded, max(r.size, minLog); {
	case p.versions[i] != 0:
		snapshot = w.Data
		if p.Now.Sub(r.seenAt) > maxRedate {
			room = room.AtMost(0)
		}
	case unfolded > 2*limit, unfolded > limit && chance.Below[int64](16) == 0:
		// Only some send the folded snapshot, so that a crowd does not all send the same one.
		snapshot, entry = r.data, w.Log.Entry
	default:
		entry = w.Log.Entry
	}
	request = appendNumbers(request, p.versions[i], lifeMillis)
	for place, amount := range room {
		request = appendNumbers(request, min(r.tally[place]+min(amount, maxTally), maxTally))
	}
	return appendNumbers(request, w.Log.Spent[:]...), snapshot, entry
}
