package batch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/journal"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

// maxFailedSize bounds the memory of the failed items that a rerun tries last. Any more keep their places.
const maxFailedSize = 64 << 20

// errEndless stops a run that has been cut short from counting repeats that have no end.
var errEndless = errors.New("endless")

// A resumed item is one with what earlier runs did for it.
type resumed[W any] struct {
	journal.History
	task *Task[W]
}

// readInput gives the output's header to start, if there is one, and then each item to take.
func (r *run[W]) readInput(start func(header []byte) error, take func(resumed[W]) error) error {
	byValues, byText := journal.Counter{}, journal.Counter{}
	return r.Source(func(it item.Item) error {
		if r.read.Add(1) == 1 && r.Header != nil {
			header, err := r.Header(&it)
			if err == nil {
				err = start(header)
			}
			if err != nil {
				return err
			}
		}
		t := &Task[W]{Value: Job[W]{Item: it, spool: &r.journal.Spool}, Size: len(it.Text)}
		job, mayBeOld := &t.Value, r.journal.HasOldItems && it.Err == nil
		var oldKey journal.Key
		if r.Numbered || mayBeOld {
			first := journal.KeyOf(it.ReleasedText())
			oldKey = byText.Next(first)
			job.Occurrence = byText[first]
		}
		if r.Resume == "" {
			return take(resumed[W]{task: t})
		}
		job.key = byValues.Next(journal.KeyOf(r.identity(&job.Item)))
		history, known := r.journal.Take(job.key)
		if mayBeOld && !known {
			history, known = r.journal.Take(oldKey)
			if known {
				job.key = oldKey
			}
		}
		job.Pages, job.NextPage, t.Begun = history.Pages, history.Next, history.Next != ""
		return take(resumed[W]{history, t})
	})
}

// identity starts with a NUL, which keeps it apart from the text of old entries.
func (s *Settings) identity(it *item.Item) string {
	switch {
	case it.Err != nil:
		return "\x00unreadable " + it.Text
	case s.Identity != nil:
		return "\x00values " + s.Identity(it)
	}
	return "\x00values " + it.Canonical()
}

// feed queues what earlier runs have left to do.
func (r *run[W]) feed() error {
	var failedBefore []resumed[W]
	var failedSize int
	err := r.readInput(r.writeHeader, func(next resumed[W]) error {
		// Under Latest, an item that went last would replace newer ones.
		if next.Failures == 0 || len(next.Waiting) > 0 || r.Pool.Latest || failedSize >= maxFailedSize {
			return r.queue(next)
		}
		failedBefore = append(failedBefore, next)
		failedSize += next.task.Size + 512 // about the size of a task
		return nil
	})
	slices.SortStableFunc(failedBefore, func(a, b resumed[W]) int { return cmp.Compare(a.Failures, b.Failures) })
	for _, next := range failedBefore {
		err = cmp.Or(err, r.queue(next))
	}
	r.Progress.Total.Store(r.submitted.Load())
	return err
}

// writeHeader writes the header once for a journal, and at the start of each new file.
func (r *run[W]) writeHeader(header []byte) error {
	earlier, _ := r.journal.Take(journal.Key{})
	for _, step := range earlier.Waiting {
		r.put(noTurn, entry{step: step})
	}
	digest := fmt.Sprintf("%x", journal.KeyOf(string(header)))
	switch sink := r.journal.Sink; {
	case sink.File != nil && sink.End() == 0, earlier.Next == "":
	case earlier.Next == digest:
		return nil
	case !r.ResumeAnyway:
		return text.WithHint(errors.New("the output's columns are not those of earlier runs"), "write to a new file, or add --resume-anyway")
	}
	step := &journal.Step{Position: journal.Position{Next: digest}, Output: Output{Stdout: r.journal.Spool.NewBuffer()}}
	_, err := step.Stdout.Write(header)
	if err == nil {
		r.keep(step)
		r.put(noTurn, entry{step: step})
	}
	return err
}

func (r *run[W]) queue(next resumed[W]) error {
	index := r.queued
	next.task.Value.index = index
	r.queued++
	if r.Ordered {
		r.ahead <- struct{}{}
	}
	for _, step := range next.Waiting {
		r.put(index, entry{step: step, more: true})
	}
	switch {
	case next.Finished():
		r.put(index, entry{count: &r.Progress.Resumed})
	case next.Dropped:
		r.put(index, entry{count: &r.Progress.Dropped})
	case !r.stopping():
		r.submit(next.task)
	case r.Noun != "" && r.Count == 0:
		return errEndless
	default:
		r.put(index, entry{})
	}
	return nil
}

func (r *run[W]) submit(t *Task[W]) {
	submitted := r.submitted.Add(1)
	// Reading is never held back from a progress line's total, from other keys, or from overflowing.
	if !r.ShowProgress && r.Pricer.By == nil && r.Pool.JobsPerLane == 0 && r.Pool.Overflow == pool.Block {
		r.lead.await(submitted)
	}
	err := r.prepare(t)
	if err == nil {
		r.assignHost(&t.Value, t.Request.Scope.Host)
		err = r.pool.Submit(t)
	}
	if errors.Is(err, pool.ErrStopped) {
		r.notRun(t, pool.Stopped, throttle.Decision{})
	} else if err != nil {
		r.reject(&t.Value, err)
	}
}

// prepare checks an item, and gives it its key, its costs and its lane.
func (r *run[W]) prepare(t *Task[W]) (err error) {
	t.Request, err = r.Pricer.Price(&t.Value.Item)
	if err := cmp.Or(t.Value.Err, err); err != nil {
		return err
	}
	t.Lane = t.Request.Key
	return r.action.Prepare(t)
}

func (r *run[W]) stopping() bool {
	select {
	case <-r.pool.Stopping():
		return true
	default:
		return false
	}
}
