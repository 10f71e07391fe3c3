package pool

import (
	"context"
	"time"

	"github.com/thr/thr/throttle"
)

func (p *Pool[T]) startLocked(t *Task[T], now int64) {
	p.queue.Start(&t.entry)
	p.dequeuedLocked(t)
	p.running++
	if p.config.Start == Due && t.Request.Ticket != nil {
		// The task takes its own slot, and a ticket serves one waiter at a time.
		p.asker.ticket = &throttle.Ticket{}
	}
	p.startedAt = now
	if p.config.Start == InTurn || p.config.Start == Due {
		t.starting = true
		p.starting++
		p.laneStarting[t.Lane]++
	}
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

// worker stays for more tasks until the pool ends. A new goroutine has to grow its
// stack, which is a tenth of the time of a quick HTTP request.
func (p *Pool[T]) worker(t *Task[T]) {
	for ; t != nil; t = <-p.handoff {
		p.work(t)
	}
}

func (p *Pool[T]) work(t *Task[T]) {
	host := t.Request.Scope.Host
	next := p.config.Run(t)
	var err error
	if t.Grant != nil {
		err = t.Grant.End(context.WithoutCancel(p.ctx))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.failLocked(err)
	}
	p.startedLocked(t)
	p.queue.End(&t.entry)
	p.progress++
	for held := range p.heldByHost[host] {
		p.queue.Retry(&held.entry)
	}
	delete(p.heldByHost, host)
	if next.Again {
		p.againLocked(t, next.After)
	} else {
		p.forgetLocked(t)
	}
	// Last, so that the pool never looks finished while the task is on its way back.
	p.running--
	p.wakeLocked()
}

// Started says that the task has begun, under InTurn, or has taken its slot,
// under Due. Returning from Run says the same.
func (t *Task[T]) Started() {
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	t.pool.startedLocked(t)
}

func (p *Pool[T]) startedLocked(t *Task[T]) {
	if !t.starting {
		return
	}
	t.starting = false
	p.starting--
	lane := t.entry.Lane()
	if p.laneStarting[lane]--; p.laneStarting[lane] == 0 {
		delete(p.laneStarting, lane)
	}
	if p.config.Start == Due {
		p.queue.Retry(&t.entry)
		p.progress++
	}
	if p.queue.Len() > 0 && (p.freeLocked() > 0 || p.config.Latest || p.overfullLocked()) {
		p.wakeLocked()
	}
}

// againLocked puts a task back in its place. One that must wait first does so
// outside the queue, and holds up nothing.
func (p *Pool[T]) againLocked(t *Task[T], after time.Duration) {
	if t.poolDeadline {
		t.Request.Deadline, t.poolDeadline = time.Time{}, false
	}
	if p.bytes += t.Size; after <= 0 {
		p.enqueueLocked(t)
		return
	}
	p.delayed[t] = time.AfterFunc(after, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.resumeLocked(t)
	})
}

func (p *Pool[T]) resumeLocked(t *Task[T]) {
	if p.delayed[t] != nil {
		delete(p.delayed, t)
		p.enqueueLocked(t)
	}
}
