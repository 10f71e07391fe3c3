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
	decoder
	// saved is the root's record, if the root has not been touched since that was encoded.
	saved []byte
	// locksTestedAt is when the holders of open grants were last looked for.
	locksTestedAt int64
	// removedAt is the latest removal that this process has seen, even if the store has lost it since.
	removedAt int64

	// The rest belongs to the transaction at hand. names are those of its keys.
	tx      *Tx
	at      meter.Moment
	names   []string
	random  func() uint64
	warning string
}

// Load starts a transaction on a store's records, and repairs them if need be. names are
// those of its keys. The operations follow, and then Save.
func (l *Ledger) Load(tx *Tx, names []string, random func() uint64) error {
	if l.stored == nil {
		l.stored, l.keys = &stored{}, map[string]*key{}
	}
	r, s, now := &l.root, l.stored, meter.Instant(tx.Now)
	s.tx, s.names, s.random, s.warning = tx, names, random, ""
	s.at = meter.Moment{Now: now, Late: meter.Instant(tx.Latest)}
	clear(l.keys)
	lostAt, err := whenLost(&tx.Root, now, s.decodeRootOnce(tx.Root.Data, r))
	if err != nil {
		return err
	}
	if lostAt != 0 {
		*r = root{revision: lostAt}
		r.lostAt, r.generation = lostAt, lostAt
	}
	l.adopt(&r.account, &tx.Root)
	if lostAt != 0 {
		l.repaired(&r.account, "was damaged, and counts as fully spent when it was last written")
	}
	l.noteStep(&r.account, r.rewind(now))
	s.removedAt = max(s.removedAt, r.removedAt)
	l.restoreRoot(&tx.Root)
	if s.removedAt > now {
		s.removedAt = 0 // the clock was set back, so dates no longer say what came before it
	}
	return nil
}

// decodeRootOnce decodes a root, unless it is as this process has left it.
func (s *stored) decodeRootOnce(record []byte, r *root) error {
	saved := s.saved
	s.saved = nil
	if saved != nil && bytes.Equal(record, saved) {
		return nil
	}
	return s.decodeRoot(record, r)
}

// loadKey decodes a key's record when it is first used, since the root must list its rules by then.
func (l *Ledger) loadKey(name string) (*key, error) {
	r, s, now := &l.root, l.stored, l.stored.at.Now
	i := slices.Index(s.names, name)
	if i < 0 {
		return nil, ErrNeedsKey
	}
	k, record := &key{}, &s.tx.Keys[i]
	lostAt, err := whenLost(record, now, s.decodeKey(record.Data, r, k))
	if err != nil {
		return nil, err
	}
	if lostAt != 0 {
		*k = key{}
	}
	l.adopt(&k.account, record)
	if k.generation < r.generation {
		k.void(r)
	}
	// A reset since then, or time, clears what was lost.
	if lostAt > r.generation && now-lostAt < r.keyRules.span() {
		// A key's record does not hold lostAt, so its counters take the loss in at once.
		k.lostAt, k.counters = lostAt, k.counters.Aligned(r.keyRules.rules, now, lostAt)
		l.repaired(&k.account, "had a damaged key, which counts as fully spent when it was last written")
	}
	l.noteStep(&k.account, k.rewind(now))
	k.name, l.keys[name] = name, k
	l.restoreKey(k, record)
	return k, nil
}

// adopt gets an account that has just been decoded ready for changes.
func (l *Ledger) adopt(a *account, record *Record) {
	// Facts of today's kinds go only after a snapshot of today's version.
	a.changes = newChanges(l.logs() && len(record.Data) > 0 && record.Data[0] == recordVersion)
	if len(record.Data) == 0 && l.logs() {
		a.lineage.origin = l.stored.random()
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
	l.stored.warning = warning
}

func (l *Ledger) noteStep(a *account, step int64) {
	if step > 0 {
		l.repaired(a, fmt.Sprintf("was last written %v in the future; has the clock been set back?", time.Duration(step).Round(time.Second)))
	}
}

// Locks returns those of the store, if it has any.
func (l *Ledger) Locks() Locks {
	if l.stored == nil {
		return nil
	}
	return l.stored.tx.Locks
}

// Save puts in the transaction what has changed. It returns what a repair found, if
// there was one, as words to follow the budget's name.
func (l *Ledger) Save() (warning string) {
	r, s, tx := &l.root, l.stored, l.stored.tx
	span := max(r.rules.span(), r.keyRules.span())
	for i, name := range s.names {
		k := l.keys[name]
		if k == nil || !k.changes.made {
			continue
		}
		r.changes.made = true
		keySpan := max(r.keyRules.span(), k.rules.span())
		k.label, span = l.labelOf(k), max(span, keySpan)
		l.save(&tx.Keys[i], &k.account, encodeKey(k), k.mattersUntil(r, true), keySpan)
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
	s.saved, tx.Unlisted = encodeRoot(r), r.absent
	tx.Removed = tx.Removed && r.absent // a later operation may have begun it again
	l.save(&tx.Root, &r.account, s.saved, until, span)
	tx.Durable = tx.Durable || r.changes.spends && span >= durableSpan
	return s.warning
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
	case l.stored == nil:
		return k.name
	}
	return ""
}
