package ledger

import (
	"slices"

	"github.com/thr/thr/throttle/internal/meter"
)

// maxForecastSteps bounds the work of a forecast. Past it, the rest goes at the rate reached so far.
const maxForecastSteps = 200_000

// Forecast returns a function that works out how long it will be until the last of n
// requests can go, if each costs so much. ofKey of them have the key, and the rest are
// held back by the total alone. The function does not use the ledger.
func (l *Ledger) Forecast(c *Caller, ask *Ask) (func(costs []Cost, n, ofKey int64) int64, error) {
	l, b, err := l.look(c, ask.Key)
	if err != nil {
		return nil, err
	}
	var start Verdict
	l.judge(c, b, ask, 1, &start)
	var total, keyed trial
	for _, t := range b.terms {
		if t.Kind == meter.Places {
			continue
		}
		counter := meter.Counters{l.accountOf(t.perKey).counters.Of(t.ID)}
		keyed = append(keyed, trialWindow{counter.Clone()[0], t.room})
		if !t.perKey {
			total = append(total, trialWindow{counter.Clone()[0], t.room})
		}
	}
	return func(costs []Cost, n, ofKey int64) int64 {
		if start.Final {
			return 0
		}
		return max(total.drain(costs, start.Due, n), keyed.drain(costs, start.Due, ofKey)) - start.Now
	}, nil
}

// A trial is copies of a caller's windows.
type trial []trialWindow

type trialWindow struct {
	meter.Counter
	room int64
}

// drain spends n requests, and returns when the last goes, or when a window that never refills is spent.
func (t trial) drain(costs []Cost, start, n int64) int64 {
	t = slices.DeleteFunc(t, func(w trialWindow) bool { return ticksIn(w.Rule(), costs) == 0 })
	now, left := start, n
	for step := 0; left > 0 && now < meter.MaxInstant; step++ {
		if step == maxForecastSteps {
			return start + meter.Scale(now-start, n, max(n-left, 1))
		}
		count, next := left, now
		for _, w := range t {
			fits, due := w.Fit(now, meter.Ask{Cost: ticksIn(w.Rule(), costs), Limit: w.room, Most: left})
			count, next = min(count, fits), max(next, due)
		}
		if next == meter.Never {
			break
		}
		for _, w := range t {
			if count > 0 {
				w.Spend(meter.Moment{Now: now, Late: now}, meter.Scale(count, ticksIn(w.Rule(), costs), 1))
			}
		}
		now, left = next, left-count
	}
	return now
}
