// Package batch takes items through a pool to an action, and reports what
// became of them. lines, exec and urls differ only in the action.
package batch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/journal"
	"github.com/thr/thr/cmd/internal/pipe"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

// A Job is an item with the action's own state for it.
type Job[W any] struct {
	item.Item
	Work W
	// Occurrence counts from 1 among equal items, if Settings.Numbered is set.
	Occurrence int32

	index  int64
	digest journal.Digest
}

// An Action is what is done with each item.
type Action[W any] interface {
	// Configure sets the parts of the pool that are the action's to choose.
	Configure(*pool.Config[Job[W]])
	// Prepare checks an item before it may spend anything, and may set its
	// Work, Lane and host. Calls do not overlap.
	Prepare(*pool.Task[Job[W]]) error
	// Run makes one attempt.
	Run(*pool.Task[Job[W]]) Outcome
	// Rejected returns the output, if any, for an item that is not run.
	Rejected(*Job[W], error) Output
}

// An Outcome is the end of an attempt. The zero value is a success without output.
type Outcome struct {
	pool.Next
	Output Output
	// Failure is why the item failed, or why it goes again.
	Failure error
	// Fatal ends the run, and leaves the item undone.
	Fatal error
	// Left means that the attempt was cut short, and the item is neither done nor failed.
	Left bool
}

// An Output is written whole, in its turn, and then closed.
type Output interface {
	WriteOut(stdout, stderr io.Writer) error
	Close()
}

// A Source calls yield with each item, until that returns an error.
type Source = func(yield func(item.Item) error) error

// Settings are the parts of a run that all actions have.
type Settings struct {
	Console  *console.Console
	Progress *console.Progress
	Pool     pool.Settings
	Pricer   *item.Pricer
	Source   Source
	Journal  *journal.Journal // nil without --resume
	// Noun, if set, replaces "line" for items that were not read from input.
	Noun string
	// Count is the number of items, if that is known beforehand.
	Count int64
	// Aborted, if set, is told of an error that ends the run.
	Aborted func(error)

	Ordered, Numbered, FailFast, ShowProgress, DryRun bool
}

// A Result says how a run ended. The counts are in the Progress.
type Result struct {
	// Unread means that the input was not read to its end.
	Unread bool
	// Refusal is the soonest-ending reason that items were left, if any. Its
	// Wait counts from the end of the run.
	Refusal *throttle.Decision
}

// errEndless ends the counting of repeats that have no end.
var errEndless = errors.New("endless")

type run[W any] struct {
	Settings
	action Action[W]
	pool   *pool.Pool[Job[W]]
	out    *emitter
	fed    atomic.Int64

	mu        sync.Mutex
	fatal     error
	refusal   *throttle.Decision
	refusedAt time.Time
}

// Run does the items. When ctx ends, running ones finish and the rest are left.
func Run[W any](ctx context.Context, s Settings, action Action[W]) (Result, error) {
	r := &run[W]{Settings: s, action: action}
	config := pool.Config[Job[W]]{Settings: s.Pool, Run: r.attempt, NotRun: r.notRun}
	action.Configure(&config)
	r.out = newEmitter(&r.Settings, r.abort)
	if s.Ordered && s.Journal != nil && s.Pricer.By == nil {
		// What finishes early cannot be journalled yet, and would repeat after a
		// crash. Keys are exempt, since one must not hold up another.
		config.Admit = func(t *pool.Task[Job[W]]) bool { return t.Value.index-r.out.next.Load() < int64(s.Pool.Jobs) }
	}
	r.pool = pool.New(ctx, config)
	defer s.Progress.Report(s.Console, s.ShowProgress, s.Progress.Line(r.forecast))()

	s.Progress.Total.Store(s.Count)
	fed := make(chan error, 1)
	go func() { fed <- r.feed() }()
	var result Result
	var readErr error
	select {
	case readErr = <-fed:
	case <-r.pool.Stopping():
		// A file is counted to its end. A stream that has gone quiet is not waited for.
		select {
		case readErr = <-fed:
		case <-time.After(300 * time.Millisecond):
			result.Unread = true
		}
	}
	if errors.Is(readErr, errEndless) {
		result.Unread, readErr = true, nil
	}
	poolErr := r.pool.Wait()
	r.out.close()
	r.mu.Lock()
	defer r.mu.Unlock()
	if result.Refusal = r.refusal; r.refusal != nil {
		r.refusal.Wait = max(r.refusal.Wait-time.Since(r.refusedAt), 0)
	}
	return result, errors.Join(r.fatal, poolErr, readErr)
}

