// Package pool runs tasks as fast as a limiter allows.
//
// Tasks wait in lanes. Each lane keeps its order and has its own cap on running
// tasks, and a lane that is held back never holds up another. A slot is taken
// only when its task can start.
package pool

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool/lanes"
)

// A Task is one piece of work.
type Task[T any] struct {
	Value   T
	Request throttle.Request
	Lane    string
	Size    int
	// Grant is the task's latest slot, if its Request is Open and the pool took the slot.
	Grant *throttle.Grant
	// Err is the limiter's error, for a task that Failed.
	Err error

	pool  *Pool[T]
	entry lanes.Entry[*Task[T]]
	// asking means that the limiter is deciding about the task right now.
	asking bool
	// starting means that Run has been called, and Started has not.
	starting bool
	// poolDeadline means that the pool, not the caller, set Request.Deadline.
	poolDeadline bool
	// routeLane is the lane that the task was last moved to, for its route.
	routeLane string
}

// ErrStopped is returned by Submit once the pool starts nothing new.
var ErrStopped = errors.New("pool is stopped")

// A Pool is safe for concurrent use.
type Pool[T any] struct {
	config  Config[T]
	ctx     context.Context // ends on Stop
	stop    context.CancelFunc
	kick    chan struct{}
	done    chan struct{}
	handoff chan *Task[T] // to an idle worker
	asker   asker[T]

	mu       sync.Mutex
	changed  sync.Cond // there may be room in the queue, or the dispatcher is idle
	answered sync.Cond // the limiter has answered
	queue    lanes.Queue[*Task[T]]
	// delayed holds the tasks that wait, outside the queue, to go again.
	delayed map[*Task[T]]*time.Timer
	// closedLanes holds the refusal that made each of them give up for good.
	closedLanes map[string]throttle.Decision
	// newest holds each lane's last task until it is finished, under Latest.
	newest map[string]*Task[T]
	// heldByHost holds the tasks that wait for a host's answers.
	heldByHost   map[string]map[*Task[T]]bool
	laneStarting map[string]int
	// heldRoutes are those whose tasks leave their lanes, having been held by a quota of their own.
	heldRoutes map[throttle.Scope]bool

	bytes             int // of the waiting tasks
	running, starting int
	reporting         int   // calls of NotRun under way
	progress          int64 // counts the times that a task has started or ended
	startedAt         int64 // of the latest task
	closed, idle      bool
	err               error
}

// New starts a pool. When ctx ends, the pool stops.
func New[T any](ctx context.Context, config Config[T]) *Pool[T] {
	if config.Start == Inline {
		config.Jobs = maxBatch // one runs at a time, so this only sizes a question
	}
	config.Jobs = min(max(config.Jobs, 1), MaxJobs)
	config.JobsPerLane = cmp.Or(config.JobsPerLane, config.Jobs)
	p := &Pool[T]{
		config: config, kick: make(chan struct{}, 1), done: make(chan struct{}), handoff: make(chan *Task[T]),
		asker:   asker[T]{ticket: &throttle.Ticket{}},
		delayed: map[*Task[T]]*time.Timer{}, closedLanes: map[string]throttle.Decision{}, newest: map[string]*Task[T]{},
		heldByHost: map[string]map[*Task[T]]bool{}, laneStarting: map[string]int{}, heldRoutes: map[throttle.Scope]bool{},
	}
	p.queue.Jobs = p.config.jobsOf
	p.changed.L, p.answered.L = &p.mu, &p.mu
	p.ctx, p.stop = context.WithCancel(ctx)
	go p.dispatch()
	return p
}

// Submit queues a task. On an error the task was not taken, and NotRun is not called.
func (p *Pool[T]) Submit(t *Task[T]) error {
	if err := p.config.Limiter.Check(t.Request); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || p.ctx.Err() != nil {
		return ErrStopped
	}
	if t.pool, t.entry = p, (lanes.Entry[*Task[T]]{Value: t}); p.config.Latest {
		p.newest[t.Lane] = t
	}
	p.bytes += t.Size
	p.enqueueLocked(t)
	for p.config.Latest && t.entry.Before() != nil {
		if old := t.entry.Before().Value; p.stuckLocked() {
			p.queue.Replace(&old.entry, &t.entry)
			p.reportLocked(old, Replaced, throttle.Decision{})
		} else {
			p.changed.Wait()
		}
	}
	p.makeRoomLocked(t)
	return nil
}

