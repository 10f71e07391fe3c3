// Package pool runs tasks as fast as a limiter allows.
//
// Tasks wait in lanes. Each lane keeps its order and has its own workers, and
// a lane that is held back never holds up another. A slot is taken only when a
// worker is ready, and workers go when they are idle.
package pool

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/thr/thr/throttle"
)

// MaxJobs is the most tasks that ever run at once.
const MaxJobs = 4096

// inlineBacklog is how many tasks are kept ready for an Inline pool that is busy.
const inlineBacklog = 512

// An Overflow is what a full queue does with one task more.
type Overflow uint8

// The ways to overflow.
const (
	Block      Overflow = iota // Submit waits for room
	Drop                       // the new task is dropped
	DropOldest                 // the task that has waited longest is dropped
	Run                        // tasks start past the job caps, but never past the rate
)

// OverflowNames lists the ways to overflow, in order.
func OverflowNames() []string { return []string{"block", "drop", "drop-oldest", "run"} }

// A Start says how a task gets its slot.
type Start uint8

// The ways to start a task.
const (
	// Granted takes the slot, then calls Run in a worker.
	Granted Start = iota
	// Inline takes the slot, then calls Run in the pool's own goroutine. It
	// suits work that takes less time than starting a goroutine.
	Inline
	// InTurn is Granted, but takes no further slot until Run calls Started,
	// so that slow starts cannot bunch up behind their grants.
	InTurn
	// Due calls Run when a slot is due. Run takes it, and then calls Started.
	Due
)

// A Fate is why a task was not run, or not run again.
type Fate uint8

// The fates.
const (
	Refused    Fate = iota // by the rate, under DropRefused
	Overflowed             // the queue was full
	Late                   // no slot would come in time
	Stopped                // the pool was stopped
	Skipped                // by Config.Skip
)

// Next is what Run wants done with its task. The zero value means nothing more.
type Next struct {
	Again bool
	After time.Duration
}

// Settings are the parts of a Config that do not depend on the kind of task.
type Settings struct {
	Limiter *throttle.Limiter
	// Jobs caps the running tasks; the default is 1. JobsPerLane caps those of
	// each lane, except the ones in LaneJobs; the default is Jobs.
	Jobs, JobsPerLane int
	LaneJobs          map[string]int
	// Queue caps the waiting tasks, and QueueBytes, if set, their total Size.
	Queue, QueueBytes int
	Overflow          Overflow

	// DropRefused drops a task that the rate refuses, rather than waiting.
	DropRefused bool
	// MaxWait, if set, runs from when a task is next in line. A task that
	// misses it, or Deadline, takes the rest of its lane with it, or stops the
	// pool if all lanes are held back. A Request's own deadline ends only itself.
	MaxWait  *time.Duration
	Deadline time.Time
	// Waiting, if set, is called with each refusal that is waited out.
	Waiting func(throttle.Decision)
}

// DeadlineFrom returns the deadline of a task that is next in line at now, or zero.
func (s *Settings) DeadlineFrom(now time.Time) time.Time {
	if s.MaxWait == nil || !s.Deadline.IsZero() && s.Deadline.Before(now.Add(*s.MaxWait)) {
		return s.Deadline
	}
	return now.Add(*s.MaxWait)
}

// Config describes a pool. Limiter, Run and NotRun must be set.
type Config[T any] struct {
	Settings
	Start Start
	// Run does a task. To go again it may first change its Lane and Request.
	Run func(*Task[T]) Next
	// NotRun is told of every task that Run does not finish, with the refusal
	// behind it, if there was one. Calls may overlap.
	NotRun func(*Task[T], Fate, throttle.Decision)

	// Starting is how many tasks may be starting at once under InTurn. The default is 1.
	Starting int
	// Skip, if set, is asked about a task just before it would start.
	Skip func(*Task[T]) bool
	// Admit, if set, may hold back a task, and so all later ones, until one ends.
	Admit func(*Task[T]) bool
	// Gate, if set, may hold back a lane while so many tasks are running for
	// its Request.Scope.Host, for the time it returns or until one of them ends.
	Gate func(t *Task[T], running int) time.Duration
	// Idle, if set, is called whenever there is nothing to start.
	Idle func()
}

