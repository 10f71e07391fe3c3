package throttle

import (
	"context"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/meter"
)

// Keys returns the number of live keys. A key may be counted for up to a
// sixteenth of its longest period after it has fallen idle.
func (l *Limiter) Keys(ctx context.Context) (n int64, err error) {
	err = l.budget.update(ctx, access{}, func(v *view) (change, error) {
		v.root.keys.expire(v.at.Now)
		n = v.root.keys.count
		return unchanged, nil
	})
	return n, err
}

// A Remainder is what is left of one of a limiter's windows.
type Remainder struct {
	Window    *spec.Window // do not change it
	PerKey    bool
	Remaining int64
	// Millionths adds the fraction of a named unit.
	Millionths int64
}

// Remaining returns what is left for key in each window, in the order of Windows.
func (l *Limiter) Remaining(ctx context.Context, key string) ([]Remainder, error) {
	return l.remaining(ctx, access{key: key})
}

// RemainingAt is Remaining at the instant t.
func (l *Limiter) RemainingAt(ctx context.Context, t time.Time, key string) ([]Remainder, error) {
	return l.remaining(ctx, access{key: key, at: meter.Instant(t), timed: true})
}

func (l *Limiter) remaining(ctx context.Context, a access) (left []Remainder, err error) {
	err = l.look(ctx, a, func(v *view) {
		left = make([]Remainder, 0, len(l.bound.checks))
		v.countPlaces(a.key)
		for i, own := range l.bound.checks {
			if own.rule.HasSlots() {
				whole, millionths := own.rule.Units(max(own.limit-v.ledger(own.perKey)[l.counters[i]].UsedAt(v.at.Now), 0))
				left = append(left, Remainder{&own.rule.Window, own.perKey, whole, millionths})
			}
		}
	})
	return left, err
}
