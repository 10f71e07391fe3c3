package throttle

import (
	"context"
	"sync"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/feedback"
	"github.com/thr/thr/throttle/internal/ledger"
	"github.com/thr/thr/throttle/internal/meter"
)

// A Budget is a record of spending that any number of limiters can share. The
// zero value lives in memory. It is safe for concurrent use; set its fields
// before the first use.
type Budget struct {
	// Store, if set, holds the budget under Name, for all processes to share.
	Store Store
	Name  string
	// Keep is how long a stored budget, with its spec, outlives its spending. A budget
	// that has it also keeps each key's last day, and on Redis never expires.
	Keep time.Duration
	// Label turns a key into what is stored and shown for it. Keys are
	// otherwise stored only as hashes.
	Label func(key string) string
	// Holder names this process among the waiters and the running work that Status shows.
	Holder string
	// Warn is told of trouble that was overcome: a damaged record, a clock
	// set back, an outage being waited out.
	Warn func(message string)

	// mu guards a ledger in memory. With a store, only the sender of the queue uses the ledger.
	mu       sync.Mutex
	ledger   *ledger.Ledger
	queue    queue
	leases   leases
	contacts feedback.Contacts
}

// An access says what an operation on a budget needs.
type access struct {
	// keys are those that it may use. A store reads their records only if keyed is set.
	keys  []string
	keyed bool
	// at replaces the clock, unless it is nil.
	at *time.Time
	// deadline ends the wait for a store that is unavailable.
	deadline time.Time
	// advisory, if set, reports after a run whether recent copies of the records were good enough for it.
	advisory func() bool
}

func withKey(key string) access { return access{keys: []string{key}, keyed: true} }

// update runs an operation on the ledger. With a store it may be run again, and only the last run counts.
func (b *Budget) update(ctx context.Context, a access, run func(*ledger.Ledger) error) error {
	if b.Store != nil {
		return b.updateStored(ctx, a, run)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return run(b.begin(a.at))
}

// change is update for an operation that cannot fail.
func (b *Budget) change(ctx context.Context, a access, run func(*ledger.Ledger)) error {
	return b.update(ctx, a, func(l *ledger.Ledger) error {
		run(l)
		return nil
	})
}

// query is update for an operation that has a result.
func query[T any](ctx context.Context, b *Budget, a access, run func(*ledger.Ledger) (T, error)) (result T, err error) {
	err = b.update(ctx, a, func(l *ledger.Ledger) (err error) {
		result, err = run(l)
		return err
	})
	return result, err
}

// open returns the ledger, which it makes on first use.
func (b *Budget) open() *ledger.Ledger {
	if b.ledger == nil {
		b.ledger = &ledger.Ledger{Settings: ledger.Settings{Keep: b.Keep, Label: b.Label, Holder: b.Holder}}
	}
	return b.ledger
}

// begin starts an operation on the ledger.
func (b *Budget) begin(at *time.Time) *ledger.Ledger {
	l := b.open()
	if at != nil {
		l.BeginAt(*at)
	} else {
		l.Begin(time.Now)
	}
	return l
}

// Set gives the budget a limit of its own. It binds every caller, on top of any spec that the
// caller brings, and never expires. Nothing is refunded, and the limits of single keys stay.
func (b *Budget) Set(ctx context.Context, to Limit) error {
	return b.update(ctx, access{}, func(l *ledger.Ledger) error { return l.Set(to) })
}

// SetKey gives one key a limit of its own, in place of the budget's Limit.PerKey.
// Mode and burst are as in a Limit.
func (b *Budget) SetKey(ctx context.Context, key string, s spec.Spec, mode Mode, burst int64) error {
	return b.update(ctx, withKey(key), func(l *ledger.Ledger) error { return l.SetKey(key, Limit{PerKey: s, Mode: mode, Burst: burst}) })
}

// Pause stops all spending for d from now. Zero ends a pause.
func (b *Budget) Pause(ctx context.Context, d time.Duration) error {
	return b.change(ctx, access{}, func(l *ledger.Ledger) { l.Pause(d) })
}

// Reset forgets all spending, any pause and what servers have said. Limits stay.
// Like the methods below, it returns ErrNoBudget if the store holds nothing under the name.
func (b *Budget) Reset(ctx context.Context) error {
	return b.update(ctx, access{}, (*ledger.Ledger).Reset)
}

// ResetKey forgets what a key has spent in its own windows, or returns ErrNoKey.
func (b *Budget) ResetKey(ctx context.Context, key string) error {
	return b.update(ctx, withKey(key), func(l *ledger.Ledger) error { return l.ResetKey(key, false) })
}

// Remove forgets the budget: its limits, its spending and all else, but running work keeps
// its places. Limiters that brought no spec then fail.
func (b *Budget) Remove(ctx context.Context) error {
	return b.update(ctx, access{}, (*ledger.Ledger).Remove)
}

// RemoveKey is ResetKey, and forgets the key's own limit too.
func (b *Budget) RemoveKey(ctx context.Context, key string) error {
	return b.update(ctx, withKey(key), func(l *ledger.Ledger) error { return l.ResetKey(key, true) })
}

// Policy returns the budget's own limit.
func (b *Budget) Policy(ctx context.Context) (Policy, error) {
	return query(ctx, b, access{}, (*ledger.Ledger).Policy)
}

// Status describes the budget, with up to busiest of its keys. It spends nothing.
func (b *Budget) Status(ctx context.Context, busiest int) (Status, error) {
	copied, err := query(ctx, b, access{}, (*ledger.Ledger).Copy)
	if err != nil {
		return Status{}, err
	}
	survey := copied.Survey(busiest)
	err = b.visitKeys(ctx, copied, survey.Visit)
	return survey.Status(), err
}

// KeyStatus is Status with that one key as Busiest. It reads no other.
func (b *Budget) KeyStatus(ctx context.Context, key string) (Status, error) {
	return query(ctx, b, withKey(key), func(l *ledger.Ledger) (Status, error) { return l.KeyStatus(key) })
}

// Snapshot returns a copy in memory, and the instant it was made. Spending
// from the copy leaves b as it is. Waiters and running work are left out.
func (b *Budget) Snapshot(ctx context.Context) (*Budget, time.Time, error) {
	copied, err := query(ctx, b, access{}, (*ledger.Ledger).Copy)
	if err != nil {
		return nil, time.Time{}, err
	}
	copied.ForgetCallers()
	return &Budget{Name: b.Name, ledger: copied}, meter.Time(copied.Now()), b.visitKeys(ctx, copied, copied.Inherit)
}

// visitKeys calls visit with the record of each key that a copy of the budget lacks.
func (b *Budget) visitKeys(ctx context.Context, copied *ledger.Ledger, visit func(id string, record []byte)) error {
	switch {
	case !copied.MayHaveKeys():
		return nil
	case b.Store != nil:
		return b.Store.Keys(ctx, b.Name, visit)
	}
	return b.change(ctx, access{}, func(l *ledger.Ledger) { l.VisitKeys(visit) })
}

func (b *Budget) warn(message string) {
	if b.Warn != nil {
		b.Warn(message)
	}
}
