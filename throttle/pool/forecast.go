package pool

import (
	"math"
	"slices"
	"time"

	"github.com/thr/thr/throttle"
)

// Forecast returns how long the limiter will take to allow the waiting tasks,
// and so many more like them.
func (p *Pool[T]) Forecast(more int64) (time.Duration, error) {
	p.mu.Lock()
	longest, length := p.queue.Longest()
	if longest == nil {
		p.mu.Unlock()
		return 0, nil
	}
	req := longest.Value.Request
	req.Costs, req.Ticket = p.meanCostsLocked(), p.asker.ticket
	n, ofLane := int64(p.waitingLocked()), int64(length)
	p.mu.Unlock()
	return p.config.Limiter.Forecast(p.ctx, req, n+more, ofLane+more*ofLane/n)
}

// meanCostsLocked samples the oldest tasks, and takes all to list their units in one order.
func (p *Pool[T]) meanCostsLocked() []throttle.Cost {
	const sample = 1000
	means := slices.Clone(p.queue.Oldest().Value.Request.Costs)
	sums, n := make([]float64, len(means)), 0
	for e := range p.queue.All() {
		for i, c := range e.Value.Request.Costs[:min(len(sums), len(e.Value.Request.Costs))] {
			sums[i] += float64(c.Amount) + float64(c.Millionths)/1e6
		}
		if n++; n == sample {
			break
		}
	}
	for i, sum := range sums {
		whole, fraction := math.Modf(sum / float64(n))
		means[i].Amount, means[i].Millionths = int64(whole), min(int64(math.Round(fraction*1e6)), 999_999)
	}
	return means
}
