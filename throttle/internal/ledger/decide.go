package ledger

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/feedback"
	"github.com/thr/thr/throttle/internal/meter"
)

// ErrNoHolder means that a limit caps running work, and the request was not Open.
var ErrNoHolder = errors.New("only running work can hold a place")

// Decide judges a request into v, and records what follows: its spending, or its turn.
func (l *Ledger) Decide(c *Caller, ask *Ask, v *Verdict) error {
	b, err := l.bind(c, ask.Key)
	if err == nil {
		err = b.check(ask.Costs, ask.Part)
	}
	if err == nil {
		err = l.list(b, ask.Costs)
	}
	if err != nil {
		return err
	}
	most, places := int64(1), slices.IndexFunc(b.terms, func(t term) bool { return t.Kind == meter.Places })
	switch {
	case ask.Peek:
		most = math.MaxInt64
	case ask.Open || ask.Part:
	case places >= 0:
		return fmt.Errorf("%s: %w", b.terms[places].Window, ErrNoHolder)
	case ask.CanHold && l.countsPlaces():
		return ErrNoHolder
	}
	// An earlier try at this decision may have left its grant on record.
	l.dropAbandoned(ask.Random, places >= 0)
	l.judge(c, b, ask, most, v)
	if v.Allowed() && !ask.Peek {
		if err := l.grant(c, b, ask, v); err != nil {
			return err
		}
	}
	if ask.Waits {
		l.keepTurn(c, b, ask, v)
	}
	return nil
}

// grant spends an allowed request.
func (l *Ledger) grant(c *Caller, b *binding, ask *Ask, v *Verdict) (err error) {
	r, now := &l.root, l.at.Now
	if ask.Open {
		if v.Grant, err = l.newGrant(c, ask); err != nil {
			return err
		}
	}
	l.event.costs, v.StaleAfter = ask.Costs, b.staleAfter
	for a := range l.accounts {
		l.record(a, kindSpent, &l.event)
	}
	if g := v.Grant; g != nil {
		l.record(&r.account, kindOpened, &opened{g.entry})
		if g.NeedsKey(nil) {
			l.record(&l.key.account, kindOpened, &opened{openGrant{id: g.entry.id, at: now, reserved: g.entry.reserved}})
		}
	}
	if l.meetsServers(ask) {
		f := &sent{at: now, open: ask.Open, scope: c.scopeOf(ask), costs: ask.Costs}
		l.record(&r.account, kindSent, f)
		if ask.Open {
			v.Grant.Server = f.receipt
		}
	}
	if dropped := l.accountOf(c.Keyed); dropped.dropped > 0 && !ask.Part {
		v.Dropped, dropped.dropped = dropped.dropped, 0
		dropped.changes.forceSnapshot()
	}
	isNewKey := l.key != nil && l.key.liveUntil <= now
	if l.key != nil {
		l.noteBrought(b)
		l.keepKey(c.MaxKeys)
	}
	if l.logs() {
		l.tally(withEvent(ask.Costs), 1)
		l.noteRoom(c, b, ask, isNewKey)
	}
	return nil
}

// noteBrought notes on the key which windows its callers bring, so that Status can show those.
func (l *Ledger) noteBrought(b *binding) {
	k := l.key
	for _, t := range b.terms {
		if t.perKey && t.origin != Set && !slices.Contains(k.brought, t.Shape) {
			k.brought = append(k.brought[max(len(k.brought)+1-maxRules, 0):], t.Shape)
			k.changes.forceSnapshot()
		}
	}
}

// noteRoom records how much more the caller's windows would let others spend. If
// they have spent no more than that unseen, the grant was right.
func (l *Ledger) noteRoom(c *Caller, b *binding, ask *Ask, isNewKey bool) {
	r := &l.root
	for _, t := range b.terms {
		if ticksIn(t.Rule, ask.Costs) == 0 {
			continue
		}
		a := l.accountOf(t.perKey)
		free, _ := l.fit(&t, meter.Ask{Cost: 1, Limit: t.room, Most: math.MaxInt64})
		if t.Kind == meter.Places {
			a.changes.limitRoom(tallyOfGrants, free)
		} else {
			a.changes.limitRoom(r.tallyOf(t.Window.Unit), costFrom(t.Rule, free).smallest())
		}
	}
	if isNewKey {
		r.changes.limitRoom(tallyOfGrants, max(c.MaxKeys-l.Keys(), 0))
	}
	if l.meetsServers(ask) {
		request := serverRequest(c.scopeOf(ask), ask.Open, ask.Costs, c.Reserve)
		r.changes.limitRoom(tallyOfGrants, r.servers.Check(l.at.Now, &request).Room)
	}
}

// Observe takes in what a server said.
func (l *Ledger) Observe(a *feedback.Answer) feedback.Effect {
	r, f := &l.root, &answered{Answer: *a}
	f.apply(l, &r.account)
	switch {
	case !f.effect.Changed:
	case a.Routine() && !r.absent:
		// What it shows others to have spent takes room, as grants do.
		r.changes.note(kindAnswered, f)
		l.tally(nil, max(f.effect.Spent, 0))
	default:
		r.absent = false
		r.changes.forceSnapshot() // every caller must see it before its next grant
	}
	return f.effect
}

// Delay holds a scope's host back for a wait that was found after its answer.
func (l *Ledger) Delay(scope *feedback.Scope, wait int64) {
	l.root.servers.Delay(l.at.Now, scope, wait)
	l.root.changes.forceSnapshot()
}

// NoteDropped counts events that were dropped, for the next grant to report.
func (l *Ledger) NoteDropped(c *Caller, name string, n int64) error {
	if c.Keyed {
		if err := l.useKey(name); err != nil {
			return err
		}
		defer l.keepKey(c.MaxKeys)
	}
	a := l.accountOf(c.Keyed)
	a.dropped += n
	a.changes.forceSnapshot()
	return nil
}

// A Remainder is what is left of one of a limiter's windows.
type Remainder struct {
	Window    *spec.Window // do not change it
	PerKey    bool
	Remaining int64
	// Millionths adds the fraction of a named unit.
	Millionths int64
	// Capacity is what the window holds when nothing is spent: for a bucket, its burst.
	Capacity float64
}

// Remaining returns what is left for a key in each of the caller's windows.
func (l *Ledger) Remaining(c *Caller, name string) (left []Remainder, err error) {
	b, err := l.bind(c, name)
	if err != nil {
		return nil, err
	}
	for _, t := range b.terms {
		if t.HasSlots() {
			whole, millionths := t.Units(max(t.room-l.used(&t), 0))
			left = append(left, Remainder{&t.Window, t.perKey, whole, millionths, float64(t.Capacity) / float64(t.Ticks)})
		}
	}
	return left, nil
}
