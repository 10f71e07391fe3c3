// Package throttle keeps events inside several rate limits at once, in one
// process or across many.
//
// A Limiter brings a spec to a Budget, which records the spending. In the
// default mode no half-open span of length P holds more than N of a budget's
// events. All windows are decided together, and a refusal spends nothing.
//
// Most programs need New and Wait. Allow suits events that are dropped rather
// than delayed. Take and WaitFor add keys, costs and errors, and can return a
// Grant, which holds a place while work runs and settles its real cost.
package throttle

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/ledger"
)

// DefaultMaxKeys is the default of Options.MaxKeys.
const DefaultMaxKeys = ledger.DefaultMaxKeys

// Options adjust a Limiter. The zero value is a private sliding limiter.
type Options struct {
	Mode Mode
	// Burst, if set, implies Bucket mode, and is what the spec's shortest window holds.
	Burst int64
	// Budget is where spending is recorded. The default is a new one in memory.
	Budget *Budget
	// Keyed applies the spec to each Request.Key separately.
	Keyed bool
	// Total is a limit over all keys together.
	Total spec.Spec
	// MaxKeys bounds the live keys. A new one past it waits for one to fall idle.
	MaxKeys int
	// Margin says how much longer each window holds its slots. See DefaultMargin.
	Margin  func(spec.Window) time.Duration
	Reserve Reserve
	// Refundable lets grants give back events and bytes, as they always can named units.
	Refundable bool
	// YieldAt, unless OK, makes requests wait while pressure is that bad.
	YieldAt Level
	// Waiting is called with each refusal that WaitFor is about to sleep on.
	Waiting func(Decision)
	// Precise ends waits within microseconds of their time, on Linux. Their last
	// milliseconds cannot be cancelled, and need a real clock.
	Precise bool
}

// DefaultMargin is slack for the jitter between a grant and the arrival of its
// request: 5% of the period, at most a second, and at least 50 ms where the
// period was written as a second or more.
func DefaultMargin(w spec.Window) time.Duration { return ledger.DefaultMargin(w) }

// A Limiter decides events against a spec. It is safe for concurrent use.
//
// Where an instant is given, time that runs backwards counts as standing still. Instants
// before 1970 or after 2160 count as those limits.
type Limiter struct {
	budget  *Budget
	caller  ledger.Caller
	waiting func(Decision)
	precise bool
	settled settledCosts
}

// New returns a limiter for s. In Burst mode a count of 0 or less means 1.
//
// It also obeys the limits that Budget.Set and Budget.SetKey give its budget. With a zero
// s it obeys only the budget's limit, which may be a remembered one.
func New(s spec.Spec, o Options) (*Limiter, error) {
	if s.IsZero() && o.Budget == nil {
		return nil, errors.New("a limiter needs a spec, or a budget that has a limit")
	}
	b := cmp.Or(o.Budget, &Budget{})
	l := &Limiter{budget: b, waiting: o.Waiting, precise: o.Precise, caller: ledger.Caller{
		Keyed: o.Keyed, Refundable: o.Refundable, MaxKeys: int64(cmp.Or(max(o.MaxKeys, 0), DefaultMaxKeys)),
		Margin: o.Margin, Reserve: o.Reserve, YieldAt: o.YieldAt, Contacts: &b.contacts,
	}}
	if err := l.caller.Bring(s, o.Total, o.Mode, o.Burst); err != nil {
		return nil, err
	}
	return l, nil
}

// Budget returns the budget that l spends from.
func (l *Limiter) Budget() *Budget { return l.budget }

// Windows returns those that were in force at the latest decision: the
// limiter's own, then the budget's. The limits of single keys are left out.
func (l *Limiter) Windows() []spec.Window { return l.caller.Windows() }

// Units returns the units that those windows count, and those of the limits of single keys.
func (l *Limiter) Units() []string { return l.caller.Units() }

// Prices returns the budget's Limit.Prices, as of the latest decision. Do not change them.
func (l *Limiter) Prices() []string { return l.caller.Prices() }

