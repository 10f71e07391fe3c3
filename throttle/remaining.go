package throttle

import (
	"context"
	"time"

	"github.com/thr/thr/spec"
)

// Keys returns the number of live keys. A key may be counted for up to a
// sixteenth of its longest period after it has fallen idle.
func (l *Limiter) Keys(ctx context.Context) (n int64, err error) {
	err = l.budget.update(ctx, access{}, func(v *view) (change, error) {
		v.root.census.expire(v.at.now)
		n = v.root.census.live
		return unchanged, nil
	})
	return n, err
}

// A Remainder is what is left of one of a limiter's windows.
type Remainder struct {
	Window    *spec.Window // do not change it
	PerKey    bool
	Remaining int64
}

// Remaining returns what is left for key in each window: the spec's, then the total's.
func (l *Limiter) Remaining(ctx context.Context, key string) ([]Remainder, error) {
	return l.remaining(ctx, access{key: key}, nil)
}

// AppendRemainingAt is Remaining at the instant t, appended to left.
func (l *Limiter) AppendRemainingAt(ctx context.Context, left []Remainder, t time.Time, key string) ([]Remainder, error) {
	return l.remaining(ctx, access{key: key, at: instant(t), timed: true}, left)
}

func (l *Limiter) remaining(ctx context.Context, a access, left []Remainder) ([]Remainder, error) {
	a.keyed = l.policy.keyed
	start := len(left)
	err := l.budget.update(ctx, a, func(v *view) (change, error) {
		left = left[:start]
		if _, err := l.prepareLocked(v); err != nil {
			return unchanged, err
		}
		if v.key != nil {
			left = appendRemainders(left, &v.key.ledger, l.keyOwn, v.at.now, true)
		}
		left = appendRemainders(left, &v.root.ledger, l.own, v.at.now, false)
		return unchanged, nil
	})
	return left, err
}

func appendRemainders(left []Remainder, g *ledger, claims []claim, now int64, perKey bool) []Remainder {
	for _, own := range claims {
		if own.rule.mode != Even {
			left = append(left, Remainder{&own.rule.window, perKey, g.counters[own.index].room(now, 1, own.limit)})
		}
	}
	return left
}
