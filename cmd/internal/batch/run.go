package batch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/thr/thr/cmd/internal/pipe"
	"github.com/thr/thr/cmd/internal/spool"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

// quietInput is how long a run that has stopped goes on counting its input.
const quietInput = 300 * time.Millisecond

type run[W any] struct {
	Settings
	action Action[W]
	pool   *pool.Pool[Job[W]]
	out    *emitter
	lead   *lead
	spool  spool.Spool
	fed    atomic.Int64

	mu    sync.Mutex
	fatal error
}

// Run does the items. When ctx ends, running ones finish and the rest are left.
// unread means that the input was not read to its end. The counts are in the Progress.
func Run[W any](ctx context.Context, s Settings, action Action[W]) (unread bool, err error) {
	r := &run[W]{Settings: s, action: action, lead: newLead()}
	config := pool.Config[Job[W]]{Settings: s.Pool, Run: r.attempt, NotRun: r.notRun}
	action.Configure(&config)
	if r.out, err = newEmitter(&r.Settings, r.abort); err != nil {
		return true, err
	}
	r.pool = pool.New(ctx, config)
	defer s.Progress.Report(s.Console, s.ShowProgress, s.Progress.Line(r.forecast))()

	s.Progress.Total.Store(s.Count)
	fed := make(chan error, 1)
	go func() { fed <- newFeeder(r).feed() }()
	var readErr error
	select {
	case readErr = <-fed:
	case <-r.pool.Stopping():
		// A file is counted to its end. A stream that has gone quiet is not waited for.
		select {
		case readErr = <-fed:
		case <-time.After(quietInput):
			unread = true
		}
	}
	if errors.Is(readErr, errEndless) {
		unread, readErr = true, nil
	}
	poolErr := r.pool.Wait()
	if r.Journal != nil && !unread && readErr == nil {
		for _, kept := range r.Journal.Untaken() {
			r.out.now(entry{kept: kept})
		}
	}
	r.out.close()
	r.mu.Lock()
	defer r.mu.Unlock()
	return unread, errors.Join(r.fatal, poolErr, readErr)
}

// prepare checks an item, and gives it its key, its costs and its lane.
func prepare[W any](s *Settings, action Action[W], t *pool.Task[Job[W]]) (err error) {
	if t.Value.Err != nil {
		return t.Value.Err
	}
	if t.Request, err = s.Pricer.Price(&t.Value.Item); err != nil {
		return err
	}
	t.Lane = t.Request.Key
	return action.Prepare(t)
}

func (r *run[W]) attempt(t *pool.Task[Job[W]]) pool.Next {
	job, progress := &t.Value, r.Progress
	r.lead.attempt()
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
	case outcome.NextPage != "":
		r.out.putStep(job.index, job.step(outcome.NextPage), entry{output: outcome.Output, more: true, size: len(job.Text)})
		if job.Pages, job.NextPage = job.Pages+1, outcome.NextPage; outcome.Failure == nil {
			return pool.Next{Again: true}
		}
		r.reject(job, outcome.Failure)
	case outcome.Again:
		r.out.now(entry{output: outcome.Output})
		if outcome.Failure != nil && r.Console.Verbose {
			r.Console.Say(describe(&r.Settings, job, outcome.Failure) + "; trying again")
		}
		return outcome.Next
	case outcome.Failure != nil:
		if outcome.Denied && r.Journal != nil {
			if err := r.Journal.RecordDenial(job.digest); err != nil {
				r.abort(err)
			}
		}
		r.fail(job, outcome.Failure, outcome.Output)
	default:
		r.out.putStep(job.index, job.step(""), entry{output: outcome.Output, count: done, size: len(job.Text)})
	}
	return pool.Next{}
}

func (r *run[W]) reject(job *Job[W], err error) { r.fail(job, err, r.action.Rejected(job, err)) }

func (r *run[W]) fail(job *Job[W], err error, output Output) {
	if r.FailFast {
		r.pool.Stop()
	}
	r.out.putStep(job.index, job.step(""), entry{output: output, failure: describe(&r.Settings, job, err), size: len(job.Text)})
}

func describe[W any](s *Settings, job *Job[W], err error) string {
	if s.Noun != "" {
		return fmt.Sprintf("%s %d: %v", s.Noun, job.Line, err)
	}
	where := job.Where()
	if subject := job.Subject(); subject != "" {
		where += ": " + text.Brief(subject)
	}
	if job.Pages > 0 {
		where += fmt.Sprint(": page ", job.Pages+1)
	}
	return fmt.Sprintf("%s: %v", where, err)
}

func (r *run[W]) notRun(t *pool.Task[Job[W]], reason pool.Reason, d throttle.Decision) {
	r.lead.attempt()
	if reason == pool.Failed {
		r.reject(&t.Value, t.Err)
		return
	}
	r.Progress.NotRun(t.Request.Key, reason, d)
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
