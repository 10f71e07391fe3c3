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
	timer, stopping := time.NewTimer(0), p.ctx.Done()
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		// Wall time, because a sleep must end after a suspend too.
		now := time.Now().UnixNano()
		if !p.config.Deadline.IsZero() && now >= p.config.Deadline.UnixNano() {
			p.stop()
		}
		if p.ctx.Err() != nil {
			p.abandonLocked()
			stopping = nil
		}
		if p.recheckLocked(now) {
			continue
		}
		if t := p.nextLocked(now); t != nil {
			p.offerLocked(t, now)
			continue
		}
		finished := (p.closed || stopping == nil) && p.waitingLocked()+p.running+p.reporting == 0
		timer.Reset(p.sleepLocked(now))
		leave := p.waitingLocked()+p.starting == 0
		p.idle = true
		p.changed.Broadcast()
		p.mu.Unlock()
		if leave {
			// A ticket that cannot be taken back lapses by itself.
			_ = p.config.Limiter.Leave(context.WithoutCancel(p.ctx), p.asker.ticket)
		}
		if p.config.Idle != nil {
			p.config.Idle()
		}
		if !finished {
			select {
			case <-p.kick:
			case <-timer.C:
			case <-stopping:
			}
		}
		p.mu.Lock()
		if p.idle = false; finished {
			return
		}
	}
}

// abandonLocked gives up all that waits.
func (p *Pool[T]) abandonLocked() {
	for t, timer := range p.delayed {
		timer.Stop()
		p.resumeLocked(t)
	}
	for p.queue.Len() > 0 {
		p.discardLocked(p.queue.Oldest().Value, Stopped, throttle.Decision{})
	}
}

// freeLocked returns how many more tasks may start now, whatever their lanes.
func (p *Pool[T]) freeLocked() int {
	switch c := &p.config; {
	case c.Start == InTurn && p.starting >= max(c.Starting, p.asker.batchSize, 1):
		// One batch may still be starting while a slow store is asked about the next.
		return 0
	case c.Overflow == Run && p.overfullLocked() && p.running < MaxJobs:
		return max(c.Jobs-p.running, 1)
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

func (p *Pool[T]) sleepLocked(now int64) time.Duration {
	wake := now + int64(time.Hour)
	if due := p.queue.Due(); due > now {
		wake = min(wake, due)
	}
	if p.queue.SetAside() != nil {
		wake = min(wake, p.asker.recheckAt)
	}
	if deadline := p.config.Deadline; !deadline.IsZero() && deadline.UnixNano() > now {
		wake = min(wake, deadline.UnixNano())
	}
	return time.Duration(wake - now)
}

// recheckLocked finds out, now and then, whether the lanes that were set aside
// must still wait as long as they were told to. One question serves them all.
// It reports whether it asked, and so released the mutex.
func (p *Pool[T]) recheckLocked(now int64) bool {
	a, e := &p.asker, p.queue.SetAside()
	if now < a.recheckAt-int64(throttle.Recheck) {
		p.queue.RetryAll() // the clock was set back
	} else if e != nil && now < a.recheckAt {
		return false
	}
	if a.recheckAt = now + int64(throttle.Recheck); e == nil {
		return false
	}
	req := e.Value.Request
	if req.Ticket = nil; now > a.heldUntil {
		req.Ticket = a.ticket
	}
	p.mu.Unlock()
	d, err := p.config.Limiter.Peek(p.ctx, req)
	p.mu.Lock()
	if err != nil || d.Revision != a.revision {
		a.revision = d.Revision
		p.queue.RetryAll()
	}
	return true
}
