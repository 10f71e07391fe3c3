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
	// The store's callback outlives this frame for all the compiler knows. Copies keep the caller's values off the heap.
	copied := &struct {
		req Request
		out outcome
	}{req, *out}
	for range maxForfeits {
		err := l.budget.updateStored(ctx, a, func(v *view) (change, error) { return l.decideStoredLocked(v, &copied.req, &copied.out) })
		if err != nil || l.accept(&copied.out) {
			*out = copied.out
			return err
		}
	}
	return fmt.Errorf("%w: %s took over %v to confirm each of %d slots", ErrUnavailable, l.budget.Store, l.published.Load().staleAfter, maxForfeits)
}

func (l *Limiter) decideStoredLocked(v *view, req *Request, out *outcome) (change, error) {
	// An earlier try may have left the grant there.
	if req.Open && v.root.dropOpen(out.id).id != 0 {
		v.replace()
	}
	did, err := l.decideLocked(v, req, out)
	out.decidedAt = time.Now().UnixNano() // wall time, which goes on during a suspend
	if out.remote = v.notes != nil; out.remote {
		v.notes.advisory = err == nil && out.peek && out.allowed()
	}
	return did, err
}

// accept reports whether an outcome still holds now that the store has confirmed
// it. A grant that went stale on its way here is forfeited: acting on it late
// would crowd the events that were granted since.
func (l *Limiter) accept(out *outcome) bool {
	age := time.Duration(time.Now().UnixNano() - out.decidedAt)
	if out.allowed() {
		return out.peek || age <= l.published.Load().staleAfter
	}
	if out.remote {
		// The trip that left its ticket was part of the wait.
		out.now = min(out.now+max(int64(age), 0), out.due-1)
	}
	return true
}

// updateStored runs fn on the stored records.
func (b *Budget) updateStored(ctx context.Context, a access, fn func(*view) (change, error)) error {
	var id, warning string
	if a.keyed {
		id = storedKey(a.key)
	}
	decide := func(tx *Tx) (err error) {
		b.mu.Lock()
		defer b.mu.Unlock()
		warning, err = b.transactLocked(tx, new(a), fn)
		return err
	}
	err := b.rideOutOutage(ctx, a.deadline, func() error { return b.Store.Update(ctx, b.Name, id, decide) })
	if err == nil {
		b.warn(warning)
	}
	return err
}

// rideOutOutage repeats an update while the store is away. A store that fails on
// first contact is an error at once; one that has answered is waited for.
func (b *Budget) rideOutOutage(ctx context.Context, deadline time.Time, update func() error) error {
	var giveUp time.Time
	for {
		err := update()
		if err == nil || errors.Is(err, ErrNotReady) {
			b.reached.Store(true)
		}
		if err == nil || !errors.Is(err, ErrUnavailable) || !b.reached.Load() {
			return err
		}
		now := time.Now()
		if !deadline.IsZero() && now.After(deadline) || !giveUp.IsZero() && now.After(giveUp) {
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

// transactLocked runs fn on the records in tx, and puts there what is to be saved.
func (b *Budget) transactLocked(tx *Tx, a *access, fn func(*view) (change, error)) (warning string, err error) {
	v := &b.view
	*v = view{root: &b.root, at: meter.Moment{Now: meter.Instant(tx.Now), Late: meter.Instant(tx.Latest)}}
	if warning, err = b.loadLocked(tx, a, v); err != nil {
		return "", fmt.Errorf("budget %q: %w", b.Name, err)
	}
	if a.timed {
		v.at = meter.Moment{Now: a.at, Late: a.at}
	}
	// A repair, or a decision at another time than the store's, must see every entry.
	if v.begin(); tx.Root.Log != nil && warning == "" && !a.timed {
		v.notes = b.notes.begin(v)
	}
	did, err := fn(v)
	if err != nil || did == unchanged && warning == "" {
		if v.notes != nil {
			tx.Root.Log.Advisory = v.notes.advisory
		}
		return "", err
	}
	r := v.root
	if keep := min(int64(b.Keep), meter.MaxSpan/4); keep > r.keep {
		r.keep = keep
		v.replace()
	}
	b.encoded = encodeRoot(r)
	tx.Root.keep(b.encoded, r.mattersUntil())
	if k := v.key; k != nil && (did == granted || warning != "") {
		v.alignKey()
		if k.detail().label == "" && b.Label != nil {
			label := b.Label(a.key)
			k.label = label[:min(len(label), maxLabel)]
		}
		tx.Key.keep(encodeKey(k), k.mattersUntil(&r.keyRules, keyGridPeriods))
	}
	if v.notes != nil && did != commanded {
		v.fillLogs(tx)
	}
	tx.Removed = r.removed
	tx.Durable = did == commanded || did == granted && (r.rules.long() || r.keyRules.long())
	return warning, nil
}

func (r *Record) keep(data []byte, until int64) {
	*r = Record{Data: data, Save: true, Expires: meter.Time(until), Log: r.Log}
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
	restored := b.restoreRootLocked(tx.Root.Log, v)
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
		restored = v.restoreKey(tx.Key.Log) || restored
		step = max(step, k.rewind(now))
	}
	if restored {
		warning = fmt.Sprintf("%s had lost spending of budget %q; what this process knew of it is put back", b.Store, b.Name)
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
