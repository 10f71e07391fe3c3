package pool

import (
	"fmt"
	"strings"
	"time"

	"github.com/thr/thr/throttle"
)

const (
	// startTimeout is how long a slot is left for a task that is still connecting.
	startTimeout = time.Second
	// A store that takes slowAnswer is asked about up to maxBatch tasks at a time.
	slowAnswer = time.Millisecond
	maxBatch   = 64
)

// A claim is a task that is set to start, if the limiter allows it.
type claim[T any] struct {
	task *Task[T]
	// ahead and aheadInLane count the tasks that were starting before it. Under
	// Due they have yet to take their slots, so part of the stated room is theirs.
	ahead, aheadInLane int64
}

// room returns how many tasks like the claim's could start, as d states it.
func (c claim[T]) room(d *throttle.Decision) int64 {
	return min(d.Room-c.ahead, d.LocalRoom-c.aheadInLane)
}

// offerLocked asks for the slots of the tasks that are next in line, and acts on the answers.
func (p *Pool[T]) offerLocked(now int64) {
	defer p.answered.Broadcast()
	p.claimLocked(now)
	claims, requests := p.claims, p.requests
	if len(claims) == 1 && p.spare.take(&requests[0], now) {
		p.startLocked(claims[0].task, requests[0], &throttle.Decision{}, now)
		return
	}
	p.spare = spare{}
	progress := p.progress
	decisions, err := p.askLocked(requests)
	started := 0
	for started < len(decisions) && p.mayStart(claims[started], &decisions[started], now) {
		p.startLocked(claims[started].task, requests[started], &decisions[started], now)
		started++
	}
	if started == len(claims) {
		c, d := claims[started-1], &decisions[started-1]
		if p.config.Start == Due {
			p.spare = spare{requests[started-1], c.room(d) - 1, now + int64(spareLife)}
		}
		return
	}
	for _, c := range claims[started:] {
		p.endStartingLocked(c.task)
		p.queue.End(c.task.entry)
		p.queue.Push(c.task.entry, c.task.Lane)
	}
	switch t := claims[started].task; {
	case started < len(decisions):
		t.adopt(requests[started])
		p.obeyLocked(claims[started], &decisions[started], now, p.progress != progress)
	case err != nil && p.ctx.Err() == nil && !p.failLocked(err):
		t.Err = err
		p.discardLocked(t, Failed, throttle.Decision{})
	}
}

// claimLocked takes the tasks for one question out of their lanes.
func (p *Pool[T]) claimLocked(now int64) {
	p.claims, p.requests = p.claims[:0], p.requests[:0]
	for range min(p.batchSize, p.freeLocked()) {
		e := p.queue.Next(now)
		if e == nil {
			break
		}
		t := e.Value
		if _, closed := p.closedLanes[t.Lane]; closed {
			break
		}
		if p.config.Before != nil {
			p.config.Before(t)
		}
		req := t.Request
		if req.Deadline.IsZero() {
			req.Deadline = p.config.DeadlineFrom(time.Unix(0, now))
		}
		if !p.config.DropRefused || t.Begun {
			req.Ticket = p.ticket
		}
		p.requests = append(p.requests, req)
		p.claims = append(p.claims, claim[T]{t, int64(p.starting), int64(p.laneStarting[t.Lane])})
		p.queue.Start(e)
		t.starting = true
		p.starting++
		p.laneStarting[t.Lane]++
	}
}

// adopt stores the request that was asked about in the task, so that MaxWait does not start again.
func (t *Task[T]) adopt(req throttle.Request) {
	t.poolDeadline = t.poolDeadline || t.Request.Deadline.IsZero()
	t.Request = req
}

