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
	if l.tx != nil {
		l.tx.Durable = true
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
	r := &l.root
	r.scale = PressureScale{cmp.Or(to.Pressure.Thresholds, r.scale.Thresholds), cmp.Or(max(to.Pressure.Sample, 0), r.scale.Sample)}
	// Keys take their spending over as they are used, so their rules stay until they lapse.
	r.keyRules.supersede(l.at.Now)
	l.setLimit(&r.account, to, terms)
	return l.relist()
}

// SetKey gives one key a limit of its own, which is to.PerKey, in place of the budget's limit for each key.
func (l *Ledger) SetKey(name string, to Limit) error {
	if to.PerKey.IsZero() {
		return errNoSpec
	}
	terms, err := to.terms(true)
	if err = cmp.Or(err, l.useKey(name)); err != nil {
		return err
	}
	r, k := &l.root, l.key
	r.limit, r.absent = r.limit.withKeyUnits(append(unitsOf(terms), "")), false
	l.setLimit(&k.account, to, terms)
	k.rules.prune(l.at.Now, &k.limit)
	l.alignKey()
	l.keepKey(DefaultMaxKeys)
	return nil
}

// setLimit replaces an account's limit, and puts its terms in force.
func (l *Ledger) setLimit(a *account, to Limit, terms []term) {
	replaced := a.limit
	a.limit = limit{origin: Set, mode: to.mode(), terms: terms, prices: slices.Clone(to.Prices), keyUnits: replaced.keyUnits}.sealed()
	a.rules.supersede(l.at.Now)
	for _, t := range terms {
		l.rulesOf(t.perKey).enforce(t.Rule, l.at.Now)
	}
	l.align()
	// A replaced rule goes if a new one has taken its spending over, since it differs only in its count.
	a.rules.drop(func(_ int, old *meter.Rule) bool {
		return replaced.has(old) && !a.limit.has(old) &&
			slices.ContainsFunc(terms, func(t term) bool { return t.perKey == a.perKey && t.CountsLike(old) })
	})
	l.commanded()
}

// Reset forgets all spending, any pause and what servers have said. Limits and running work stay.
func (l *Ledger) Reset() error {
	if err := l.exists(); err != nil {
		return err
	}
	l.dropAbandoned(0, true) // they would keep the record for a year
	r := &l.root
	r.void()
	r.generation = max(l.at.Now, r.generation+1)
	// Nothing else would ever let a cap go that is no longer in the limit.
	isOldCap := func(_ int, rule *meter.Rule) bool { return rule.Kind == meter.Ever && !r.limit.has(rule) }
	r.rules.drop(isOldCap)
	r.keyRules.drop(isOldCap)
	l.align()
	l.commanded()
	return nil
}

// Remove forgets the budget. Running work keeps its places, in case the name is used again.
func (l *Ledger) Remove() error {
	if err := l.Reset(); err != nil {
		return err
	}
	r := &l.root
	r.limit, r.rules, r.keyRules, r.counters = limit{}, listing{}, listing{}, nil
	r.scale, r.keep, r.tickets, r.absent, r.removedAt = PressureScale{}, 0, nil, true, r.generation
	if l.tx != nil {
		l.tx.Removed = true
	}
	return nil
}

// ResetKey forgets a key's spending. With remove set, its own limit goes too.
func (l *Ledger) ResetKey(name string, remove bool) error {
	if err := cmp.Or(l.exists(), l.useKey(name)); err != nil {
		return err
	}
	k, now := l.key, l.at.Now
	if !k.known {
		return ErrNoKey
	}
	if remove {
		k.limit, k.rules = limit{}, listing{setAt: now}
	}
	// It stays counted among the live keys until its group ends, unless that would never be.
	if k.liveUntil >= meter.MaxInstant {
		l.root.liveKeys.move(k.liveUntil, now)
		k.liveUntil = now
	}
	k.forget()
	k.brought = nil
	l.alignKey()
	l.commanded()
	return nil
}

// ErrNoKey means that a budget has nothing on record for a key.
var ErrNoKey = errors.New("no such key")
