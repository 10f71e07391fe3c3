package pool

import (
	"context"
	"time"

	"github.com/thr/thr/throttle"
)

// dispatch is the one goroutine that asks the limiter and starts tasks.
func (p *Pool[T]) dispatch() {
	defer close(p.done)
	defer close(p.handoff)
	defer p.stop()
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		// Wall time, because a sleep must end after a suspend too.
		now := time.Now().UnixNano()
		if !p.config.Deadline.IsZero() && now >= p.config.Deadline.UnixNano() {
			p.stop()
		}
		stopped := p.ctx.Err() != nil
		switch t := p.nextLocked(now); {
		case stopped && p.waiting.Len() > 0:
			p.discardLocked(taskAt[T](p.waiting.Front()), Stopped, throttle.Decision{})
		case p.recheckLocked(now):
		case t != nil && p.leaveIfClosedLocked(t):
		case t != nil:
			p.offerLocked(now)
		case (stopped || p.closed) && p.waiting.Len()+p.running+p.reporting == 0:
			p.noteDroppedLocked()
			p.idleLocked(0, stopped)
			return
		default:
			p.idleLocked(time.Duration(p.wakeAtLocked(now)-now), stopped)
		}
	}
}

// idleLocked sleeps for d, or until there is something to do, without the mutex.
func (p *Pool[T]) idleLocked(d time.Duration, stopped bool) {
	stopping, needsTurn := p.ctx.Done(), p.waiting.Len()+p.starting > 0
	if stopped {
		stopping = nil
	}
	p.timer.Reset(d)
	p.idle = true
	p.changed.Broadcast()
	p.mu.Unlock()
	if !needsTurn {
		// A ticket that cannot be taken back lapses by itself.
		_ = p.config.Limiter.Leave(context.WithoutCancel(p.ctx), p.ticket)
	}
	if p.config.Idle != nil {
		p.config.Idle()
	}
	select {
	case <-p.kick:
	case <-p.timer.C:
	case <-stopping:
	}
	p.mu.Lock()
	p.idle = false
}

// freeLocked returns how many more tasks may start now, whatever their lanes.
func (p *Pool[T]) freeLocked() int {
	switch c := &p.config; {
	case c.Start == InTurn && p.starting >= max(c.Starting, p.batchSize):
		// One batch may still be starting while a slow store is asked about the next.
		return 0
	case p.pastCapsLocked():
		return min(MaxJobs-p.running, 1)
	}
	return p.config.Jobs - p.running
}

// nextLocked returns the task that should ask for a slot now, if any.
func (p *Pool[T]) nextLocked(now int64) *Task[T] {
	if e := p.queue.Next(now); e != nil && p.freeLocked() > 0 {
		return e.Value
	}
	return nil
}

func (p *Pool[T]) wakeAtLocked(now int64) int64 {
	wake := p.recheckAt
	for _, at := range [...]int64{p.queue.Due(), p.config.Deadline.UnixNano()} {
		if at > now {
			wake = min(wake, at)
		}
	}
	return wake
}

// recheckLocked asks, every throttle.Recheck, about one of the lanes that were set
// aside. If the budget's revision has changed, as by a reset or a new limit, all of
// them ask again. It reports false if no check was due.
func (p *Pool[T]) recheckLocked(now int64) bool {
	if now < p.recheckAt-int64(throttle.Recheck) {
		p.queue.RetryAll() // the clock was set back
	} else if now < p.recheckAt {
		return false
	}
	p.recheckAt = now + int64(throttle.Recheck)
	e := p.queue.SetAside()
	if e == nil {
		return true
	}
	req := e.Value.Request
	req.Ticket = nil
	if now > p.heldUntil {
		req.Ticket = p.ticket // no task at the front needs it
	}
	p.mu.Unlock()
	d, err := p.config.Limiter.Peek(p.ctx, req)
	if err == nil && !d.Allowed && p.config.Waiting != nil {
		p.config.Waiting(d)
	}
	p.mu.Lock()
	if err != nil || d.Revision != p.revision {
		p.revision = d.Revision
		p.queue.RetryAll()
	}
	return true
}
