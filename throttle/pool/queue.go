package pool

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/thr/thr/throttle"
)

const (
	// The pool stops once so many tasks in a row, or Queue if that is more, have
	// come to closed lanes. Endless input of a key that was left would never end it.
	maxLateInARow = 100_000
	// maxDroppedKeys is how many keys' dropped tasks are counted before the budget is told.
	maxDroppedKeys = 10_000
)

// addLocked counts t as waiting.
func (p *Pool[T]) addLocked(t *Task[T]) {
	t.waiting = p.waiting.PushBack(t)
	p.bytes += t.Size
}

// enqueueLocked puts a waiting task in its lane, unless it is no longer wanted.
func (p *Pool[T]) enqueueLocked(t *Task[T]) {
	if p.config.Latest && p.newest[t.Lane] != t {
		p.discardLocked(t, Replaced, throttle.Decision{})
	} else if !p.leaveIfClosedLocked(t) {
		p.queue.Push(t.entry, t.Lane)
		p.wakeIfReadyLocked()
	}
}

func (p *Pool[T]) wakeIfReadyLocked() {
	if p.idle && p.nextLocked(time.Now().UnixNano()) != nil {
		p.wakeLocked()
	}
}

// leaveIfClosedLocked gives up t if its lane has given up, and reports whether it did.
func (p *Pool[T]) leaveIfClosedLocked(t *Task[T]) bool {
	d, closed := p.closedLanes[t.Lane]
	if !closed {
		return false
	}
	p.lateInARow++
	if p.lateInARow > max(p.config.Queue, maxLateInARow) {
		p.stop()
	}
	p.discardLocked(t, Late, d)
	return true
}

// removeLocked ends t's waiting.
func (p *Pool[T]) removeLocked(t *Task[T]) {
	if t.entry.Waiting() {
		p.queue.Remove(t.entry)
	}
	if t.backOff != nil {
		t.backOff.Stop()
	}
	host := t.Request.Scope.Host
	delete(p.heldByHost[host], t)
	if len(p.heldByHost[host]) == 0 {
		delete(p.heldByHost, host)
	}
	p.waiting.Remove(t.waiting)
	t.waiting = nil
	// Waking a blocked Submit for every task would cost more than a short task does.
	if p.waiting.Len() == p.config.Queue-p.config.Queue/64 || p.tooManyBytesLocked() {
		p.changed.Broadcast()
	}
	p.bytes -= t.Size
}

// discardLocked gives a waiting task to NotRun. It releases the mutex meanwhile.
func (p *Pool[T]) discardLocked(t *Task[T], why Reason, d throttle.Decision) {
	p.removeLocked(t)
	p.forgetLocked(t)
	if p.config.CountDropped && (why == Refused || why == Overflowed || why == Replaced) {
		p.dropped[t.Request.Key]++
	}
	p.reporting++
	if len(p.dropped) > maxDroppedKeys {
		p.noteDroppedLocked()
	}
	p.mu.Unlock()
	p.config.NotRun(t, why, d)
	p.mu.Lock()
	p.reporting--
	if p.closed || p.ctx.Err() != nil {
		p.wakeLocked()
	}
	p.wakeIfReadyLocked()
}

func (p *Pool[T]) forgetLocked(t *Task[T]) {
	if p.newest[t.Lane] == t {
		delete(p.newest, t.Lane)
	}
}

// noteDroppedLocked moves the counts of dropped tasks to the budget, where each
// key's next slot finds its own. The keys go together, to share trips to a store.
func (p *Pool[T]) noteDroppedLocked() {
	var notes errgroup.Group
	notes.SetLimit(maxBatch)
	for key, n := range p.dropped {
		notes.Go(func() error { return p.config.Limiter.NoteDropped(context.WithoutCancel(p.ctx), key, n) })
	}
	if err := notes.Wait(); err != nil {
		p.failLocked(err)
	}
	clear(p.dropped)
}

// replaceLocked makes t the newest of its lane. If the one before it still waits
// there, t takes its turn, and the result is true.
func (p *Pool[T]) replaceLocked(t *Task[T]) bool {
	old := p.newest[t.Lane]
	p.newest[t.Lane] = t
	if old == nil || !old.entry.Waiting() {
		return false
	}
	t.entry, old.entry = old.entry, t.entry
	t.entry.Value = t
	p.addLocked(t)
	p.discardLocked(old, Replaced, throttle.Decision{})
	return true
}

// makeRoomLocked blocks or drops, as Overflow says, until the queue is within its
// caps or the new task t has left it.
func (p *Pool[T]) makeRoomLocked(t *Task[T]) {
	if p.pastCapsLocked() && t.entry.Waiting() {
		p.queue.Retry(t.entry)
		p.wakeLocked()
	}
	for first := t.waiting; first != nil && t.waiting == first && p.overfullLocked(); {
		switch overflow := p.config.Overflow; {
		case overflow == Block || overflow == Run || t.Begun || !p.stuckLocked():
			p.changed.Wait()
		case overflow == Drop:
			p.discardLocked(t, Overflowed, throttle.Decision{})
		default:
			oldest := p.waiting.Front()
			for taskAt[T](oldest).Begun {
				oldest = oldest.Next()
			}
			p.discardLocked(taskAt[T](oldest), Overflowed, throttle.Decision{})
		}
	}
}

// stuckLocked reports whether all that can start has. Only then may a waiting
// task be dropped, or a burst of input would lose tasks that the rate allows.
func (p *Pool[T]) stuckLocked() bool {
	return p.idle && (p.config.Start != InTurn || p.starting == 0)
}

func (p *Pool[T]) overfullLocked() bool {
	return p.waiting.Len() > p.config.Queue || p.tooManyBytesLocked()
}

func (p *Pool[T]) tooManyBytesLocked() bool {
	return p.config.QueueBytes > 0 && p.bytes > p.config.QueueBytes
}

// pastCapsLocked reports whether the caps on running tasks are lifted, to make room in the queue.
func (p *Pool[T]) pastCapsLocked() bool { return p.config.Overflow == Run && p.overfullLocked() }

// keepsOrderLocked reports whether t's lane stands for a key or a cap, so that none of its tasks may pass another.
func (p *Pool[T]) keepsOrderLocked(t *Task[T]) bool {
	return t.Request.Key != "" || p.config.Latest || p.laneJobsLocked(t.Lane) < p.config.Jobs
}

func (p *Pool[T]) laneJobsLocked(lane string) int {
	if p.pastCapsLocked() {
		return MaxJobs
	}
	return cmp.Or(p.config.LaneJobs[lane], p.config.JobsPerLane, MaxJobs)
}
