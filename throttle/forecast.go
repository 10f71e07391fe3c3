package throttle

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/feedback"
	"github.com/thr/thr/throttle/internal/meter"
)

// maxForecastSteps bounds the work of a forecast. Past it, the rest goes at
// the rate reached so far.
const maxForecastSteps = 200_000

// Forecast returns how long from now the last of n requests like req could go,
// if nobody else spent, or until a window that never refills is spent. For a
// keyed limiter, ofKey of them have req's key and the rest are taken to be held
// back by the total alone. Costs are scaled by what l's grants have settled at.
func (l *Limiter) Forecast(ctx context.Context, req Request, n, ofKey int64) (time.Duration, error) {
	if err := l.Check(req); err != nil {
		return 0, err
	}
	var all, one trial
	var start verdict
	err := l.look(ctx, access{key: req.Key}, func(v *view) {
		l.judge(v, &req, 1, &start)
		all, one = l.newTrial(v, false), l.newTrial(v, v.key != nil)
	})
	if err != nil || start.final {
		return 0, err
	}
	costs := l.settled.scale(withEvent(req.Costs))
	end := all.drain(costs, start.due, n)
	if one.view.key != nil {
		end = max(end, one.drain(costs, start.due, ofKey))
	}
	return time.Duration(end - start.now), nil
}

// A trial is a copy of the state, and a limiter with only its windows.
type trial struct {
	limiter *Limiter
	view    view
}

func (l *Limiter) newTrial(v *view, withKey bool) trial {
	t := trial{&Limiter{bound: &binding{}, maxKeys: math.MaxInt64}, view{root: new(v.root.clone())}}
	t.view.root.servers, t.view.root.tickets, t.view.root.open = feedback.State{}, nil, nil
	if withKey {
		t.view.key = v.key.clone()
	}
	for i, c := range l.bound.checks {
		if c.rule.Kind != meter.Places && (withKey || !c.perKey) {
			t.limiter.bound.checks, t.limiter.counters = append(t.limiter.bound.checks, c), append(t.limiter.counters, l.counters[i])
		}
	}
	return t
}

// drain spends n requests, and returns when the last goes.
func (t *trial) drain(costs []Cost, start, n int64) int64 {
	one, batch := Request{Costs: costs}, slices.Clone(costs)
	now, left := start, n
	var result verdict
	for step := 0; left > 0 && now < meter.MaxInstant; step++ {
		if step == maxForecastSteps {
			return start + meter.Scale(now-start, n, max(n-left, 1))
		}
		t.view.at = meter.Moment{Now: now, Late: now}
		switch t.limiter.judge(&t.view, &one, left, &result); {
		case result.final:
			return now
		case !result.allowed():
			now = result.due
			continue
		}
		count := min(result.room, result.localRoom)
		for i, c := range costs {
			batch[i] = c.Times(count)
		}
		t.view.spend(batch)
		left -= count
	}
	return now
}

// settledCosts compares what a limiter's grants reserved with what they really cost.
type settledCosts struct {
	mu    sync.Mutex
	units map[string][2]float64 // reserved, then real
}

func (c Cost) float() float64 { return float64(c.Amount) + float64(c.Millionths)/million }

func (s *settledCosts) add(reserved, actual Cost) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.units == nil {
		s.units = map[string][2]float64{}
	}
	sums := s.units[reserved.Unit]
	s.units[reserved.Unit] = [2]float64{sums[0] + reserved.float(), sums[1] + actual.float()}
}

// scale returns what costs are likely to settle at.
func (s *settledCosts) scale(costs []Cost) []Cost {
	s.mu.Lock()
	defer s.mu.Unlock()
	costs = slices.Clone(costs)
	for i, c := range costs {
		if sums := s.units[c.Unit]; sums[0] > 0 {
			whole, fraction := math.Modf(min(c.float()*sums[1]/sums[0], spec.MaxCount))
			costs[i] = Cost{c.Unit, int64(whole), int64(fraction * million)}
		}
	}
	return costs
}
