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
	"sync/atomic"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/meter"
)

// DefaultMaxKeys is the default of Options.MaxKeys.
const DefaultMaxKeys = 100_000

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
	YieldAt  Level
	Pressure PressureScale
	// Waiting is called with each refusal that WaitFor is about to sleep on.
	Waiting func(Decision)
	// Precise ends waits within microseconds of their time, on Linux. Their last
	// milliseconds cannot be cancelled, and need a real clock.
	Precise bool
}

// DefaultMargin is slack for the jitter between a grant and the arrival of its
// request: 5% of the period, at most a second, and at least 50 ms where the
// period was written as a second or more.
func DefaultMargin(w spec.Window) time.Duration {
	margin := min(w.Period/20, time.Second)
	if max(w.Period, w.Written) >= time.Second {
		margin = max(margin, 50*time.Millisecond)
	}
	return margin
}

// A Limiter decides events against a spec. It is safe for concurrent use.
//
// Time that runs backwards counts as standing still. Instants before 1970 or
// after 2160 count as those limits.
type Limiter struct {
	budget  *Budget
	brought []term
	// inherits means that it brought no spec.
	inherits   bool
	mode       Mode
	keyed      bool
	margin     func(spec.Window) time.Duration
	refundable bool
	maxKeys    int64
	reserve    Reserve
	yieldAt    Level
	pressure   PressureScale
	// gauged means that someone may ask for a key's pressure.
	gauged  bool
	waiting func(Decision)
	precise bool

	queues    waitQueues
	settled   settledCosts
	prices    atomic.Pointer[[]string]
	published atomic.Pointer[binding] // bound, for those without the mutex

	// The rest is under the budget's mutex.
	bound    *binding
	obeyed   limit // the budget's, when it was last bound
	counters []int // the index of each check's counter
	layout   uint64
	// The limiter drops lapsed rules at boundUntil, and notes that its own are in use at touchedUntil.
	boundUntil, touchedUntil int64
}

// New returns a limiter for s. In Burst mode a count of 0 or less means 1.
//
// It also obeys the limit that Budget.Set gives its budget. With a zero s it
// obeys only the budget's limit, which may be a remembered one.
func New(s spec.Spec, o Options) (*Limiter, error) {
	if s.IsZero() && o.Budget == nil {
		return nil, errors.New("a limiter needs a spec, or a budget that has a limit")
	}
	own := Limit{Spec: o.Total, PerKey: s, Mode: o.Mode, Burst: o.Burst}
	brought, err := own.terms(!s.IsZero())
	if err = errors.Join(err, o.Pressure.validate()); err != nil {
		return nil, err
	}
	for i := range brought {
		brought[i].perKey = brought[i].perKey && o.Keyed
	}
	l := &Limiter{
		budget: cmp.Or(o.Budget, &Budget{}), brought: brought, inherits: s.IsZero(), mode: own.mode(), keyed: o.Keyed,
		margin: o.Margin, maxKeys: int64(cmp.Or(max(o.MaxKeys, 0), DefaultMaxKeys)), reserve: o.Reserve,
		yieldAt: o.YieldAt, pressure: o.Pressure, gauged: o.Budget != nil || o.YieldAt != OK,
		waiting: o.Waiting, precise: o.Precise, refundable: o.Refundable,
	}
	if l.bound, err = l.newBinding(nil, Brought); err != nil {
		return nil, err
	}
	l.published.Store(l.bound)
	return l, nil
}

// Budget returns the budget that l spends from.
func (l *Limiter) Budget() *Budget { return l.budget }

// Windows returns those that were in force at the latest decision: the
// limiter's own, then the budget's.
func (l *Limiter) Windows() (windows []spec.Window) {
	for _, c := range l.published.Load().checks {
		if c.rule.HasSlots() {
			windows = append(windows, c.rule.Window)
		}
	}
	return windows
}

// Prices returns the budget's Limit.Prices, as of the latest decision or look. Do not change them.
func (l *Limiter) Prices() []string {
	if prices := l.prices.Load(); prices != nil {
		return *prices
	}
	return nil
}

// NoteDropped counts n events of a key that were dropped or skipped. The key's next
// grant reports them in Decision.Dropped. A limiter that is not keyed has one count.
func (l *Limiter) NoteDropped(ctx context.Context, key string, n int64) error {
	return l.budget.update(ctx, access{key: key, keyed: l.keyed}, func(v *view) (change, error) {
		*l.droppedIn(v) += n
		return granted, nil
	})
}

func (l *Limiter) droppedIn(v *view) *int64 {
	if l.keyed {
		return &v.key.dropped
	}
	return &v.root.dropped
}

// Check returns an ErrCost if req could never be allowed.
func (l *Limiter) Check(req Request) error { return l.published.Load().check(req.Costs) }

// Allow takes a slot now, if there is one. A store that fails allows nothing.
func (l *Limiter) Allow() bool { return l.allow(&access{}) }

// AllowAt is Allow at the instant t.
func (l *Limiter) AllowAt(t time.Time) bool {
	return l.allow(&access{at: meter.Instant(t), timed: true})
}

// AllowKey is Allow for one key of a keyed limiter.
func (l *Limiter) AllowKey(key string) bool { return l.allow(&access{key: key}) }

func (l *Limiter) allow(a *access) bool {
	var out outcome
	// A deadline that has passed keeps it from waiting for a store that has gone.
	return l.ask(context.Background(), a, &Request{Key: a.key, Deadline: meter.Time(0)}, &out) == nil && out.allowed()
}

// Take spends req if every window allows it now, and otherwise says when to ask again.
func (l *Limiter) Take(ctx context.Context, req Request) (d Decision, err error) {
	err = l.decide(ctx, &access{}, &req, false, &d)
	return d, err
}

// TakeAt is Take at the instant t.
func (l *Limiter) TakeAt(ctx context.Context, t time.Time, req Request) (d Decision, err error) {
	err = l.decide(ctx, &access{at: meter.Instant(t), timed: true}, &req, false, &d)
	return d, err
}

// Peek is Take without the spending. It also says how much room there is.
func (l *Limiter) Peek(ctx context.Context, req Request) (d Decision, err error) {
	err = l.decide(ctx, &access{}, &req, true, &d)
	return d, err
}
