package pool

import (
	"time"

	"github.com/thr/thr/throttle"
)

func (p *Pool[T]) startLocked(t *Task[T], now int64) {
	l := t.lane
	p.dequeueLocked(t)
	p.running++
	l.running++
	l.passes = max(l.passes-1, 0)
	p.startedAt = now
	if p.config.Gate != nil {
		p.enterHostLocked(t.Request.Scope.Host)
	}
	if p.config.Start == InTurn || p.config.Start == Due {
		t.unstarted = true
		p.unstarted++
		l.unstarted++
	}
	p.placeLocked(l)
	if p.config.Start != Inline {
		select {
		case p.handoff <- t:
		default:
			go p.worker(t)
		}
		return
	}
	p.mu.Unlock()
	p.work(t)
	p.mu.Lock()
}

// linger is how long an idle worker stays, so that a busy pool does not grow a
// new stack for every task.
const linger = 50 * time.Millisecond

func (p *Pool[T]) worker(t *Task[T]) {
	idle := time.NewTimer(linger)
	for {
		p.work(t)
		idle.Reset(linger)
		select {
		case t = <-p.handoff:
		case <-idle.C:
			return
		case <-p.done:
			return
		}
	}
}

func (p *Pool[T]) work(t *Task[T]) {
	host := t.Request.Scope.Host
	next := p.config.Run(t)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.startedLocked(t)
	l := t.lane
	l.running--
	p.nudgeLocked(l)
	p.leaveHostLocked(host)
	if next.Again {
		p.againLocked(t, next.After)
	}
	// Last, so that the pool never looks finished while the task is on its way back.
	p.running--
	p.wakeLocked()
}

func (p *Pool[T]) startedLocked(t *Task[T]) {
	if !t.unstarted {
		return
	}
	t.unstarted = false
	p.unstarted--
	t.lane.unstarted--
	if p.hold.soft {
		p.hold = hold{}
	}
	p.nudgeLocked(t.lane)
	if len(p.ready) > 0 && p.running < p.config.Jobs || p.config.Overflow == Run {
		p.wakeLocked()
	}
}

// nudgeLocked looks at a lane again after one of its tasks has started or ended.
func (p *Pool[T]) nudgeLocked(l *lane[T]) {
	if l.soft {
		l.leaveHeap()
	}
	p.placeLocked(l)
}

// againLocked puts a task back in its place. One that must wait first does so
// aside, and holds up nothing.
func (p *Pool[T]) againLocked(t *Task[T], after time.Duration) {
	if t.lent {
		t.Request.Deadline, t.lent = time.Time{}, false
	}
	if after <= 0 {
		p.enqueueLocked(t)
		return
	}
	p.waiting++
	p.bytes += t.Size
	p.resting[t] = time.AfterFunc(after, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.resumeLocked(t)
	})
}

func (p *Pool[T]) resumeLocked(t *Task[T]) {
	if p.resting[t] == nil {
		return
	}
	delete(p.resting, t)
	p.waiting--
	p.bytes -= t.Size
	p.enqueueLocked(t)
}

// Forecast returns how long the limiter will take to allow the waiting tasks,
// and so many more like them.
func (p *Pool[T]) Forecast(more int64) (time.Duration, error) {
	p.mu.Lock()
	var longest *lane[T]
	for _, l := range p.lanes {
		if longest == nil || l.tasks.length > longest.tasks.length {
			longest = l
		}
	}
	if p.all.first == nil {
		p.mu.Unlock()
		return 0, nil
	}
	req := longest.tasks.first.Request
	req.Costs, req.Ticket = p.averageCostsLocked(), p.ticket
	n, ofLane := int64(p.waiting), int64(longest.tasks.length)
	p.mu.Unlock()
	return p.config.Limiter.Forecast(p.ctx, req, n+more, ofLane+more*ofLane/n)
}

func (p *Pool[T]) averageCostsLocked() []throttle.Cost {
	const sample = 1000
	sums := append([]throttle.Cost(nil), p.all.first.Request.Costs...)
	n := int64(1)
	for t := p.all.first.links[amongAll].after; t != nil && n < sample; t = t.links[amongAll].after {
		for i, c := range t.Request.Costs[:min(len(sums), len(t.Request.Costs))] {
			sums[i].Amount += c.Amount
		}
		n++
	}
	for i := range sums {
		sums[i].Amount = (sums[i].Amount + n/2) / n
	}
	return sums
}
