package throttle

import (
	"context"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/thr/thr/throttle/internal/feedback"
	"github.com/thr/thr/throttle/internal/meter"
)

// A Budget is a record of spending that any number of limiters can share. The
// zero value lives in memory. It is safe for concurrent use; set its fields
// before the first use.
type Budget struct {
	// Store, if set, holds the budget under Name, for all processes to share.
	Store Store
	Name  string
	// Keep is how long a stored budget, with its spec, outlives its spending.
	Keep time.Duration
	// Label turns a key into what is stored and shown for it. Keys are
	// otherwise stored only as hashes.
	Label func(key string) string
	// Holder names this process in the list of open grants that Status shows.
	Holder string
	// Warn is told of trouble that was overcome: a damaged record, a clock
	// set back, an outage being waited out.
	Warn func(message string)

	mu sync.Mutex
	// In memory, root and keys are the budget. With a store, root is a buffer
	// for the update at hand, as scratch, view and notes always are.
	root    root
	scratch keyState
	view    view
	notes   notes
	encoded []byte // root's record, unless root has been touched since
	keys    map[string]*keyState
	sweepAt int
	// layout changes whenever the root's counters may have moved.
	layout   uint64
	clock    clock
	origin   *Budget // of a snapshot, for keys not yet copied
	known    meter.Rules
	leases   leases
	contacts feedback.Contacts
	// locksTestedAt is when the holders of open grants were last looked for.
	locksTestedAt int64
	reached       atomic.Bool // the store has answered before
}

// access says what an update is about.
type access struct {
	key   string
	keyed bool
	// at replaces the clock, if timed.
	at    int64
	timed bool
	// deadline ends the wait for a store that is unavailable.
	deadline time.Time
}

// A change is what an update did to the state.
type change uint8

const (
	unchanged change = iota
	changed
	granted   // spending changed, the key's too
	commanded // by Pause, Reset, Set or Remove
)

func (b *Budget) update(ctx context.Context, a access, fn func(*view) (change, error)) error {
	if b.Store != nil {
		return b.updateStored(ctx, a, fn)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	v := &b.view
	*v = view{}
	if err := b.openLocked(ctx, &a, v); err != nil {
		return err
	}
	_, err := fn(v)
	if v.key == &b.scratch {
		b.keepLocked(&a, v, math.MaxInt64)
	}
	return err
}

// openLocked points v at the state in memory. A new key starts in scratch, and
// keepLocked stores it once it has spent.
func (b *Budget) openLocked(ctx context.Context, a *access, v *view) (err error) {
	v.root, v.at.Now = &b.root, a.at
	if !a.timed {
		v.at.Now = b.clock.now()
	}
	if a.keyed {
		if v.key = b.keys[a.key]; v.key == nil && b.origin != nil {
			v.key, err = b.inheritLocked(ctx, strings.Clone(a.key))
		} else if v.key == nil {
			b.scratch = keyState{}
			v.key = &b.scratch
		}
	}
	v.begin()
	return err
}

func (b *Budget) keepLocked(a *access, v *view, maxKeys int64) {
	if v.key.liveUntil == 0 {
		return
	}
	if len(b.keys) >= b.sweepAt {
		b.sweepLocked(v.at.Now, int64(len(b.keys)) >= maxKeys)
	}
	// Callers may pass a key that shares memory with a line of input.
	b.keys[strings.Clone(a.key)] = new(b.scratch)
}

// sweepLocked forgets idle keys. It runs when their number has doubled, so it
// costs each key a constant share.
func (b *Budget) sweepLocked(now int64, crowded bool) {
	if b.keys == nil {
		b.keys = map[string]*keyState{}
	}
	for key, k := range b.keys {
		if k.generation != b.root.generation || k.liveUntil <= now && (crowded || k.mattersUntil(&b.root.keyRules, lapse) <= now) {
			delete(b.keys, key)
		}
	}
	b.sweepAt = max(2*len(b.keys), 256)
}

// Pause stops all spending for d from now. Zero ends a pause.
func (b *Budget) Pause(ctx context.Context, d time.Duration) error {
	return b.update(ctx, access{}, func(v *view) (change, error) {
		v.root.pausedUntil = v.at.Now + min(int64(d), meter.MaxSpan)
		v.root.revision++
		return commanded, nil
	})
}

// Reset forgets all spending, any pause and what servers have said. The limit
// stays. It returns ErrNoBudget if the store holds nothing under the name.
func (b *Budget) Reset(ctx context.Context) error {
	return b.update(ctx, access{}, func(v *view) (change, error) {
		if v.missing {
			return unchanged, ErrNoBudget
		}
		v.root.reset(v.at.Now)
		b.layout++
		return commanded, nil
	})
}

// Snapshot returns a copy in memory, and the instant it was made. Spending
// from the copy leaves b as it is. A key is copied when it is first used.
// Waiters and running work are left out.
func (b *Budget) Snapshot(ctx context.Context) (copied *Budget, at time.Time, err error) {
	r, now, err := b.copyRoot(ctx)
	r.tickets, r.open = nil, nil
	return &Budget{Name: b.Name, origin: b, root: r, keys: map[string]*keyState{}}, meter.Time(now), err
}

func (b *Budget) copyRoot(ctx context.Context) (r root, now int64, err error) {
	err = b.update(ctx, access{}, func(v *view) (change, error) {
		if v.missing {
			return unchanged, ErrNoBudget
		}
		b.dropAbandonedLocked(v, true)
		r, now = v.root.clone(), v.at.Now
		return unchanged, nil
	})
	return r, now, err
}

// inheritLocked copies a key into a snapshot.
func (b *Budget) inheritLocked(ctx context.Context, key string) (*keyState, error) {
	err := b.origin.update(ctx, access{key: key, keyed: true}, func(v *view) (change, error) {
		v.alignKey()
		b.keys[key] = v.key.clone()
		return unchanged, nil
	})
	return b.keys[key], err
}

func (b *Budget) warn(message string) {
	if b.Warn != nil && message != "" {
		b.Warn(message)
	}
}