func (r *run[W]) feed() error {
	progress, stopping := r.Progress, r.pool.Stopping()
	seen := map[journal.Digest]int32{}
	err := r.Source(func(it item.Item) error {
		job := Job[W]{Item: it}
		if r.Journal != nil || r.Numbered {
			job.digest = journal.DigestOf(it.Text)
		}
		if r.Numbered {
			seen[job.digest]++
			job.Occurrence = seen[job.digest]
		}
		if r.Journal != nil && it.Err == nil && r.Journal.Claim(job.digest) {
			progress.Resumed.Add(1)
			return nil
		}
		select {
		case <-stopping:
			if progress.Left.Add(1); r.Noun != "" && r.Count == 0 {
				return errEndless
			}
			return nil
		default:
		}
		job.index = r.fed.Add(1) - 1
		r.out.awaitRoom(job.index)
		t := &pool.Task[Job[W]]{Value: job, Size: len(it.Text)}
		switch err := r.submit(t); {
		case errors.Is(err, pool.ErrStopped):
			r.notRun(t, pool.Stopped, throttle.Decision{})
		case err != nil:
			r.reject(&t.Value, err)
		}
		return nil
	})
	progress.Total.Store(r.fed.Load())
	return err
}

func (r *run[W]) submit(t *pool.Task[Job[W]]) (err error) {
	if t.Value.Err != nil {
		return t.Value.Err
	}
	if t.Request, err = r.Pricer.Request(t.Value.Text); err != nil {
		return err
	}
	t.Lane = t.Request.Key
	if err := r.action.Prepare(t); err != nil {
		return err
	}
	return r.pool.Submit(t)
}

func (r *run[W]) attempt(t *pool.Task[Job[W]]) pool.Next {
	job, progress := &t.Value, r.Progress
	progress.Running.Add(1)
	progress.Spent(t.Request.Costs)
	outcome := r.action.Run(t)
	progress.Running.Add(-1)
	if outcome.Failure != nil && pipe.Broken(r.Console.Out) {
		outcome.Fatal = syscall.EPIPE // a job that wrote to it did not fail by its own fault
	}
	switch {
	case outcome.Fatal != nil || outcome.Left:
		r.abort(outcome.Fatal)
		progress.Left.Add(1)
		r.out.put(job.index, entry{output: outcome.Output})
	case outcome.Again:
		r.out.now(outcome.Output)
		if outcome.Failure != nil && r.Console.Verbose {
			r.Console.Say(r.describe(job, outcome.Failure) + "; trying again")
		}
		return outcome.Next
	case outcome.Failure != nil:
		r.fail(job, outcome.Failure, outcome.Output)
	default:
		r.out.put(job.index, entry{output: outcome.Output, done: true, digest: job.digest, size: len(job.Text)})
	}
	return pool.Next{}
}

func (r *run[W]) reject(job *Job[W], err error) { r.fail(job, err, r.action.Rejected(job, err)) }

func (r *run[W]) fail(job *Job[W], err error, output Output) {
	if r.FailFast {
		r.pool.Stop()
	}
	r.out.put(job.index, entry{output: output, failure: r.describe(job, err), size: len(job.Text)})
}

func (r *run[W]) describe(job *Job[W], err error) string {
	if r.Noun != "" {
		return fmt.Sprintf("%s %d: %v", r.Noun, job.Line, err)
	}
	return fmt.Sprintf("%s: %s: %v", job.Place(), text.Brief(job.Subject()), err)
}

func (r *run[W]) notRun(t *pool.Task[Job[W]], fate pool.Fate, d throttle.Decision) {
	switch fate {
	case pool.Skipped:
		r.reject(&t.Value, t.Value.Err)
		return
	case pool.Refused, pool.Overflowed:
		r.Progress.Dropped.Add(1)
	case pool.Late:
		r.mu.Lock()
		if r.refusal == nil || d.RetryAt().Before(r.refusal.RetryAt()) {
			r.refusal, r.refusedAt = &d, time.Now()
		}
		r.mu.Unlock()
		fallthrough
	case pool.Stopped:
		r.Progress.Left.Add(1)
	}
	r.out.put(t.Value.index, entry{})
}

// abort stops the run, and keeps the first reason.
func (r *run[W]) abort(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fatal == nil {
		r.fatal = err
	}
	if r.pool.Stop(); r.Aborted != nil {
		r.Aborted(err)
	}
}

func (r *run[W]) forecast() (time.Duration, bool) {
	left, err := r.pool.Forecast(max(r.Progress.Total.Load()-r.fed.Load(), 0))
	return left, err == nil
}
