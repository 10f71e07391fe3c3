package throttle

import (
	"context"
	"slices"
	"time"

	"github.com/thr/thr/throttle/internal/feedback"
)

// maxForecastSteps bounds the work of a forecast. Past it, the rest goes at
// the rate reached so far.
const maxForecastSteps = 200_000

// Forecast returns how long from now the last of n requests like req could go,
// if nobody else spent. For a keyed limiter, ofKey of them have req's key and
// the rest are taken to be held back by the total alone.
func (l *Limiter) Forecast(ctx context.Context, req Request, n, ofKey int64) (time.Duration, error) {
	if err := l.check(req.Costs); err != nil {
		return 0, err
	}
	var all, one view
	var trial Limiter
	var start verdict
	err := l.budget.update(ctx, access{key: req.Key, keyed: l.policy.keyed}, func(v *view) (change, error) {
		if _, err := l.prepareLocked(v); err != nil {
			return unchanged, err
		}
		l.judge(v, &req, &start)
		trial = Limiter{own: slices.Clone(l.own), keyOwn: slices.Clone(l.keyOwn), maxKeys: maxUsed}
		all = view{root: new(v.root.clone())}
		if v.key != nil {
			one = view{root: new(v.root.clone()), key: &keyState{ledger: v.key.clone()}}
		}
		return unchanged, nil
	})
	if err != nil {
		return 0, err
	}
	end := trial.drain(&all, req.Costs, start.due, n)
	if one.key != nil {
		end = max(end, trial.drain(&one, req.Costs, start.due, ofKey))
	}
	return time.Duration(end - start.now), nil
}

// drain spends n requests on a copy of the state, and returns when the last goes.
func (l *Limiter) drain(v *view, costs []Cost, start, n int64) int64 {
	v.root.servers = feedback.State{}
	one := Request{Costs: append(slices.Clip(costs), Cost{Amount: 1})}
	batch := Request{Costs: slices.Clone(one.Costs)}
	now, left := start, n
	var result verdict
	for step := 0; left > 0 && now < maxInstant; step++ {
		if step == maxForecastSteps {
			return start + scale(now-start, n, max(n-left, 1))
		}
		v.at = moment{now, now}
		if l.judge(v, &one, &result); !result.allowed() {
			now = result.due
			continue
		}
		all, local := l.room(v, &one)
		count := max(min(all, local, left), 1)
		for i, c := range one.Costs {
			batch.Costs[i].Amount = min(scale(c.Amount, count, 1), maxUsed)
		}
		l.charge(v, &batch)
		left -= count
	}
	return now
}
