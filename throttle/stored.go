package throttle

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/thr/thr/throttle/internal/wire"
)

const (
	// outagePatience is how long a store that has worked is waited for.
	outagePatience = time.Minute
	maxLabel       = 100
)

// updateStored runs fn on the stored records. A store that fails on first
// contact is an error at once; one that has answered before is waited for.
func (b *Budget) updateStored(ctx context.Context, a access, fn func(*view) (change, error)) error {
	var id, warning string
	if a.keyed {
		sum := sha256.Sum256([]byte(a.key))
		id = hex.EncodeToString(sum[:16])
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
			giveUp = now.Add(outagePatience)
			b.warn(fmt.Sprintf("%v; waiting up to a minute for it", err))
		}
		if err := sleep(ctx, 200*time.Millisecond); err != nil {
			return err
		}
	}
}

func (b *Budget) transactLocked(tx *Tx, a *access, fn func(*view) (change, error)) (warning string, err error) {
	v := view{root: &b.root, at: moment{instant(tx.Now), instant(tx.Latest)}}
	if warning, err = b.loadLocked(tx, a, &v); err != nil {
		return "", fmt.Errorf("budget %q: %w", b.Name, err)
	}
	if a.timed {
		v.at = moment{a.at, a.at}
	}
	v.settle()
	did, err := fn(&v)
	if err != nil || did == unchanged && warning == "" {
		return "", err
	}
	r := v.root
	r.keep = max(r.keep, min(int64(b.Keep), maxSpan/4))
	b.encoded = encodeRoot(r)
	tx.Root = Record{Data: b.encoded, Save: true, Expires: timeOf(r.mattersUntil())}
	if k := v.key; k != nil && (did == granted || warning != "") {
		v.alignKey()
		if k.label == "" && b.Label != nil {
			label := b.Label(a.key)
			k.label = label[:min(len(label), maxLabel)]
		}
		tx.Key = Record{Data: encodeKey(k), Save: true, Expires: timeOf(max(k.mattersUntil(keyGridPeriods), k.liveUntil, k.gauge.end))}
	}
	tx.Durable = did == commanded || did == granted && (r.rules.long() || r.keyRules.long())
	return warning, nil
}

// loadLocked decodes the records and repairs them. It returns a warning if
// they need saving even on a refusal.
func (b *Budget) loadLocked(tx *Tx, a *access, v *view) (warning string, err error) {
	now := v.at.now
	b.layout++
	v.missing = tx.Root.Data == nil && tx.Root.LostAt.IsZero()
	lostAt, err := recovered(tx.Root, now, b.decodeRootLocked(tx.Root.Data))
	if err != nil {
		return "", err
	}
	if lostAt != 0 {
		b.root = root{lostAt: lostAt, generation: lostAt, revision: lostAt}
		warning = fmt.Sprintf("budget %q was damaged, and counts as fully spent when it was last written", b.Name)
	}
	step := b.root.rewind(now)
	if a.keyed {
		k := &b.scratch
		v.key = k
		if v.keyLostAt, err = recovered(tx.Key, now, decodeKey(tx.Key.Data, b.root.keyRules, k)); err != nil {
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
		keyStep := k.rewind(now)
		k.liveUntil = max(k.liveUntil-keyStep, 0)
		step = max(step, keyStep)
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
		return max(min(instant(r.LostAt), now), 1), nil
	}
	return 0, decodeErr
}

// long reports whether losing the record in a power cut would matter once the
// machine is back.
func (l listing) long() bool {
	for _, x := range l {
		if x.rule.period >= int64(time.Hour) {
			return true
		}
	}
	return false
}
