package pool

import (
	"context"
	"time"

	"github.com/thr/thr/throttle"
)

// startLocked runs a claimed task, whose request d has allowed.
func (p *Pool[T]) startLocked(t *Task[T], req throttle.Request, d *throttle.Decision, now int64) {
	p.removeLocked(t)
	t.adopt(req)
	t.Grant = d.Grant
	t.Dropped += d.Dropped + p.dropped[req.Key]
	delete(p.dropped, req.Key)
	p.running++
	p.startedAt, p.lateInARow = now, 0
	if p.config.Start == Due {
		// The task takes its own slot with the ticket, which serves one waiter at a time.
		p.ticket = &throttle.Ticket{}
	} else {
		t.Begun = true
	}
	if p.config.Start == Inline {
		p.mu.Unlock()
		p.work(t)
		p.mu.Lock()
		return
	}
	select {
	case p.handoff <- t:
	default:
		go p.worker(t)
	}
}

// worker stays for more tasks until the pool ends. A new goroutine has to grow its
// stack, which takes a tenth of a quick HTTP request's time.
func (p *Pool[T]) worker(t *Task[T]) {
	for ; t != nil; t = <-p.handoff {
		p.work(t)
	}
}

func (p *Pool[T]) work(t *Task[T]) {
	host := t.Request.Scope.Host
	next := p.config.Run(t)
	err := t.Grant.End(context.WithoutCancel(p.ctx))
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.failLocked(err)
	}
	p.endStartingLocked(t)
	p.queue.End(t.entry)
	for held := range p.heldByHost[host] {
		p.queue.Retry(held.entry)
	}
	delete(p.heldByHost, host)
	if next.Again {
		p.againLocked(t, next.After)
	} else {
		p.forgetLocked(t)
	}
	if next.Far && !p.keepsOrderLocked(t) {
		p.queue.PromoteLast(t.Lane)
	}
	p.progress++
	// Last, so that the pool never looks finished while the task is on its way back.
	p.running--
	p.wakeLocked()
}

// Started says that the task has begun, under InTurn, or has taken its slot,
// under Due. Returning from Run also lets the next task start.
func (t *Task[T]) Started() {
	p := t.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.waiting != nil {
		return // Run has returned
	}
	t.Begun = true
	p.endStartingLocked(t)
	if p.config.Start == Due {
		p.queue.Retry(t.entry)
		p.progress++
	} else {
		p.changed.Broadcast() // the pool may now be stuck
	}
	p.wakeIfReadyLocked()
}

func (p *Pool[T]) endStartingLocked(t *Task[T]) {
	if !t.starting {
		return
	}
	t.starting = false
	p.starting--
	lane := t.entry.Lane()
	p.laneStarting[lane]--
	if p.laneStarting[lane] == 0 {
		delete(p.laneStarting, lane)
	}
}

// againLocked puts a task back in its place. One that must back off first does so
// outside its lane, and holds up nothing.
func (p *Pool[T]) againLocked(t *Task[T], after time.Duration) {
	if t.poolDeadline {
		t.Request.Deadline = time.Time{}
	}
	p.addLocked(t)
	if after <= 0 {
		p.enqueueLocked(t)
		return
	}
	t.backOff = time.AfterFunc(after, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if t.waiting != nil {
			p.enqueueLocked(t)
		}
	})
}
