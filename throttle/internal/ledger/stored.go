package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/thr/thr/throttle/internal/meter"
	"github.com/thr/thr/throttle/internal/wire"
)

const (
	maxLabel = 100
	// RestoreWithin is how old a process's copy of a record may be, and still be put back.
	RestoreWithin = 24 * time.Hour
	// A window of durableSpan or more would still matter once a machine is back from a power cut.
	durableSpan = 3600 * meter.Second
)

// stored is what a ledger needs beside its state while it holds a store's records.
type stored struct {
	// saved is the root's record, if the root has not been touched since that was encoded.
	saved []byte
	// locksTestedAt is when the holders of open grants were last looked for.
	locksTestedAt int64
	// removedAt is the latest removal that this process has seen, even if the store has lost it since.
	removedAt int64

	// The rest belongs to the transaction at hand. tx is nil in memory.
	tx      *Tx
	txAt    meter.Moment
	names   []string
	origin  uint64
	warning string
}

// Load starts a transaction on a store's records, and repairs them if need be. names are those of
// its keys, and origin is a random number for records that it begins. The operations follow, and then Save.
func (l *Ledger) Load(tx *Tx, names []string, origin uint64) (err error) {
	r, now := &l.root, meter.Instant(tx.Now)
	if l.saved == nil || !bytes.Equal(tx.Root.Data, l.saved) {
		err = r.decode(tx.Root.Data)
	}
	l.tx, l.txAt, l.names, l.origin = tx, meter.Moment{Now: now, Late: meter.Instant(tx.Latest)}, names, origin
	l.saved, l.warning, l.keys = nil, "", map[string]*key{}
	lostAt, err := whenLost(&tx.Root, now, err)
	if err != nil {
		return err
	}
	if lostAt != 0 {
		*r = root{revision: lostAt, account: account{lostAt: lostAt, generation: lostAt}}
	}
	l.adopt(&r.account, tx.Root.Data)
	if lostAt != 0 {
		l.repaired(&r.account, "was damaged, and counts as fully spent when it was last written")
	}
	l.noteStep(&r.account, r.rewind(now))
	l.removedAt = max(l.removedAt, r.removedAt)
	if tx.Root.Earlier != nil {
		l.restoreRoot(tx.Root.Earlier)
		tx.Root.Earlier = nil
	}
	if l.removedAt > now {
		l.removedAt = 0 // the clock was set back, so dates no longer say what came before it
	}
	return nil
}

// loadKey opens a key when it is first used, since the root must list its rules before it can be decoded.
func (l *Ledger) loadKey(name string) error {
	r, now, i := &l.root, l.txAt.Now, slices.Index(l.names, name)
	if i < 0 {
		return ErrNeedsKey
	}
	record := &l.tx.Keys[i]
	k, err := r.decodeKey(record.Data)
	lostAt, err := whenLost(record, now, err)
	if err != nil {
		return err
	}
	l.adopt(&k.account, record.Data)
	l.openKey(k)
	// A reset since then, or time, clears what was lost.
	if lostAt > r.generation && now-lostAt < r.keyRules.span() {
		k.lostAt = lostAt
		l.alignKey() // a key's record does not hold lostAt, so its counters take the loss in at once
		l.repaired(&k.account, "had a damaged key, which counts as fully spent when it was last written")
	}
	if record.Earlier != nil {
		l.restoreKey(record.Earlier)
		record.Earlier = nil
	}
	l.keys[name], k.known = k, record.Data != nil || k.changes.made
	return nil
}

// adopt gets an account ready for changes, once it has been decoded from a record.
func (l *Ledger) adopt(a *account, record []byte) {
	// Facts of today's kinds go only after a snapshot of today's version.
	appends := l.logs() && len(record) > 0 && record[0] == recordVersion
	a.changes = &changes{replaces: !appends, room: endlessRoom}
	if len(record) == 0 && l.logs() {
		a.lineage.origin = l.origin
	}
}

// whenLost returns when a record was lost, or zero if it is whole.
func whenLost(r *Record, now int64, decodeErr error) (int64, error) {
	switch {
	case errors.Is(decodeErr, wire.ErrDamaged):
		return now, nil
	case decodeErr == nil && r.Data == nil && !r.LostAt.IsZero():
		return max(min(meter.Instant(r.LostAt), now), 1), nil
	}
	return 0, decodeErr
}

// repaired sees that an account is saved, even on a refusal. The warning says what became of the budget.
func (l *Ledger) repaired(a *account, warning string) {
	a.changes.rewrite()
	l.warning = warning
}

func (l *Ledger) noteStep(a *account, step int64) {
	if step > 0 {
		l.repaired(a, fmt.Sprintf("was last written %v in the future; has the clock been set back?", time.Duration(step).Round(time.Second)))
	}
}

// Save puts in the transaction what has changed. It returns what a repair found, if
// there was one, as words to follow the budget's name.
func (l *Ledger) Save() (warning string) {
	r, tx := &l.root, l.tx
	span := max(r.rules.span(), r.keyRules.span())
	for i, name := range l.names {
		k := l.keys[name]
		if k == nil || !k.changes.made {
			continue
		}
		r.changes.made = true
		keySpan := max(r.keyRules.span(), k.rules.span())
		span = max(span, keySpan)
		l.save(&tx.Keys[i], &k.account, l.encodeKey(k), k.mattersUntil(true), keySpan)
	}
	if !r.changes.made {
		return ""
	}
	until := r.mattersUntil()
	if r.removedAt > 0 {
		until = max(until, r.removedAt+int64(RestoreWithin)) // so that running callers learn of the removal
	}
	if tx.Logs && r.keep > 0 && !r.absent {
		until = meter.MaxInstant // a server that is short of memory may evict whatever has an expiry
	}
	l.saved, tx.Unlisted = r.encode(), r.absent
	tx.Removed = tx.Removed && r.absent // a later operation may have begun it again
	l.save(&tx.Root, &r.account, l.saved, until, span)
	tx.Durable = tx.Durable || r.changes.spends && span >= durableSpan
	return l.warning
}

// save fills in a record. span is the longest that an event can matter to it.
func (l *Ledger) save(record *Record, a *account, data []byte, until, span int64) {
	c := a.changes
	if c.spent[tallyOfGrants] > 0 {
		// With the events that this transaction has not seen, a bucket may take its whole span to fill.
		until = max(until, min(l.at.Late+span, meter.MaxInstant))
	}
	*record = Record{Data: data, Save: true, Expires: meter.Time(until), Log: Log{Spent: c.spent, Room: c.room}}
	if !c.replaces {
		record.Log.Entry = c.facts.Written()
	}
}

// labelOf returns what is shown for a key.
func (l *Ledger) labelOf(k *key) string {
	switch {
	case k.label != "":
		return k.label
	case l.Label != nil:
		label := l.Label(k.name)
		return label[:min(len(label), maxLabel)]
	case l.tx == nil:
		return k.name
	}
	return ""
}