// Check returns an ErrCost if req could never be allowed.
func (l *Limiter) Check(req Request) error { return l.caller.Check(req.Costs) }

// Allow takes a slot now, if there is one. A store that fails allows nothing.
func (l *Limiter) Allow() bool { return l.allow("", nil) }

// AllowAt is Allow at the instant t.
func (l *Limiter) AllowAt(t time.Time) bool { return l.allow("", &t) }

// AllowKey is Allow for one key of a keyed limiter.
func (l *Limiter) AllowKey(key string) bool { return l.allow(key, nil) }

func (l *Limiter) allow(key string, at *time.Time) bool {
	// A deadline that has passed keeps it from waiting for a store that has gone.
	d, err := l.decideOne(context.Background(), Request{Key: key, Deadline: time.Unix(0, 0)}, way{at: at})
	return err == nil && d.Allowed
}

// Take spends req if every window allows it now, and otherwise says when to ask again.
func (l *Limiter) Take(ctx context.Context, req Request) (Decision, error) {
	return l.decideOne(ctx, req, way{})
}

// TakeAt is Take at the instant t.
func (l *Limiter) TakeAt(ctx context.Context, t time.Time, req Request) (Decision, error) {
	return l.decideOne(ctx, req, way{at: &t})
}

// Peek is Take without the spending. It also says how much room there is.
func (l *Limiter) Peek(ctx context.Context, req Request) (Decision, error) {
	return l.decideOne(ctx, req, way{peek: true})
}

func (l *Limiter) decideOne(ctx context.Context, req Request, w way) (Decision, error) {
	var one [1]Decision
	_, err := l.decide(ctx, []Request{req}, w, one[:0])
	return one[0], err
}

// TakeEach is Take for several requests, in order, and appends the decisions to
// into. It stops after the first refusal, and may stop sooner. With an error
// come the decisions that were made before it. A store is asked in one trip.
func (l *Limiter) TakeEach(ctx context.Context, reqs []Request, into []Decision) ([]Decision, error) {
	return l.decide(ctx, reqs, way{}, into)
}

// PeekEach is TakeEach without the spending.
func (l *Limiter) PeekEach(ctx context.Context, reqs []Request, into []Decision) ([]Decision, error) {
	return l.decide(ctx, reqs, way{peek: true}, into)
}

// NoteDropped counts n events of a key that were dropped or skipped. The key's next
// grant reports them in Decision.Dropped. A limiter that is not keyed has one count.
func (l *Limiter) NoteDropped(ctx context.Context, key string, n int64) error {
	return l.budget.update(ctx, l.accessTo(key), func(book *ledger.Ledger) error { return book.NoteDropped(&l.caller, key, n) })
}

func (l *Limiter) accessTo(key string) access {
	return access{keys: []string{key}, keyed: l.caller.NeedsKey()}
}

// Keys returns the number of live keys. A key may be counted for up to a
// sixteenth of its longest period after it has fallen idle.
func (l *Limiter) Keys(ctx context.Context) (n int64, err error) {
	err = l.budget.change(ctx, access{}, func(book *ledger.Ledger) { n = book.Keys() })
	return n, err
}

// Remaining returns what is left for key in each window: those of Windows in their
// order, but with the key's own limit, if it has one, last and in place of Limit.PerKey.
func (l *Limiter) Remaining(ctx context.Context, key string) ([]Remainder, error) {
	return l.remaining(ctx, key, nil)
}

// RemainingAt is Remaining at the instant t.
func (l *Limiter) RemainingAt(ctx context.Context, t time.Time, key string) ([]Remainder, error) {
	return l.remaining(ctx, key, &t)
}

func (l *Limiter) remaining(ctx context.Context, key string, at *time.Time) ([]Remainder, error) {
	a := l.accessTo(key)
	a.at = at
	return query(ctx, l.budget, a, func(book *ledger.Ledger) ([]Remainder, error) { return book.Remaining(&l.caller, key) })
}
