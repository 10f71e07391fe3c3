package throttle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/thr/thr/throttle/internal/meter"
	"github.com/thr/thr/throttle/internal/wire"
)

const (
	// outageTimeout is how long a store that has worked is waited for.
	outageTimeout = time.Minute
	maxLabel      = 100
	// maxForfeits keeps a slow store from using up the quota on grants that go stale.
	maxForfeits = 3
)

func (l *Limiter) askStore(ctx context.Context, a access, req Request, out *outcome) error {
	a.deadline = req.Deadline
	result := *out
	var staleAfter time.Duration
	for range maxForfeits {
		var decided time.Time
		err := l.budget.updateStored(ctx, a, func(v *view) (change, error) {
			decided = time.Now().Round(0) // wall time, which goes on during a suspend
			v.root.dropOpen(result.id)    // if an earlier try left it there
			return l.decideLocked(v, &req, &result)
		})
		// A grant that went stale on its way here is forfeited: acting on it
		// late would crowd the events that were granted since.
		staleAfter = l.published.Load().staleAfter
		if err != nil || !result.allowed() || result.peek || time.Since(decided) <= staleAfter {
			*out = result
			return err
		}
	}
	return fmt.Errorf("%w: %s took over %v to confirm each of %d slots", ErrUnavailable, l.budget.Store, staleAfter, maxForfeits)
}

// updateStored runs fn on the stored records. A store that fails on first
// contact is an error at once; one that has answered before is waited for.
func (b *Budget) updateStored(ctx context.Context, a access, fn func(*view) (change, error)) error {
	var id, warning string
	if a.keyed {
		id = storedKey(a.key)
	}
	decide := func(tx *Tx) (err error) {
		b.mu.Lock()
		defer b.mu.Unlock()
		warning, err = b.transactLocked(tx, &a, fn)
		return err
	}
	var giveUp time.Time
	for {
		err := b.Store.Update(ctx, b.Name, id, decide)
		if err == nil {
			b.reached.Store(true)
			b.warn(warning)
			return nil
		}
		if !errors.Is(err, ErrUnavailable) || !b.reached.Load() {
			return err
		}
		now := time.Now()
		if !a.deadline.IsZero() && now.After(a.deadline) || !giveUp.IsZero() && now.After(giveUp) {
			return err
		}
		if giveUp.IsZero() {
			giveUp = now.Add(outageTimeout)
			b.warn(fmt.Sprintf("%v; waiting up to a minute for it", err))
		}
		if err := sleep(ctx, 200*time.Millisecond); err != nil {
			return err
		}
	}
}

func (b *Budget) transactLocked(tx *Tx, a *access, fn func(*view) (change, error)) (warning string, err error) {
	v := view{root: &b.root, at: meter.Moment{Now: meter.Instant(tx.Now), Late: meter.Instant(tx.Latest)}}
	if warning, err = b.loadLocked(tx, a, &v); err != nil {
		return "", fmt.Errorf("budget %q: %w", b.Name, err)
	}
	if a.timed {
		v.at = meter.Moment{Now: a.at, Late: a.at}
	}
	v.begin()
	did, err := fn(&v)
	if err != nil || did == unchanged && warning == "" {
		return "", err
	}
	r := v.root
	r.keep = max(r.keep, min(int64(b.Keep), meter.MaxSpan/4))
	b.encoded = encodeRoot(r)
	tx.Root = Record{Data: b.encoded, Save: true, Expires: meter.Time(r.mattersUntil())}
	if k := v.key; k != nil && (did == granted || warning != "") {
		v.alignKey()
		if k.detail().label == "" && b.Label != nil {
			label := b.Label(a.key)
			k.label = label[:min(len(label), maxLabel)]
		}
		tx.Key = Record{Data: encodeKey(k), Save: true, Expires: meter.Time(k.mattersUntil(&r.keyRules, keyGridPeriods))}
	}
	tx.Removed = r.removed
	tx.Durable = did == commanded || did == granted && (r.rules.long() || r.keyRules.long())
	return warning, nil
}

// loadLocked decodes the records and repairs them. It returns a warning if
// they need saving even on a refusal.
func (b *Budget) loadLocked(tx *Tx, a *access, v *view) (warning string, err error) {
	now := v.at.Now
	lostAt, err := recovered(tx.Root, now, b.decodeRootLocked(tx.Root.Data))
	if err != nil {
		return "", err
	}
	if lostAt != 0 {
		b.root = root{lostAt: lostAt, generation: lostAt, revision: lostAt}
		warning = fmt.Sprintf("budget %q was damaged, and counts as fully spent when it was last written", b.Name)
	}
	if tx.Root.Data == nil && lostAt == 0 {
		// Keys that outlived an earlier budget of this name are void.
		b.root.generation = now
	}
	v.missing, b.root.removed = tx.Root.Data == nil && lostAt == 0 || b.root.removed, false
	step := b.root.rewind(now)
	if a.keyed {
		k := &b.scratch
		v.key = k
		if v.keyLostAt, err = recovered(tx.Key, now, decodeKey(tx.Key.Data, &b.root.keyRules, k)); err != nil {
			return "", err
		}
		if v.keyLostAt != 0 {
			*k = keyState{}
		}
		// A reset since then, or time, has cleared what was lost.
		if v.keyLostAt <= b.root.generation || now-v.keyLostAt >= b.root.keyRules.span() {
			v.keyLostAt = 0
		} else {
			warning = fmt.Sprintf("a key of budget %q was damaged, and counts as fully spent when it was last written", b.Name)
		}
		step = max(step, k.rewind(now))
	}
	if step > 0 {
		warning = fmt.Sprintf("budget %q was last written %v in the future; has the clock been set back?",
			b.Name, time.Duration(step).Round(time.Second))
	}
	return warning, nil
}

// recovered returns when a record was lost, or zero if it is whole.
func recovered(r Record, now int64, decodeErr error) (int64, error) {
	switch {
	case errors.Is(decodeErr, wire.ErrDamaged):
		return now, nil
	case decodeErr == nil && r.Data == nil && !r.LostAt.IsZero():
		return max(min(meter.Instant(r.LostAt), now), 1), nil
	}
	return 0, decodeErr
}
