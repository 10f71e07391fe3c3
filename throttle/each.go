package throttle

import (
	"context"
	"errors"
)

// TakeEach is Take for several requests in order, and returns a decision for
// each. No request overtakes a refused one that it competes with: it gets that
// refusal too. After an error nothing may be started.
func (l *Limiter) TakeEach(ctx context.Context, reqs []Request) ([]Decision, error) {
	decisions := make([]Decision, 0, len(reqs))
	for i, req := range reqs {
		d, held := heldBehind(reqs[:i+1], decisions)
		if !held {
			var err error
			if d, err = l.Take(ctx, req); err != nil {
				for _, d := range decisions {
					err = errors.Join(err, d.Grant.Refund(context.WithoutCancel(ctx)))
				}
				return nil, err
			}
		}
		decisions = append(decisions, d)
	}
	return decisions, nil
}

// heldBehind returns the refusal, if any, that the last of reqs must not overtake.
func heldBehind(reqs []Request, before []Decision) (Decision, bool) {
	last := &reqs[len(reqs)-1]
	for i, d := range before {
		if !d.Allowed && (!d.Local || reqs[i].Key == last.Key && reqs[i].Scope.Host == last.Scope.Host) {
			return d, true
		}
	}
	return Decision{}, false
}
