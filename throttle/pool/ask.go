package pool

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/thr/thr/throttle"
)

const (
	// startTimeout is how long a slot is left for a task that is still connecting.
	startTimeout = time.Second
	// A store that takes slowAnswer is asked about up to maxBatch tasks at a time.
	slowAnswer = time.Millisecond
	maxBatch   = 64
	// roomLife is how long, under Due, tasks start on the room that one answer stated.
	roomLife = 10 * time.Millisecond
	// maxHeldRoutes bounds memory in a pool that runs for long.
	maxHeldRoutes = 1024
)

// An asker is the state of the dispatcher's questions to the limiter.
type asker[T any] struct {
	// ticket keeps the turn of the task that was last refused, or else of the lane that wakes first.
	ticket    *throttle.Ticket
	heldUntil int64 // when the last refusal that holds back every lane ends
	// revision is the oldest under which a lane may have been set aside.
	revision  int64
	recheckAt int64
	// took is how long the last answer took.
	took      time.Duration
	batchSize int
	room      room

	tasks     []*Task[T]
	requests  []throttle.Request
	ahead     []ahead
	decisions []throttle.Decision
}

// A room is how many more tasks like one may start without a question, under
// Due. They still take their own slots.
type room struct {
	like        throttle.Request
	left, until int64
}

func (r *room) take(req *throttle.Request, now int64) bool {
	r.left--
	return r.left >= 0 && now < r.until && req.Key == r.like.Key && req.Scope == r.like.Scope && slices.Equal(req.Costs, r.like.Costs)
}

// ahead counts, under Due, the tasks before one that have yet to take their
// slots. Part of the room that a decision states is theirs.
type ahead struct{ all, ofLane int64 }

// offerLocked asks for the slot of t, which is next in line, and acts on the answer.
func (p *Pool[T]) offerLocked(t *Task[T], now int64) {
	c, a := &p.config, &p.asker
	if d, closed := p.closedLanes[t.Lane]; closed {
		p.discardLocked(t, Late, d)
		return
	}
	if c.Before != nil {
		c.Before(t)
	}
	if len(p.heldRoutes) > 0 && p.heldRoutes[t.Request.Scope] && p.divertLocked(t) {
		return
	}
	if a.room.take(&t.Request, now) {
		p.adoptLocked(t, now)
		p.startLocked(t, now)
		return
	}
	p.gatherLocked(t, now)
	progress := p.progress
	err := p.askLocked()
	a.room.left, a.batchSize = 0, c.batchSize(a.took)
	stale := p.progress != progress
	for i, t := range a.tasks {
		switch t.asking = false; {
		case i < len(a.decisions):
			p.adoptLocked(t, now)
			d := &a.decisions[i]
			d.Room, d.LocalRoom = d.Room-a.ahead[i].all, d.LocalRoom-a.ahead[i].ofLane
			if !p.obeyLocked(t, d, now, stale) {
				a.decisions = a.decisions[:0]
			}
		case err == nil || p.ctx.Err() != nil || i > len(a.decisions):
		case c.Independent || errors.Is(err, throttle.ErrCost):
			t.Err = err
			p.discardLocked(t, Failed, throttle.Decision{})
		default:
			p.failLocked(err)
		}
	}
	clear(a.tasks)
	p.answered.Broadcast()
}

// gatherLocked chooses the tasks for one question: first, and if the store is
// slow to answer, those that would start after it.
func (p *Pool[T]) gatherLocked(first *Task[T], now int64) {
	c, a := &p.config, &p.asker
	a.tasks, a.requests, a.ahead = append(a.tasks[:0], first), a.requests[:0], a.ahead[:0]
	if most := min(a.batchSize, p.freeLocked()); most > 1 {
		for e := range p.queue.Following(&first.entry) {
			if _, closed := p.closedLanes[e.Value.Lane]; closed || len(a.tasks) == most {
				break
			}
			if a.tasks = append(a.tasks, e.Value); c.Before != nil {
				c.Before(e.Value)
			}
		}
	}
	for i, t := range a.tasks {
		before := ahead{int64(p.starting + i), int64(p.laneStarting[t.Lane])}
		for _, other := range a.tasks[:i] {
			if c.Start == Due && other.Lane == t.Lane {
				before.ofLane++
			}
		}
		t.asking, a.requests, a.ahead = true, append(a.requests, p.requestOf(t, now)), append(a.ahead, before)
	}
}

// requestOf returns the request of a task that is next in line at now.
func (p *Pool[T]) requestOf(t *Task[T], now int64) throttle.Request {
	req := t.Request
	if req.Deadline.IsZero() {
		req.Deadline = p.config.DeadlineFrom(time.Unix(0, now))
	}
	if !p.config.DropRefused {
		req.Ticket = p.asker.ticket
	}
	return req
}

