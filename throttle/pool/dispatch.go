package pool

import (
	"context"
	"time"

	"github.com/thr/thr/throttle"
)

const (
	// startPatience is how long a slot is left for a task that is still connecting.
	startPatience = int64(time.Second)
	// With ampleRoom, a lane starts creditTasks more within creditTime before
	// it asks again. The tasks themselves still take their slots.
	ampleRoom   = 1024
	creditTasks = 64
	creditTime  = int64(10 * time.Millisecond)
)

// A hold keeps every lane back.
type hold struct {
	until int64
	soft  bool // it ends early when a task starts
}

// dispatch is the one goroutine that asks the limiter and starts tasks.
func (p *Pool[T]) dispatch() {
	defer close(p.done)
	defer p.stop()
	timer := time.NewTimer(0)
	stopping := p.ctx.Done()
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
		if l := p.nextLocked(now); l != nil {
			p.offerLocked(l, now)
			continue
		}
		finished := (p.closed || stopping == nil) && p.waiting+p.running+p.reporting == 0
		sleep, leave := p.sleepLocked(now), p.hasTicket && p.waiting+p.unstarted == 0
		p.settled, p.hasTicket = true, p.hasTicket && !leave
		p.changed.Broadcast()
		p.mu.Unlock()
		if leave {
			// A ticket that cannot be taken back lapses by itself.
			_ = p.config.Limiter.Leave(context.WithoutCancel(p.ctx), p.ticket)
		}
		if p.config.Idle != nil {
			p.config.Idle()
		}
		if !finished {
			timer.Reset(sleep)
			select {
			case <-p.kick:
			case <-timer.C:
			case <-stopping:
			}
		}
		p.mu.Lock()
		if p.settled = false; finished {
			return
		}
	}
}

// abandonLocked gives up all that waits.
func (p *Pool[T]) abandonLocked() {
	for t, timer := range p.resting {
		timer.Stop()
		p.resumeLocked(t)
	}
	for p.all.first != nil {
		p.discardLocked(p.all.first, Stopped, throttle.Decision{})
	}
}

// nextLocked returns the lane to offer a worker to, if any.
func (p *Pool[T]) nextLocked(now int64) *lane[T] {
	// Asking for one sleeper now and then shows whether all should wake.
	if len(p.asleep) > 0 && (now >= p.recheckAt || now < p.recheckAt-int64(throttle.Recheck)) {
		p.recheckAt = now + int64(throttle.Recheck)
		p.rouseLocked(p.asleep[0])
	}
	for len(p.asleep) > 0 && p.asleep[0].order <= now {
		p.rouseLocked(p.asleep[0])
	}
	jobs := p.config.Jobs
	if p.config.Overflow == Run && p.overfullLocked() {
		jobs = MaxJobs
	}
	held := now < p.hold.until && p.hold.until-now <= startPatience
	if len(p.ready) == 0 || p.running >= jobs || held || p.config.Start == InTurn && p.unstarted >= max(p.config.Starting, 1) {
		return nil
	}
	if admit := p.config.Admit; admit != nil && !admit(p.ready[0].tasks.first) {
		return nil
	}
	return p.ready[0]
}

func (p *Pool[T]) sleepLocked(now int64) time.Duration {
	wake := now + int64(time.Hour)
	if len(p.asleep) > 0 {
		wake = min(p.asleep[0].order, p.recheckAt)
	}
	if p.hold.until > now {
		wake = min(wake, p.hold.until)
	}
	if deadline := p.config.Deadline; !deadline.IsZero() && deadline.UnixNano() > now {
		wake = min(wake, deadline.UnixNano())
	}
	return time.Duration(wake - now)
}

// offerLocked tries to start the lane's first task.
func (p *Pool[T]) offerLocked(l *lane[T], now int64) {
	t, c := l.tasks.first, &p.config
	switch {
	case l.running >= l.jobs && (l.passes == 0 || !p.overfullLocked()):
		p.placeLocked(l)
		return
	case c.Skip != nil && c.Skip(t):
		p.discardLocked(t, Skipped, throttle.Decision{})
		return
	case c.Gate != nil && p.gatedLocked(t, now):
		return
	}
	if t.Request.Deadline.IsZero() {
		t.Request.Deadline, t.lent = c.DeadlineFrom(time.Unix(0, now)), true
	}
	if l.credit > 0 && now < l.creditEnds {
		l.credit--
		p.startLocked(t, now)
		return
	}
	unstarted, laneUnstarted := int64(p.unstarted), int64(l.unstarted)
	d, err := p.askLocked(t)
	switch {
	case err != nil:
		if p.ctx.Err() == nil {
			p.err = err
		}
		p.stop()
	case !d.Allowed:
		p.refusedLocked(t, d, now)
	case c.Start != Due:
		t.Grant = d.Grant
		p.startLocked(t, now)
	case now-p.startedAt >= startPatience:
		p.startLocked(t, now)
	case unstarted >= d.Room:
		if p.unstarted > 0 {
			p.hold = hold{p.startedAt + startPatience, true}
		}
	case laneUnstarted >= d.LocalRoom:
		if l.unstarted > 0 {
			p.sleepLaneLocked(l, p.startedAt+startPatience, true)
		}
	default:
		if min(d.Room, d.LocalRoom) >= ampleRoom {
			l.credit, l.creditEnds = creditTasks, now+creditTime
		}
		p.startLocked(t, now)
	}
}

func (p *Pool[T]) askLocked(t *Task[T]) (d throttle.Decision, err error) {
	if !p.config.DropRefused {
		t.Request.Ticket = p.ticket
	}
	p.asking = t
	p.mu.Unlock()
	if p.config.Start == Due {
		d, err = p.config.Limiter.Peek(p.ctx, t.Request)
	} else {
		d, err = p.config.Limiter.Take(p.ctx, t.Request)
	}
	if err == nil && !d.Allowed && p.config.Waiting != nil && !p.config.DropRefused && !d.Misses(t.Request.Deadline) {
		p.config.Waiting(d)
	}
	p.mu.Lock()
	p.asking = nil
	p.asked.Broadcast()
	if err == nil && d.Revision != p.revision {
		for p.revision = d.Revision; len(p.asleep) > 0; {
			p.rouseLocked(p.asleep[0])
		}
	}
	return d, err
}

func (p *Pool[T]) refusedLocked(t *Task[T], d throttle.Decision, now int64) {
	l := t.lane
	switch {
	case p.config.DropRefused:
		p.discardLocked(t, Refused, d)
	case d.Misses(t.Request.Deadline):
		if t.lent && !d.Local {
			p.stop()
		}
		if t.lent {
			l.closedBy = new(d)
		}
		p.discardLocked(t, Late, d)
		for l.closedBy != nil && l.tasks.first != nil {
			p.discardLocked(l.tasks.first, Late, d)
		}
	case d.Local:
		p.sleepLaneLocked(l, now+int64(d.Wait), d.Cause == throttle.Server)
	default:
		p.hold, p.hasTicket = hold{until: now + int64(min(d.Wait, throttle.Recheck))}, true
	}
}

func (p *Pool[T]) sleepLaneLocked(l *lane[T], until int64, soft bool) {
	if len(p.asleep) == 0 {
		p.recheckAt = time.Now().Add(throttle.Recheck).UnixNano()
	}
	l.enter(&p.asleep, until)
	l.soft = soft
}
