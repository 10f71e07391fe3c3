// Package ledger is a budget's state, the one judge of requests, the facts that
// change the state, and its stored records. It takes time and randomness as
// arguments, and neither waits nor locks.
package ledger

import (
	"errors"
	"strings"
	"time"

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
	stored  *stored // nil in memory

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
	if l.stored != nil {
		l.begin(l.stored.at)
		return
	}
	at := meter.Instant(now())
	if step := l.root.rewind(at); step > 0 {
		for _, k := range l.keys {
			k.shift(step, at)
		}
	}
	l.begin(meter.Moment{Now: at, Late: at})
}

// BeginAt starts an operation at an instant of the caller's choosing. One that is
// earlier than the last counts as time standing still.
func (l *Ledger) BeginAt(t time.Time) {
	l.root.changes.needLatest() // a log would date the event by the store's clock
	l.begin(meter.Moment{Now: meter.Instant(t), Late: meter.Instant(t)})
	l.timed = true
}

func (l *Ledger) begin(at meter.Moment) {
	r := &l.root
	r.last = max(r.last, at.Now)
	l.at, l.timed, l.key = meter.Moment{Now: r.last, Late: max(r.last, at.Late)}, false, nil
}

// Now returns the instant of the operation at hand.
func (l *Ledger) Now() int64 { return l.at.Now }

func (l *Ledger) isRoot(a *account) bool { return a == &l.root.account }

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
func (l *Ledger) useKey(name string) (err error) {
	k := l.keys[name]
	switch {
	case k != nil:
	case l.stored != nil:
		if k, err = l.loadKey(name); err != nil {
			return err
		}
	default:
		k = &key{} // keepKey lists it, once it holds something
	}
	if k.name == "" {
		k.name = strings.Clone(name) // it may share memory with a line of input
	}
	l.openKey(k)
	return nil
}

// openKey makes a key that of the operation. alignKey must follow before its counters are used.
func (l *Ledger) openKey(k *key) {
	if k.generation < l.root.generation {
		k.void(&l.root)
	}
	if l.timed {
		k.changes.needLatest()
	}
	l.key, k.last = k, max(k.last, l.at.Now)
}

// alignKey gives the key, if there is one, a counter for each of its rules.
func (l *Ledger) alignKey() {
	k := l.key
	if k == nil {
		return
	}
	rules := k.allRules(&l.root)
	if k.counters.AreFor(rules) {
		return
	}
	k.changes.skipLog() // a log's readers would not have the new counters
	if len(k.counters) > 0 {
		k.changes.forceSnapshot() // a new counter would start from other figures at another time
	}
	k.counters = k.counters.Aligned(rules, l.at.Now, max(l.root.lostAt, k.lostAt))
}

// keepKey sees that the key is kept for as long as it matters, and counted meanwhile.
func (l *Ledger) keepKey(maxKeys int64) {
	k, r, now := l.key, &l.root, l.at.Now
	l.moveKey(keyMoved{from: k.liveUntil, idleAt: k.counters.IdleAt()}, &k.liveUntil)
	var wanted int64
	switch {
	case k.dropped > 0:
		wanted = now + lapse
	case r.keepsKeyHistory():
		wanted = now + meter.Day
	}
	r.keptKeys.expire(now)
	if k.keptUntil > now || r.keptKeys.count < maxKeys {
		l.moveKey(keyMoved{kept: true, from: k.keptUntil, idleAt: wanted}, &k.keptUntil)
	}
	if k.hash == 0 {
		k.hash = keyHash(k.name)
		l.listKey(k, maxKeys)
	}
}

// moveKey moves the key to a later group, if its own ends too soon. until is the key's note of its group.
func (l *Ledger) moveKey(f keyMoved, until *int64) {
	f.at = l.at.Now
	if f.idleAt > max(f.from, f.at) {
		*until = groupEnd(f.idleAt, f.at)
		l.record(&l.root.account, new(f))
		l.key.changes.forceSnapshot() // only one caller can then move it, so it is counted once
	}
}

// listKey adds a new key to a budget in memory. Idle keys go when the number of keys
// has doubled, so that each key pays a constant share.
func (l *Ledger) listKey(k *key, maxKeys int64) {
	if l.stored != nil {
		return
	}
	if len(l.keys) >= l.sweepAt {
		crowded := int64(len(l.keys)) >= maxKeys
		for name, old := range l.keys {
			if old.mattersUntil(&l.root, !crowded) <= l.at.Now {
				delete(l.keys, name)
			}
		}
		l.sweepAt = max(2*len(l.keys), 256)
	}
	if l.keys == nil {
		l.keys = map[string]*key{}
	}
	l.keys[k.name] = k
}

// clone returns a budget in memory that starts as this one, without its keys.
func (l *Ledger) clone() *Ledger {
	return &Ledger{Settings: l.Settings, root: l.root.clone(), keys: map[string]*key{}, at: l.at}
}

// Snapshot is a clone without waiters and running work.
func (l *Ledger) Snapshot() *Ledger {
	copied := l.clone()
	copied.root.tickets, copied.root.open = nil, nil
	return copied
}

// CopyKey copies a key into a budget that Snapshot made.
func (l *Ledger) CopyKey(name string, to *Ledger) error {
	if err := l.useKey(name); err != nil {
		return err
	}
	to.keys[l.key.name] = l.key.clone()
	return nil
}

// Lacks reports whether a budget in memory has windows for keys, and does not hold this one.
func (l *Ledger) Lacks(name string) bool { return l.root.mayHaveKeys() && l.keys[name] == nil }

// Keys returns the number of live keys.
func (l *Ledger) Keys() int64 {
	l.root.liveKeys.expire(l.at.Now)
	return l.root.liveKeys.count
}
