package throttle

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/ledger"
)

// Forecast returns how long from now the last of n requests like req could go,
// if nobody else spent, or until a window that never refills is spent. For a
// keyed limiter, ofKey of them have req's key and the rest are taken to be held
// back by the total alone. Costs are scaled by what l's grants have settled at.
func (l *Limiter) Forecast(ctx context.Context, req Request, n, ofKey int64) (time.Duration, error) {
	if err := l.Check(req); err != nil {
		return 0, err
	}
	var q question
	q.fill(&req, way{}) // with its ticket, so that a waiter does not wait behind itself
	drain, err := query(ctx, l.budget, l.accessTo(req.Key), func(book *ledger.Ledger) (func() int64, error) {
		return book.Forecast(&l.caller, &q.Ask, l.settled.scale(req.Costs), n, ofKey)
	})
	if err != nil {
		return 0, err
	}
	return time.Duration(drain()), nil
}

// settledCosts compares what a limiter's grants reserved with what they really cost.
type settledCosts struct {
	mu    sync.Mutex
	units map[string][2]float64 // reserved, then real
}

func asFloat(c Cost) float64 { return float64(c.Amount) + float64(c.Millionths)/1e6 }

func (s *settledCosts) add(reserved, actual Cost) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.units == nil {
		s.units = map[string][2]float64{}
	}
	sums := s.units[reserved.Unit]
	s.units[reserved.Unit] = [2]float64{sums[0] + asFloat(reserved), sums[1] + asFloat(actual)}
}

// scale returns what costs are likely to settle at.
func (s *settledCosts) scale(costs []Cost) []Cost {
	s.mu.Lock()
	defer s.mu.Unlock()
	costs = slices.Clone(costs)
	for i, c := range costs {
		if sums := s.units[c.Unit]; sums[0] > 0 {
			whole, fraction := math.Modf(min(asFloat(c)*sums[1]/sums[0], spec.MaxCount))
			costs[i] = Cost{Unit: c.Unit, Amount: int64(whole), Millionths: int64(fraction * 1e6)}
		}
	}
	return costs
}
