// Package pool runs tasks as fast as a limiter allows.
//
// Tasks wait in lanes. Each lane keeps its order and has its own cap on running
// tasks, and a lane that is held back never holds up another. A slot is taken
// only when its task can start.
package pool

import (
	"cmp"
	"container/list"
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
	// Begun keeps DropRefused and Overflow from dropping the task. Its first slot sets it.
	Begun bool
	// Grant is the task's latest slot, if its Request is Open and the pool took the slot.
	Grant *throttle.Grant
	// Dropped is how many tasks of its key were dropped or replaced since the last
	// one ran, under CountDropped. It includes what earlier pools left in the budget.
	Dropped int64
	// Err is the limiter's error, for a task that Failed.
	Err error

	pool  *Pool[T]
	entry *lanes.Entry[*Task[T]]
	// waiting is its place in Pool.waiting, and backOff runs while it waits to go again.
	waiting *list.Element
	backOff *time.Timer
	// starting lasts from the question about its slot until it is refused or has Started.
	starting bool
	// poolDeadline means that the pool, not the caller, set Request.Deadline.
	poolDeadline bool
}

func taskAt[T any](e *list.Element) *Task[T] { return e.Value.(*Task[T]) }

// ErrStopped is returned by Submit once the pool starts nothing new.
var ErrStopped = errors.New("pool is stopped")

// A Pool is safe for concurrent use.
type Pool[T any] struct {
	config Config[T]
	ctx    context.Context // ends on Stop
	stop   context.CancelFunc
	kick   chan struct{}
	done   chan struct{}
	// handoff passes a task to an idle worker.
	handoff chan *Task[T]

	// Only the dispatcher changes these. ticket keeps the pool's turn among the budget's
	// waiters: for the task that was last refused, or else for the lane that wakes first.
	ticket    *throttle.Ticket
	batchSize int
	claims    []claim[T]         // of the question under way
	requests  []throttle.Request // one for each claim
	decisions []throttle.Decision
	spare     spare
	heldUntil int64 // when the last refusal that holds back every lane ends
	revision  int64 // the budget's, when the first sleeping lane was set aside
	recheckAt int64
	timer     *time.Timer

	mu       sync.Mutex
	changed  sync.Cond // there may be room in the queue, or the dispatcher is idle
	answered sync.Cond // the limiter has answered
	// waiting lists tasks by how long they have waited. All are in queue too, except
	// those that back off and those that the limiter is deciding about.
	waiting list.List
	queue   lanes.Queue[*Task[T]]
	// closedLanes holds the refusal that made each of them give up for good.
	closedLanes map[string]throttle.Decision
	// newest holds each lane's last task until it is finished, under Latest.
	newest map[string]*Task[T]
	// heldByHost holds the tasks that wait for a host's answers.
	heldByHost   map[string]map[*Task[T]]bool
	laneStarting map[string]int
	dropped      map[string]int64 // by key, what the budget has not been told

	bytes             int // of the waiting tasks
	running, starting int
	reporting         int   // calls of NotRun under way
	lateInARow        int   // tasks that came to closed lanes since one last started
	progress          int64 // counts the times that a task has taken its slot or ended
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
	p := &Pool[T]{
		config: config, kick: make(chan struct{}, 1), done: make(chan struct{}), handoff: make(chan *Task[T]),
		ticket: &throttle.Ticket{}, batchSize: 1, timer: time.NewTimer(0),
		closedLanes: map[string]throttle.Decision{}, newest: map[string]*Task[T]{}, dropped: map[string]int64{},
		heldByHost: map[string]map[*Task[T]]bool{}, laneStarting: map[string]int{},
	}
	p.queue.Jobs = p.laneJobsLocked
	p.changed.L, p.answered.L = &p.mu, &p.mu
	p.ctx, p.stop = context.WithCancel(ctx)
	go p.dispatch()
	return p
}

// Submit queues a task. On an error the task was not taken, and NotRun is not called.
func (p *Pool[T]) Submit(t *Task[T]) error {
	err := p.config.Limiter.Check(t.Request)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil && !p.failLocked(err) {
		return err
	}
	// Under Latest, wait until the task that t would replace has started or been refused.
	for p.newest[t.Lane] != nil && !p.stuckLocked() {
		p.changed.Wait()
	}
	if p.closed || p.ctx.Err() != nil {
		return ErrStopped
	}
	t.pool, t.entry = p, &lanes.Entry[*Task[T]]{Value: t}
	if p.config.Latest && p.replaceLocked(t) {
		return nil
	}
	p.addLocked(t)
	p.enqueueLocked(t)
	p.makeRoomLocked(t)
	return nil
}

// Withdraw takes back a task that is waiting, and reports whether it was.
func (p *Pool[T]) Withdraw(t *Task[T]) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for t.waiting != nil && t.starting {
		p.answered.Wait()
	}
	if t.waiting == nil {
		return false
	}
	p.removeLocked(t)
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

// failLocked stops the pool for an error of the limiter's, and keeps the first. It
// reports false instead if the error concerns only the task at hand.
func (p *Pool[T]) failLocked(err error) bool {
	if p.config.Independent || errors.Is(err, throttle.ErrCost) && !errors.Is(err, throttle.ErrNoCost) {
		return false
	}
	p.err = cmp.Or(p.err, err)
	p.stop()
	return true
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