// adoptLocked makes that request the task's own, so that its deadline stands from now on.
func (p *Pool[T]) adoptLocked(t *Task[T], now int64) {
	t.poolDeadline, t.Request = t.poolDeadline || t.Request.Deadline.IsZero(), p.requestOf(t, now)
}

// batchSize returns how many tasks to ask about at a time, after an answer that took so long.
func (c *Config[T]) batchSize(took time.Duration) int {
	if took < slowAnswer {
		return 1
	}
	most := int64(maxBatch)
	// Tasks that get their slots together start together, so under InTurn there
	// are only as many as keep up with the rate.
	for _, w := range c.Limiter.Windows() {
		if c.Start == InTurn && w.Unit == "" && w.Timed() && w.Period <= time.Minute {
			most = min(most, 1+int64(3*float64(w.Count)*took.Seconds()/w.Period.Seconds()))
		}
	}
	return int(most)
}

// askLocked puts the gathered requests to the limiter, without the mutex. The
// decisions end at the first refusal.
func (p *Pool[T]) askLocked() (err error) {
	c, a := &p.config, &p.asker
	p.mu.Unlock()
	defer p.mu.Lock()
	ask, start := c.Limiter.TakeEach, time.Now()
	if c.Start == Due {
		ask = c.Limiter.PeekEach
	}
	a.decisions, err = ask(p.ctx, a.requests, a.decisions[:0])
	a.took = time.Since(start)
	if last := len(a.decisions) - 1; last >= 0 && c.Waiting != nil && !c.DropRefused {
		if d := &a.decisions[last]; !d.Allowed && !d.Misses(a.requests[last].Deadline) {
			c.Waiting(*d)
		}
	}
	return err
}

// obeyLocked acts on a decision, and reports whether t started. stale means
// that a task ended or took its slot during the question, and so that it is
// worth asking again at once.
func (p *Pool[T]) obeyLocked(t *Task[T], d *throttle.Decision, now int64, stale bool) bool {
	switch c := &p.config; {
	case d.Allowed && (c.Start != Due || min(d.Room, d.LocalRoom) > 0 || now-p.startedAt >= int64(startTimeout)):
		if t.Grant = d.Grant; c.Start == Due {
			p.asker.room = room{t.Request, min(d.Room, d.LocalRoom) - 1, now + int64(p.asker.took+roomLife)}
		}
		p.startLocked(t, now)
		return true
	case d.Routed && p.divertLocked(t):
	case !d.Allowed && c.DropRefused && !awaitsAnswers(d):
		p.discardLocked(t, Refused, *d)
	case !d.Allowed && d.Misses(t.Request.Deadline):
		p.giveUpLocked(t, *d)
	case stale:
	case d.Allowed:
		d.Wait, d.Local = time.Duration(p.startedAt-now)+startTimeout, d.Room > 0
		fallthrough
	default:
		p.holdBackLocked(t, now, d)
	}
	return false
}

// divertLocked moves t to a lane for its route, where it holds up none of the
// host's other routes. It reports false if t is there already, or if its lane
// stands for a key or a cap.
func (p *Pool[T]) divertLocked(t *Task[T]) bool {
	c := &p.config
	if t.routeLane != "" && t.Lane == t.routeLane || t.Request.Key != "" || c.Latest || c.jobsOf(t.Lane) < c.Jobs {
		return false
	}
	if len(p.heldRoutes) >= maxHeldRoutes {
		clear(p.heldRoutes) // that costs each of them one more question
	}
	p.heldRoutes[t.Request.Scope] = true
	t.routeLane = fmt.Sprintf("%s\x00%x", t.Lane, t.Request.Scope.Route)
	t.Lane = t.routeLane
	p.queue.Move(&t.entry, t.Lane)
	return true
}

// awaitsAnswers reports whether d only waits for what a server is about to say, and not for its rate.
func awaitsAnswers(d *throttle.Decision) bool {
	return d.Cause == throttle.Server && d.Wait <= d.Slack && !d.Final
}

// holdBackLocked makes t wait as d says.
func (p *Pool[T]) holdBackLocked(t *Task[T], now int64, d *throttle.Decision) {
	if !d.Local {
		// Asking again keeps the ticket alive.
		d.Wait = min(d.Wait, throttle.Recheck)
		p.asker.heldUntil = now + int64(d.Wait)
	} else if p.queue.SetAside() == nil {
		p.asker.revision = d.Revision
	}
	if host := t.Request.Scope.Host; d.Local && (d.Cause == throttle.Server || d.Cause == throttle.Busy) && host != "" {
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
