package batch

import (
	"errors"
	"fmt"

	"github.com/thr/thr/cmd/internal/pipe"
	"github.com/thr/thr/cmd/internal/spool"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

func (r *run[W]) attempt(t *Task[W]) pool.Next {
	job := &t.Value
	if job.host != nil && !job.trial && job.host.failing() {
		return r.holdBack(job)
	}
	r.lead.attempts.Add(1)
	r.Progress.Running.Add(1)
	r.Progress.Spent(t.Request.Costs)
	outcome := r.action.Run(t)
	r.Progress.Running.Add(-1)
	if outcome.Failure != nil && pipe.Broken(r.Console.Out) {
		outcome.Fatal = pipe.ErrBroken // a job that wrote to it did not fail by its own fault
	}
	if outcome.Kind != "" && job.trial {
		job.host.failedAttempts.Add(1)
	}
	return r.conclude(job, &outcome)
}

// conclude enters the outcome of an attempt in the account.
func (r *run[W]) conclude(job *Job[W], o *Outcome) pool.Next {
	stops := o.Fatal != nil || o.Left
	if !stops && (o.NextPage != "" || o.Failure == nil && !o.Again) {
		return pool.Next{Again: r.pass(job, o)}
	}
	r.checkpoint(job, o.Checkpoint)
	switch {
	case stops:
		r.stop(o.Fatal)
		r.writeAside(o.Output)
		r.put(job.index, entry{})
	case o.Again:
		r.writeAside(o.Output)
		if o.Failure != nil {
			r.Console.Detail(r.describe(job, o.Failure) + "; trying again")
			r.Progress.Retrying(o.After)
		}
		return o.Next
	default:
		r.fail(job, o)
	}
	return pool.Next{}
}

// pass enters a result, which is a page or the item's end, and reports whether a page is to follow.
func (r *run[W]) pass(job *Job[W], o *Outcome) bool {
	if job.host != nil && !job.host.passed.Swap(true) {
		_ = r.journal.Passed(job.host.name) // keep reports a journal that cannot be written
	}
	r.unheld.Store(0)
	step := job.step(o.Output)
	step.Pages, step.Next = job.Pages+1, o.NextPage
	r.keep(step)
	if step.Unkept {
		r.checkpoint(job, o.Checkpoint)
	}
	job.Pages, job.NextPage = step.Pages, step.Next
	r.put(job.index, entry{step: step, count: &r.Progress.Done, more: o.NextPage != ""})
	if o.Failure != nil && !step.Unkept {
		r.reject(job, o.Failure)
		return false
	}
	return o.NextPage != ""
}

func (r *run[W]) checkpoint(job *Job[W], checkpoint string) {
	if checkpoint != "" {
		job.NextPage = checkpoint
		r.keep(job.step(Output{}))
	}
}

// reject fails an item without an attempt.
func (r *run[W]) reject(job *Job[W], err error) {
	if errors.Is(err, throttle.ErrNoCost) {
		r.conclude(job, &Outcome{Fatal: err}) // no item could pay
		return
	}
	r.fail(job, &Outcome{Failure: err, Output: r.action.Rejected(job, err)})
}

func (r *run[W]) fail(job *Job[W], o *Outcome) {
	if r.FailFast {
		r.pool.Stop()
	}
	if errors.Is(o.Failure, spool.ErrNotHeld) && r.unheld.Add(1) >= trialItems {
		r.stop(o.Failure) // the fault is the disk's, and each further item would be spent for nothing
	}
	if job.trial {
		job.host.end(o.Kind)
	}
	step := job.step(o.Output)
	step.Failed = true
	r.keep(step)
	r.put(job.index, entry{step: step, failure: r.describe(job, o.Failure)})
}

func (r *run[W]) notRun(t *Task[W], reason pool.Reason, d throttle.Decision) {
	job := &t.Value
	if reason == pool.Failed {
		r.reject(job, t.Err)
		return
	}
	if job.trial {
		job.host.end("")
	}
	if job.NextPage != "" && reason != pool.Late {
		reason = pool.Stopped // an item that has begun is left for a rerun, never dropped
	}
	if left := r.Progress.NotRun(t.Request.Key, reason, d); !left {
		if err := r.journal.Dropped(job.key); err != nil {
			r.stop(err)
		}
	}
	r.put(job.index, entry{})
}

// describe words an item's failure for standard error.
func (r *run[W]) describe(job *Job[W], err error) string {
	if r.Noun != "" {
		return fmt.Sprintf("%s %d: %v", r.Noun, job.Line, err)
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
