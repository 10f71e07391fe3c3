package batch

import (
	"errors"
	"fmt"

	"github.com/thr/thr/cmd/internal/journal"
	"github.com/thr/thr/cmd/internal/pipe"
	"github.com/thr/thr/cmd/internal/spool"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

// prepare checks an item, and gives it its key, its costs and its lane.
func prepare[W any](s *Settings, action Action[W], t *pool.Task[Job[W]]) (err error) {
	if t.Value.Err != nil {
		return t.Value.Err
	}
	t.Request, err = s.Pricer.Price(&t.Value.Item)
	if err != nil {
		return err
	}
	t.Lane = t.Request.Key
	return action.Prepare(t)
}

func (r *run[W]) attempt(t *pool.Task[Job[W]]) pool.Next {
	job := &t.Value
	if job.host != nil && !job.trial {
		switch job.host.verdict() {
		case wait:
			return pool.Next{Again: true, After: verdictPoll}
		case leave:
			job.host.explain(r.Console.Say)
			r.put(job.index, entry{})
			return pool.Next{}
		}
	}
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
	switch {
	case o.Fatal != nil || o.Left:
		r.stop(o.Fatal)
		r.checkpoint(job, o.Checkpoint)
		r.writeAside(o.Output)
		r.put(job.index, entry{})
	case o.NextPage != "" || o.Failure == nil && !o.Again:
		kept := r.pass(job, o)
		if o.Failure != nil && kept {
			r.reject(job, o.Failure)
			break
		}
		return pool.Next{Again: o.NextPage != ""}
	case o.Again:
		r.checkpoint(job, o.Checkpoint)
		r.writeAside(o.Output)
		if o.Failure != nil && r.Console.Verbose {
			r.Console.Say(describe(&r.Settings, job, o.Failure) + "; trying again")
		}
		if o.Failure != nil {
			r.Progress.Retrying(o.After)
		}
		return o.Next
	default:
		r.checkpoint(job, o.Checkpoint)
		r.fail(job, o)
	}
	return pool.Next{}
}

// pass enters a result, which is a page or the item's end.
func (r *run[W]) pass(job *Job[W], o *Outcome) (kept bool) {
	if job.host != nil && !job.host.passed.Swap(true) && r.journal != nil {
		_ = r.journal.Passed(job.host.name) // keep reports a journal that cannot be written
	}
	r.unheld.Store(0)
	step := job.step(o.Output)
	step.Position = journal.Position{Pages: job.Pages + 1, Next: o.NextPage}
	kept = r.keep(step)
	if !kept {
		r.checkpoint(job, o.Checkpoint)
	}
	job.Pages, job.NextPage = step.Pages, step.Next
	r.put(job.index, entry{step: step, count: &r.Progress.Done, more: o.NextPage != ""})
	return kept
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
	if _, noRoom := errors.AsType[*spool.Error](o.Failure); noRoom && r.unheld.Add(1) >= trialItems {
		r.stop(o.Failure) // the fault is the disk's, and each further item would be spent for nothing
	}
	if job.trial {
		job.host.end(o.Kind)
	}
	step := job.step(o.Output)
	step.Failed = true
	r.keep(step)
	r.put(job.index, entry{step: step, failure: describe(&r.Settings, job, o.Failure)})
}

func (r *run[W]) notRun(t *pool.Task[Job[W]], reason pool.Reason, d throttle.Decision) {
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
	left := r.Progress.NotRun(t.Request.Key, reason, d)
	if !left && r.journal != nil {
		err := r.journal.Dropped(job.key)
		if err != nil {
			r.stop(err)
		}
	}
	r.put(job.index, entry{})
}

// describe words an item's failure for standard error.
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
