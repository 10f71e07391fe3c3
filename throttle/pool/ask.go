package pool

import (
	"errors"
	"time"

	"github.com/thr/thr/throttle"
)

// startTimeout is how long a slot is left for a task that is still connecting.
const startTimeout = time.Second

// An asker is the state of the dispatcher's questions to the limiter.
type asker struct {
	ticket    *throttle.Ticket
	hasTicket bool
	// revision is the oldest under which a lane may have been set aside.
	revision  int64
	recheckAt int64
}

// offerLocked asks for the slot of t, which is next in line, and acts on the answer.
func (p *Pool[T]) offerLocked(t *Task[T], now int64) {
	c := &p.config
	if d, closed := p.closedLanes[t.Lane]; closed {
		p.discardLocked(t, Late, d)
		return
	}
	if c.Skip != nil && c.Skip(t) {
		p.discardLocked(t, Skipped, throttle.Decision{})
		return
	}
	if c.Gate != nil {
		if wait := c.Gate(t, p.hostRunning[t.Request.Scope.Host]); wait > 0 {
			p.holdLocked(t, now, &throttle.Decision{Wait: wait, Local: true, Cause: throttle.Server})
			return
		}
	}
	if t.Request.Deadline.IsZero() {
		t.Request.Deadline, t.poolDeadline = c.DeadlineFrom(time.Unix(0, now)), true
	}
	if !c.DropRefused {
		t.Request.Ticket = p.asker.ticket
	}
	progress, starting, laneStarting := p.progress, int64(p.starting), int64(p.laneStarting[t.Lane])
	t.asking = true
	p.mu.Unlock()
	var d throttle.Decision
	var err error
	if c.Start == Due {
		d, err = c.Limiter.Peek(p.ctx, t.Request)
	} else {
		d, err = c.Limiter.Take(p.ctx, t.Request)
	}
	if err == nil && !d.Allowed && c.Waiting != nil && !c.DropRefused && !d.Misses(t.Request.Deadline) {
		c.Waiting(d)
	}
	p.mu.Lock()
	t.asking = false
	p.answered.Broadcast()
	switch {
	case err != nil && p.ctx.Err() != nil:
	case err != nil && (c.Independent || errors.Is(err, throttle.ErrCost)):
		t.Err = err
		p.discardLocked(t, Failed, d)
	case err != nil:
		p.failLocked(err)
	case d.Allowed && (c.Start != Due || min(d.Room-starting, d.LocalRoom-laneStarting) > 0 || now-p.startedAt >= int64(startTimeout)):
		t.Grant = d.Grant
		p.startLocked(t, now)
	case !d.Allowed && c.DropRefused:
		p.discardLocked(t, Refused, d)
	case !d.Allowed && d.Misses(t.Request.Deadline):
		p.giveUpLocked(t, d)
	case p.progress != progress:
		// A task started or ended during the question, so the answer may be stale.
	case d.Allowed:
		// The room that is left belongs to tasks that have yet to take their slots.
		d.Wait, d.Local = time.Duration(p.startedAt-now)+startTimeout, d.Room > starting
		p.holdLocked(t, now, &d)
	default:
		p.holdLocked(t, now, &d)
	}
}

// holdLocked makes t wait as d says.
func (p *Pool[T]) holdLocked(t *Task[T], now int64, d *throttle.Decision) {
	if !d.Local {
		// Asking again keeps the ticket alive.
		d.Wait, p.asker.hasTicket = min(d.Wait, throttle.Recheck), true
	} else if p.queue.SetAside() == nil {
		p.asker.revision = d.Revision
	}
	if host := t.Request.Scope.Host; d.Local && d.Cause == throttle.Server && host != "" {
		if p.heldByHost[host] == nil {
			p.heldByHost[host] = map[*Task[T]]bool{}
		}
		p.heldByHost[host][t] = true
	}
	p.queue.Refuse(&t.entry, now, d)
}

// giveUpLocked leaves a task that is late, with all that would wait for the same slot.
func (p *Pool[T]) giveUpLocked(t *Task[T], d throttle.Decision) {
	if t.poolDeadline && !p.config.Independent {
		if p.closedLanes[t.Lane] = d; !d.Local {
			p.stop()
		}
	}
	p.discardLocked(t, Late, d)
}
