// Package ledger is a budget's state, the one judge of requests, the facts that
// change the state, and its stored records. It takes time and randomness as
// arguments, and neither waits nor locks.
package ledger

import (
	"errors"
	"maps"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/thr/thr/throttle/internal/meter"
)

// Settings are what one process says of a budget. Package throttle documents them.
type Settings struct {
	Keep   time.Duration
	Label  func(key string) string
	Holder string
}

// A Ledger is a budget. The zero value lives in memory. Between Load and Save it
// holds a store's records instead. It is for one goroutine at a time.
//
// Every operation follows a call of Begin.
type Ledger struct {
	Settings

	root root
	// keys holds the keys by name: in memory all of them, and with a store those of the transaction.
	keys map[string]*key
	// sweepAt is how many keys there may be in memory before idle ones are looked for.
	sweepAt int
	// inherited holds the records of a snapshot's keys, by their ids.
	inherited map[string][]byte
	stored

	// at and key belong to the operation at hand. key is nil unless it needs one.
	at    meter.Moment
	timed bool // at is of the caller's choosing
	key   *key
	// event is the most common fact, kept here so that a decision allocates nothing.
	event spent
}

var (
	// ErrNoBudget means that nothing is stored under a name.
	ErrNoBudget = errors.New("no such budget")
	// ErrNeedsKey asks for the operation again, in a transaction that has its key's record.
	ErrNeedsKey = errors.New("the key's record is needed")
)

// Begin starts an operation at the present instant: on the store's clock, or in
// memory at now. If that clock has been set back, the budget moves back with it.
func (l *Ledger) Begin(now func() time.Time) {
	if l.tx != nil {
		l.begin(l.txAt)
		return
	}
	at := meter.Instant(now())
	l.root.rewind(at)
	l.begin(meter.Moment{Now: at})
}

// BeginAt starts an operation at an instant of the caller's choosing. One that is
// earlier than the last counts as time standing still.
func (l *Ledger) BeginAt(t time.Time) {
	l.root.changes.needLatest() // a log would date the event by the store's clock
	l.begin(meter.Moment{Now: meter.Instant(t)})
	l.timed = true
}

func (l *Ledger) begin(at meter.Moment) {
	r := &l.root
	r.last = max(r.last, at.Now)
	l.at, l.timed, l.key = meter.Moment{Now: r.last, Late: max(r.last, at.Late)}, false, nil
}

// Now returns the instant of the operation at hand.
func (l *Ledger) Now() int64 { return l.at.Now }

// rulesOf returns the listing of the limit that is in force over all spending, or for the key at hand.
func (l *Ledger) rulesOf(perKey bool) *listing {
	if perKey && l.key != nil && l.key.limit.origin == Set {
		return &l.key.rules
	}
	return l.root.listingOf(perKey)
}

// accountOf returns the key's account or the root's.
func (l *Ledger) accountOf(perKey bool) *account {
	if perKey {
		return &l.key.account
	}
	return &l.root.account
}

// accounts gives the root's account, and then the key's if there is a key.
func (l *Ledger) accounts(yield func(*account) bool) {
	if yield(&l.root.account) && l.key != nil {
		yield(&l.key.account)
	}
}

// useKey makes a key that of the operation.
func (l *Ledger) useKey(name string) error {
	k := l.keys[name]
	switch {
	case k != nil:
		l.openKey(k)
		return nil
	case l.tx != nil:
		if err := l.loadKey(name); err != nil {
			return err
		}
	case l.inherited != nil:
		k, _ = l.root.decodeKey(l.inherited[KeyID(name)])
		l.openKey(k)
	default:
		l.openKey(l.root.newKey()) // keepKey lists it, once it holds something
	}
	// The name may share memory with a line of input.
	l.key.name, l.key.hash = strings.Clone(name), xxhash.Sum64String(name)
	return nil
}

// openKey makes a key that of the operation, and has it catch up with the root and the clock.
func (l *Ledger) openKey(k *key) {
	if k.generation < l.root.generation {
		k.void()
	}
	if l.timed {
		k.changes.needLatest()
	}
	l.noteStep(&k.account, k.rewind(l.at.Now))
	l.key, k.last = k, max(k.last, l.at.Now)
}

// alignKey gives the key, if there is one, a counter for each of its rules.
func (l *Ledger) alignKey() {
	k := l.key
	if k == nil || k.counters.AreFor(k.allRules()) {
		return
	}
	k.changes.needLatest() // a log's readers would not have the new counters
	if len(k.counters) > 0 {
		k.changes.forceSnapshot() // a new counter would start from other figures at another time
	}
	k.counters = k.counters.Aligned(k.allRules(), l.at.Now, max(l.root.lostAt, k.lostAt))
}

// align does the same for the root too.
func (l *Ledger) align() {
	r := &l.root
	r.counters = r.counters.Aligned(r.rules.rules, l.at.Now, r.lostAt)
	l.alignKey()
}

// counterOf returns a term's counter, or if it is not listed yet, the one that it would start with.
func (l *Ledger) counterOf(t *term) meter.Counter {
	if c := l.accountOf(t.perKey).counters.Of(t.ID); c != nil {
		return c
	}
	return l.copyCounter(t)
}

func (l *Ledger) copyCounter(t *term) meter.Counter {
	return l.accountOf(t.perKey).counters.CopyFor(t.Rule, l.at.Now, l.root.lostAt)
}

// keepKey sees that the key is kept for as long as it matters, and counted meanwhile.
func (l *Ledger) keepKey(maxKeys int64) {
	k, r, now := l.key, &l.root, l.at.Now
	l.moveKey(kindLiveKeyMoved, &k.liveUntil, k.counters.IdleAt())
	r.keptKeys.expire(now)
	switch {
	case k.keptUntil <= now && r.keptKeys.count >= maxKeys:
	case k.dropped > 0:
		l.moveKey(kindKeptKeyMoved, &k.keptUntil, now+lapse)
	case r.keepsKeyHistory():
		l.moveKey(kindKeptKeyMoved, &k.keptUntil, now+meter.Day)
	}
	if !k.known && l.tx == nil {
		l.listKey(k, maxKeys)
	}
	k.known = true
}

// moveKey moves the key to a later group, if its own ends before idleAt. until is the key's note of its group.
func (l *Ledger) moveKey(kind int, until *int64, idleAt int64) {
	if now := l.at.Now; idleAt > max(*until, now) {
		l.record(&l.root.account, kind, &keyMoved{kind == kindKeptKeyMoved, *until, idleAt, now})
		*until = groupEnd(idleAt, now)
		l.key.changes.forceSnapshot() // only one caller can then move it, so it is counted once
	}
}

// listKey adds a new key to a budget in memory. Idle keys go when the number of keys
// has doubled, so that each key pays a constant share.
func (l *Ledger) listKey(k *key, maxKeys int64) {
	if l.keys == nil {
		l.keys = map[string]*key{}
	}
	if len(l.keys) >= l.sweepAt {
		crowded := int64(len(l.keys)) >= maxKeys
		maps.DeleteFunc(l.keys, func(_ string, old *key) bool { return old.mattersUntil(!crowded) <= l.at.Now })
		l.sweepAt = max(2*len(l.keys), 256)
	}
	l.keys[k.name] = k
}

// Keys returns the number of live keys.
func (l *Ledger) Keys() int64 {
	l.root.liveKeys.expire(l.at.Now)
	return l.root.liveKeys.count
}