// askLocked puts requests to the limiter, without the mutex. The decisions end at the first refusal.
func (p *Pool[T]) askLocked(requests []throttle.Request) ([]throttle.Decision, error) {
	c := &p.config
	p.mu.Unlock()
	defer p.mu.Lock()
	ask, start := c.Limiter.TakeEach, time.Now()
	if c.Start == Due {
		ask = c.Limiter.PeekEach
	}
	decisions, err := ask(p.ctx, requests, p.decisions[:0])
	p.decisions = decisions
	p.batchSize = c.batchSize(time.Since(start))
	for i, d := range decisions {
		if c.Waiting != nil && !d.Allowed && requests[i].Ticket != nil && !d.Misses(requests[i].Deadline) {
			c.Waiting(d)
		}
	}
	return decisions, err
}

// batchSize returns how many tasks to ask about at a time, after an answer that took so long.
func (c *Config[T]) batchSize(took time.Duration) int {
	if took < slowAnswer {
		return 1
	}
	most := float64(maxBatch)
	// Tasks that get their slots together start together, so under InTurn there
	// are only as many as keep up with the rate.
	for _, w := range c.Limiter.Windows() {
		if c.Start == InTurn && w.Unit == "" && w.Timed() && w.Period <= time.Minute {
			most = min(most, 1+3*float64(w.Count)*took.Seconds()/w.Period.Seconds())
		}
	}
	return int(most)
}

func (p *Pool[T]) mayStart(c claim[T], d *throttle.Decision, now int64) bool {
	return d.Allowed && (p.config.Start != Due || c.room(d) > 0 || now-p.startedAt >= int64(startTimeout))
}

// obeyLocked acts on a decision that keeps a task from starting. stale means that another
// task ended or took its slot while the limiter decided, so it is worth asking again at once.
func (p *Pool[T]) obeyLocked(c claim[T], d *throttle.Decision, now int64, stale bool) {
	// A hold that lasts only until requests in flight are answered drops nothing.
	awaitsAnswers := d.Cause == throttle.Server && d.Wait <= d.Slack && !d.Final
	switch t := c.task; {
	case d.Routed && p.moveToRouteLocked(t):
	case !d.Allowed && p.config.DropRefused && !t.Begun && !awaitsAnswers:
		p.discardLocked(t, Refused, *d)
	case !d.Allowed && d.Misses(t.Request.Deadline):
		p.giveUpLocked(t, *d)
	case stale:
	case d.Allowed:
		// There is room, but the tasks that are still connecting will take it.
		d.Wait, d.Local = time.Duration(p.startedAt-now)+startTimeout, d.Room > c.ahead
		fallthrough
	default:
		p.holdBackLocked(t, now, d)
	}
}

// moveToRouteLocked gives t a lane for its route, where it holds up none of the
// host's other routes. It reports false if t is there already, or must keep its order.
func (p *Pool[T]) moveToRouteLocked(t *Task[T]) bool {
	route := fmt.Sprint("\x00", t.Request.Scope.Route)
	if strings.HasSuffix(t.Lane, route) || p.keepsOrderLocked(t) {
		return false
	}
	p.queue.Remove(t.entry)
	t.Lane += route
	p.queue.Push(t.entry, t.Lane)
	return true
}

// holdBackLocked makes t wait as d says.
func (p *Pool[T]) holdBackLocked(t *Task[T], now int64, d *throttle.Decision) {
	if !d.Local {
		// Asking again keeps the ticket alive.
		d.Wait = min(d.Wait, throttle.Recheck)
		p.heldUntil = now + int64(d.Wait)
	} else if p.queue.SetAside() == nil {
		p.revision = d.Revision
	}
	if host := t.Request.Scope.Host; d.Local && (d.Cause == throttle.Server || d.Cause == throttle.Busy) && host != "" {
		if p.heldByHost[host] == nil {
			p.heldByHost[host] = map[*Task[T]]bool{}
		}
		p.heldByHost[host][t] = true
	}
	p.queue.Refuse(t.entry, now, d)
}

// giveUpLocked leaves a task that is late, with all that would wait for the same slot.
func (p *Pool[T]) giveUpLocked(t *Task[T], d throttle.Decision) {
	if t.poolDeadline && !p.config.Independent {
		p.closedLanes[t.Lane] = d
		if !d.Local {
			p.stop()
		}
	}
	p.discardLocked(t, Late, d)
}
