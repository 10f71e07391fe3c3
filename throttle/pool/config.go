package pool

import (
	"time"

	"github.com/thr/thr/throttle"
)

// MaxJobs is the most tasks that ever run at once.
const MaxJobs = 4096

// An Overflow is what a full queue does with one task more.
type Overflow uint8

// The ways to overflow.
const (
	Block      Overflow = iota // Submit waits for room
	Drop                       // the new task is dropped
	DropOldest                 // the task that has waited longest is dropped
	Run                        // tasks start past the job caps, but never past the rate
)

func (o Overflow) String() string { return [...]string{"block", "drop", "drop-oldest", "run"}[o] }

// A Start says how a task gets its slot.
type Start uint8

// The ways to start a task.
const (
	// Granted takes the slot, then calls Run in a worker.
	Granted Start = iota
	// Inline takes the slot, then calls Run in the pool's own goroutine. It
	// suits work that takes less time than starting a goroutine.
	Inline
	// InTurn is Granted, but asks for no further slot until Run calls Started,
	// so that slow starts cannot bunch up behind their grants.
	InTurn
	// Due calls Run when a slot is due. Run takes it, and then calls Started.
	Due
)

// A Reason is why a task was not run, or not run again.
type Reason uint8

// The reasons.
const (
	Refused    Reason = iota // by the rate, under DropRefused
	Overflowed               // the queue was full
	Late                     // no slot would come in time, or ever
	Stopped                  // the pool was stopped
	Replaced                 // by a newer task of its lane, under Latest
	Failed                   // the limiter could not decide; see Task.Err
)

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
	// Latest keeps only the newest waiting task of each lane.
	Latest bool
	// MaxWait, if set, runs from when a task is next in line. A task that
	// misses it or Deadline, or whose refusal is Final, takes the rest of its
	// lane with it, or stops the pool if all lanes are held back. A task with a
	// deadline of its own in its Request ends only itself.
	MaxWait  *time.Duration
	Deadline time.Time
	// Waiting, if set, is called with each refusal that is waited out, and again while one lasts.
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
	// The task's Grant is ended when Run returns.
	Run func(*Task[T]) Next
	// NotRun is told of every task that Run does not finish, with the refusal
	// behind it, if there was one. Calls may overlap.
	NotRun func(*Task[T], Reason, throttle.Decision)

	// Starting is how many tasks may be starting at once under InTurn. The default is 1.
	Starting int
	// Independent suits a server: a late task or a store that fails ends only
	// the task at hand, never its lane or the pool.
	Independent bool
	// CountDropped fills in Task.Dropped, except under Due.
	CountDropped bool
	// Before, if set, may change the Request of a task that is about to be asked
	// about. It must not call the pool.
	Before func(*Task[T])
	// Idle, if set, is called whenever there is nothing to start.
	Idle func()
}