// makeRoomLocked returns once t has left the queue, or the queue is not overfull.
func (p *Pool[T]) makeRoomLocked(t *Task[T]) {
	for p.overfullLocked() && t.entry.Waiting() {
		switch overflow := p.config.Overflow; {
		case overflow == Run:
			if p.queue.Exempt(&t.entry); p.nextLocked(time.Now().UnixNano()) != nil {
				p.wakeLocked()
			}
			p.changed.Wait()
		case overflow == Block || !p.stuckLocked():
			p.changed.Wait()
		case overflow == Drop:
			p.discardLocked(t, Overflowed, throttle.Decision{})
		default:
			p.discardLocked(p.queue.Oldest().Value, Overflowed, throttle.Decision{})
		}
	}
}

// stuckLocked reports whether all that can start has. Only then may a waiting
// task be dropped, or a burst of input would lose tasks that the rate allows.
func (p *Pool[T]) stuckLocked() bool {
	return p.idle && (p.config.Start != InTurn || p.starting == 0)
}

func (p *Pool[T]) waitingLocked() int { return p.queue.Len() + len(p.delayed) }

func (p *Pool[T]) overfullLocked() bool {
	return p.waitingLocked() > p.config.Queue || p.config.QueueBytes > 0 && p.bytes > p.config.QueueBytes
}

// enqueueLocked queues a task whose Size is counted already.
func (p *Pool[T]) enqueueLocked(t *Task[T]) {
	if d, closed := p.closedLanes[t.Lane]; closed {
		p.reportLocked(t, Late, d)
	} else if p.config.Latest && p.newest[t.Lane] != t {
		p.reportLocked(t, Replaced, throttle.Decision{})
	} else if p.queue.Push(&t.entry, t.Lane); t.entry.Before() == nil {
		p.wakeLocked()
	}
}

// dequeuedLocked does the bookkeeping for a task that no longer waits.
func (p *Pool[T]) dequeuedLocked(t *Task[T]) {
	host, hadRoom := t.Request.Scope.Host, p.config.QueueBytes == 0 || p.bytes <= p.config.QueueBytes
	if delete(p.heldByHost[host], t); len(p.heldByHost[host]) == 0 {
		delete(p.heldByHost, host)
	}
	if p.bytes -= t.Size; !p.overfullLocked() {
		p.queue.Exempt(nil)
	}
	// Waking a blocked Submit for every task would cost more than a short task does.
	if p.waitingLocked() == p.config.Queue-p.config.Queue/64 || !hadRoom {
		p.changed.Broadcast()
	}
}

func (p *Pool[T]) discardLocked(t *Task[T], why Reason, d throttle.Decision) {
	if t.entry.Before() == nil {
		p.wakeLocked()
	}
	p.queue.Remove(&t.entry)
	p.reportLocked(t, why, d)
}

// reportLocked gives NotRun a task that has left the queue. It releases the mutex meanwhile.
func (p *Pool[T]) reportLocked(t *Task[T], why Reason, d throttle.Decision) {
	p.dequeuedLocked(t)
	p.forgetLocked(t)
	p.reporting++
	p.mu.Unlock()
	p.config.NotRun(t, why, d)
	p.mu.Lock()
	if p.reporting--; p.closed || p.ctx.Err() != nil {
		p.wakeLocked()
	}
}

func (p *Pool[T]) forgetLocked(t *Task[T]) {
	if p.newest[t.Lane] == t {
		delete(p.newest, t.Lane)
	}
}

// Withdraw takes back a task that is waiting, and reports whether it was.
func (p *Pool[T]) Withdraw(t *Task[T]) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for t.asking {
		p.answered.Wait()
	}
	if !t.entry.Waiting() {
		return false
	}
	p.queue.Remove(&t.entry)
	p.dequeuedLocked(t)
	p.forgetLocked(t)
	p.wakeLocked()
	return true
}

// Nudge has the pool ask again now for all that it holds back. Call it after
// ending a grant that outlived its task's Run.
func (p *Pool[T]) Nudge() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue.RetryAll()
	p.progress++
	p.wakeLocked()
}

// Stop starts nothing more. Running tasks finish, and the rest go to NotRun.
func (p *Pool[T]) Stop() { p.stop() }

// Stopping is closed once the pool starts nothing new.
func (p *Pool[T]) Stopping() <-chan struct{} { return p.ctx.Done() }

// Wait takes no more tasks, and returns when all have run or gone to NotRun.
// Its error is the limiter's, if that failed and so stopped the pool.
func (p *Pool[T]) Wait() error {
	p.mu.Lock()
	p.closed = true
	p.wakeLocked()
	p.mu.Unlock()
	<-p.done
	return p.err
}

// failLocked stops the pool for an error of the limiter's, and keeps the first.
func (p *Pool[T]) failLocked(err error) {
	if !p.config.Independent {
		p.err = cmp.Or(p.err, err)
		p.stop()
	}
}

func (p *Pool[T]) wakeLocked() {
	if p.idle {
		p.idle = false
		select {
		case p.kick <- struct{}{}:
		default:
		}
	}
}
