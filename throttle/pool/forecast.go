package pool

import (
	"slices"
	"time"

	"github.com/thr/thr/throttle"
)

// Forecast returns how long the limiter will take to allow the waiting tasks,
// and so many more like them.
func (p *Pool[T]) Forecast(more int64) (time.Duration, error) {
	p.mu.Lock()
	n := int64(p.waiting.Len())
	if n == 0 {
		p.mu.Unlock()
		return 0, nil
	}
	// A task still waits while the limiter is asked about it, but it is out of its lane.
	t := taskAt[T](p.waiting.Front())
	longest, length := p.queue.Longest()
	if longest != nil {
		t = longest.Value
	}
	req := t.Request
	req.Costs, req.Ticket = p.meanCostsLocked(), p.ticket
	ofLane := min(int64(length+p.laneStarting[t.Lane]), n)
	p.mu.Unlock()
	return p.config.Limiter.Forecast(p.ctx, req, n+more, ofLane+more*ofLane/n)
}

// meanCostsLocked samples the oldest tasks.
func (p *Pool[T]) meanCostsLocked() []throttle.Cost {
	const sample = 1000
	oldest := p.waiting.Front()
	costs, n := slices.Clone(taskAt[T](oldest).Request.Costs), int64(1)
	for e := oldest.Next(); e != nil && n < sample; e = e.Next() {
		// The tasks of one pool list their units in one order.
		more := taskAt[T](e).Request.Costs
		for i := range min(len(costs), len(more)) {
			costs[i] = costs[i].Plus(more[i])
		}
		n++
	}
	for i, sum := range costs {
		costs[i].Amount, costs[i].Millionths = sum.Amount/n, (sum.Amount%n*1e6+sum.Millionths)/n
	}
	return costs
}
