package ledger

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/meter"
)

// The commands here are rare, and every caller must see one before its next grant. So they
// are not facts: each replaces the record.

// DefaultMargin is 5% of the period, at most a second, and at least 50 ms
// where the period was written as a second or more.
func DefaultMargin(w spec.Window) time.Duration {
	margin := min(w.Period/20, time.Second)
	if max(w.Period, w.Written) >= time.Second {
		margin = max(margin, 50*time.Millisecond)
	}
	return margin
}

// commanded sees that a command is saved whole and durably, and that waiters ask again.
func (l *Ledger) commanded() {
	l.root.revision++
	for a := range l.accounts {
		a.changes.rewrite()
	}
	if l.stored != nil {
		l.stored.tx.Durable = true
	}
}

// Policy returns the budget's own limit.
func (l *Ledger) Policy() (Policy, error) {
	p := l.root.limit.policy()
	p.Pressure = l.root.scale
	return p, l.exists()
}

// exists returns ErrNoBudget if there is no budget.
func (l *Ledger) exists() error {
	if l.root.absent {
		return ErrNoBudget
	}
	return nil
}

// Pause stops all spending for d from now.
func (l *Ledger) Pause(d time.Duration) {
	l.root.pausedUntil, l.root.absent = l.at.Now+min(int64(d), meter.MaxSpan), false
	l.commanded()
}

var errNoSpec = errors.New("a limit needs a spec, if only an unlimited one")

// Set gives the budget a limit of its own.
func (l *Ledger) Set(to Limit) error {
	if to.Spec.IsZero() {
		return errNoSpec
	}
	terms, err := to.terms(to.Spec.Unlimited)
	if err = cmp.Or(err, to.Pressure.validate()); err != nil {
		return err
	}
	r, now := &l.root, l.at.Now
	replaced := r.limit
	r.limit = limit{origin: Set, mode: to.mode(), terms: terms, prices: slices.Clone(to.Prices), keyUnits: replaced.keyUnits}.sealed()
	r.scale = PressureScale{cmp.Or(to.Pressure.Thresholds, r.scale.Thresholds), cmp.Or(max(to.Pressure.Sample, 0), r.scale.Sample)}
	r.rules.supersede(now)
	r.keyRules.supersede(now)
	for _, t := range terms {
		r.listingOf(t.perKey).enforce(t.Rule, now)
	}
	r.realign(now)
	// Keys take their spending over as they are used, so their rules stay until they lapse.
	r.dropTakenOver(&replaced, false)
	l.commanded()
	return l.relist()
}

// dropTakenOver unlists the rules of a replaced limit whose spending a new rule has
// taken over, since it differs only in its count.
func (a *account) dropTakenOver(replaced *limit, perKey bool) {
	a.rules.drop(func(i int) bool {
		old := a.rules.rules[i]
		return replaced.has(old) && !a.limit.has(old) &&
			slices.ContainsFunc(a.limit.terms, func(t term) bool { return t.perKey == perKey && t.CountsLike(old) })
	})
}

// SetKey gives one key a limit of its own, in place of the budget's limit for each key.
func (l *Ledger) SetKey(name string, s spec.Spec, mode Mode, burst int64) error {
	if s.IsZero() {
		return errNoSpec
	}
	to := Limit{PerKey: s, Mode: mode, Burst: burst}
	terms, err := to.terms(true)
	if err == nil {
		err = l.useKey(name)
	}
	if err != nil {
		return err
	}
	r, k, now := &l.root, l.key, l.at.Now
	r.limit, r.absent = r.limit.withKeyUnits(append(unitsOf(terms), "")...), false
	replaced := k.limit
	k.limit = limit{origin: Set, mode: to.mode(), terms: terms}.sealed()
	k.rules.supersede(now)
	for _, t := range terms {
		k.rules.enforce(t.Rule, now)
	}
	l.alignKey()
	k.dropTakenOver(&replaced, true)
	k.rules.prune(now, &k.limit)
	l.alignKey()
	l.keepKey(DefaultMaxKeys)
	l.commanded()
	return nil
}

// Reset forgets all spending, any pause and what servers have said. Limits and running work stay.
func (l *Ledger) Reset() error {
	r, old := &l.root, l.root
	if err := l.clear(); err != nil {
		return err
	}
	r.limit, r.rules, r.keyRules, r.scale, r.keep, r.tickets = old.limit, old.rules, old.keyRules, old.scale, old.keep, old.tickets
	// Nothing else would ever let a cap go that is no longer in the limit.
	for _, rules := range [...]*listing{&r.rules, &r.keyRules} {
		rules.drop(func(i int) bool { return rules.rules[i].Kind == meter.Ever && !r.limit.has(rules.rules[i]) })
	}
	r.realign(l.at.Now)
	return nil
}

// Remove forgets the budget. Running work keeps its places, in case the name is used again.
func (l *Ledger) Remove() error {
	if err := l.clear(); err != nil {
		return err
	}
	l.root.absent, l.root.removedAt = true, l.root.generation
	if l.stored != nil {
		l.stored.tx.Removed = true
	}
	return nil
}

// clear starts a new generation, with nothing but the running work.
func (l *Ledger) clear() error {
	if err := l.exists(); err != nil {
		return err
	}
	l.dropAbandoned(0, true) // they would keep the record for a year
	r, old := &l.root, l.root
	*r = root{lastTicket: old.lastTicket, revision: old.revision, removedAt: old.removedAt}
	r.last, r.generation, r.lineage = old.last, max(l.at.Now, old.generation+1), old.lineage
	r.open, r.unknown, r.changes = old.open, old.unknown, old.changes
	for i := range r.open {
		r.open[i].reserved = nil
	}
	l.commanded()
	return nil
}

// ResetKey forgets a key's spending. With remove set, its own limit goes too.
func (l *Ledger) ResetKey(name string, remove bool) error {
	if err := cmp.Or(l.exists(), l.useKey(name)); err != nil {
		return err
	}
	k := l.key
	if k.hash == 0 && k.label == "" && k.liveUntil == 0 {
		return ErrNoKey
	}
	if remove {
		k.limit, k.rules = limit{}, listing{setAt: l.at.Now}
	}
	// It stays counted among the live keys until its group ends, unless that would never be.
	if k.liveUntil >= meter.MaxInstant {
		l.record(&l.root.account, &keyMoved{from: k.liveUntil, idleAt: l.at.Now, at: l.at.Now})
		k.liveUntil = l.at.Now
	}
	k.counters, k.gauge, k.open, k.dropped, k.brought, k.lostAt = nil, gauge{}, nil, 0, nil, 0
	l.alignKey()
	l.commanded()
	return nil
}

// ErrNoKey means that a budget has nothing on record for a key.
var ErrNoKey = errors.New("no such key")