// A Task is one piece of work.
type Task[T any] struct {
	Value   T
	Request throttle.Request
	Lane    string
	Size    int
	// Grant is the task's latest slot, if its Request is Open and the pool took the slot.
	Grant *throttle.Grant

	pool      *Pool[T]
	lane      *lane[T]
	sequence  uint64
	links     [2]link[T] // in its lane, and among all that wait
	queued    bool
	unstarted bool
	// lent means that the pool, not the caller, set Request.Deadline.
	lent bool
}

// ErrStopped is returned by Submit once the pool starts nothing new.
var ErrStopped = errors.New("pool is stopped")

// A Pool is safe for concurrent use.
type Pool[T any] struct {
	config  Config[T]
	ctx     context.Context // ends on Stop
	stop    context.CancelFunc
	ticket  *throttle.Ticket
	kick    chan struct{}
	done    chan struct{}
	handoff chan *Task[T] // to an idle worker

	mu      sync.Mutex
	changed sync.Cond // there may be room in the queue, or the pool has settled
	asked   sync.Cond // the limiter has answered
	lanes   map[string]*lane[T]
	ready   laneHeap[T] // by their first task's sequence
	asleep  laneHeap[T] // by when they wake
	all     taskList[T]
	hosts   map[string]*host[T]      // those with running tasks, if there is a Gate
	resting map[*Task[T]]*time.Timer // waiting to go again
	asking  *Task[T]                 // with the limiter right now

	sequence           uint64
	waiting, bytes     int
	running, unstarted int
	reporting          int // calls of NotRun under way
	closed, settled    bool
	err                error

	hold      hold
	startedAt int64 // of the latest task
	revision  int64
	recheckAt int64
	hasTicket bool
}

// New starts a pool. When ctx ends, the pool stops.
func New[T any](ctx context.Context, config Config[T]) *Pool[T] {
	config.Jobs = min(max(config.Jobs, 1), MaxJobs)
	config.JobsPerLane = cmp.Or(config.JobsPerLane, config.Jobs)
	p := &Pool[T]{
		config: config, ticket: throttle.NewTicket(),
		kick: make(chan struct{}, 1), done: make(chan struct{}), handoff: make(chan *Task[T]),
		lanes: map[string]*lane[T]{}, hosts: map[string]*host[T]{}, resting: map[*Task[T]]*time.Timer{},
		all: taskList[T]{link: amongAll},
	}
	p.changed.L, p.asked.L = &p.mu, &p.mu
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
	p.sequence++
	t.pool, t.sequence = p, p.sequence
	p.enqueueLocked(t)

	// Reading far ahead helps only when the pool has nothing it can start.
	for p.config.Start == Inline && !p.settled && p.waiting > inlineBacklog && p.sequence%inlineBacklog == 0 {
		p.changed.Wait()
	}
	// A task counts against the queue only if it cannot start at once.
	for p.overfullLocked() && t.queued {
		switch overflow := p.config.Overflow; {
		case overflow == Run && t.lane.passes == 0:
			t.lane.passes++
			p.placeLocked(t.lane)
			p.wakeLocked()
		case !p.settled || overflow == Block || overflow == Run:
			p.changed.Wait()
		case overflow == Drop:
			p.discardLocked(t, Overflowed, throttle.Decision{})
		default:
			p.discardLocked(p.all.first, Overflowed, throttle.Decision{})
		}
	}
	return nil
}

func (p *Pool[T]) overfullLocked() bool {
	return p.waiting > p.config.Queue || p.config.QueueBytes > 0 && p.bytes > p.config.QueueBytes
}

// Withdraw takes back a task that is waiting, and reports whether it was.
func (p *Pool[T]) Withdraw(t *Task[T]) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.asking == t {
		p.asked.Wait()
	}
	if !t.queued {
		return false
	}
	p.dequeueLocked(t)
	p.placeLocked(t.lane)
	p.hold = hold{}
	p.wakeLocked()
	return true
}

// Started says that the task has begun, under InTurn, or has taken its slot,
// under Due. Returning from Run says the same.
func (t *Task[T]) Started() {
	p := t.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.startedLocked(t)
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

func (p *Pool[T]) wakeLocked() {
	if p.settled {
		p.settled = false
		select {
		case p.kick <- struct{}{}:
		default:
		}
	}
}
