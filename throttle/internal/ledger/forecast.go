package ledger

import (
	"math"

	"github.com/thr/thr/throttle/internal/meter"
)

// maxForecastSteps bounds the work of a forecast. Past it, the rest goes at the rate reached so far.
const maxForecastSteps = 200_000

// Forecast returns a function that works out how long it will be until the last of n
// requests can go, if each costs so much. ofKey of them have the key, and the rest are
// held back by the total alone. The function does not use the ledger.
func (l *Ledger) Forecast(c *Caller, ask *Ask, costs []Cost, n, ofKey int64) (func() int64, error) {
	b, err := l.bind(c, ask.Key)
	if err != nil {
		return nil, err
	}
	var start Verdict
	l.judge(c, b, ask, 1, &start)
	var total, keyed []trial
	for _, t := range b.terms {
		each := meter.Ask{Cost: ticksIn(t.Rule, costs), Limit: t.room, Most: math.MaxInt64}
		if t.Kind == meter.Places || each.Cost == 0 {
			continue
		}
		keyed = append(keyed, trial{l.copyCounter(&t), each})
		if !t.perKey {
			total = append(total, trial{l.copyCounter(&t), each})
		}
	}
	return func() int64 {
		if start.Final {
			return 0
		}
		return max(drain(total, start.Due, n), drain(keyed, start.Due, ofKey)) - start.Now
	}, nil
}

// A trial is a copy of a window's counter, and what each request asks of it.
type trial struct {
	meter.Counter
	each meter.Ask
}

// drain spends n requests, and returns when the last goes, or when a window that never refills is spent.
func drain(windows []trial, start, n int64) int64 {
	now, left := start, n
	for step := 0; left > 0 && now < meter.MaxInstant; step++ {
		if step == maxForecastSteps {
			return start + meter.Scale(now-start, n, max(n-left, 1))
		}
		count, next := left, now
		for _, w := range windows {
			fits, due := w.Fit(now, w.each)
			count = min(count, fits)
			if fits == 0 {
				next = max(next, due)
			}
		}
		if next == meter.Never {
			break
		}
		for _, w := range windows {
			if count > 0 {
				w.Spend(meter.Moment{Now: now, Late: now}, meter.Scale(count, w.each.Cost, 1))
			}
		}
		now, left = next, left-count
	}
	return now
}
