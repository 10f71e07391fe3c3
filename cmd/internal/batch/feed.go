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

// A matcher finds what earlier runs did for each item.
type matcher[W any] struct {
	*Settings
	journal          *journal.Journal // nil without one
	byValues, byText journal.Counter
}

type resumedJob[W any] struct {
	job     Job[W]
	history journal.History
}

func newMatcher[W any](s *Settings, j *journal.Journal) matcher[W] {
	return matcher[W]{s, j, journal.Counter{}, journal.Counter{}}
}

// resume returns the job for an item, as far as earlier runs have taken it.
func (m *matcher[W]) resume(it item.Item) (r resumedJob[W]) {
	r.job.Item = it
	hasOld := m.journal != nil && m.journal.HasOldItems() && it.Err == nil
	var oldKey journal.Key
	if m.Numbered || hasOld {
		oldKey, r.job.Occurrence = m.byText.Next(journal.KeyOf(it.ReleasedText()))
	}
	if m.journal == nil {
		return r
	}
	var known bool
	r.job.key, _ = m.byValues.Next(journal.KeyOf(m.identity(it)))
	r.history, known = m.journal.Take(r.job.key)
	if hasOld && !known {
		r.history, known = m.journal.Take(oldKey)
		if known {
			r.job.key = oldKey
		}
	}
	r.job.Pages, r.job.NextPage = r.history.Pages, r.history.Next
	return r
}

// identity starts with a NUL, which keeps it apart from the text of old entries.
func (m *matcher[W]) identity(it item.Item) string {
	switch {
	case it.Err != nil:
		return "\x00unreadable " + it.Text
	case m.Identity != nil:
		return "\x00values " + m.Identity(&it)
	}
	return "\x00values " + it.Canonical()
}

// A feeder reads the input, and queues what earlier runs have left to do.
type feeder[W any] struct {
	*run[W]
	matcher matcher[W]
	hosts   map[string]*host
	index   int64
}

func (r *run[W]) feed() error {
	f := feeder[W]{run: r, matcher: newMatcher[W](&r.Settings, r.journal), hosts: map[string]*host{}}
	var failedBefore []resumedJob[W]
	var failedSize int
	err := f.Source(func(it item.Item) error {
		if f.read.Add(1) == 1 && f.Header != nil {
			err := f.writeHeader(it)
			if err != nil {
				return err
			}
		}
		next := f.matcher.resume(it)
		// Under Latest, an item that went last would replace newer ones.
		if next.history.Failures > 0 && len(next.history.Waiting) == 0 && !f.Pool.Latest && failedSize < maxFailedSize {
			failedBefore = append(failedBefore, next)
			failedSize += len(it.Text) + 256 // about the size of a job
			return nil
		}
		return f.queue(next)
	})
	slices.SortStableFunc(failedBefore, func(a, b resumedJob[W]) int { return cmp.Compare(a.history.Failures, b.history.Failures) })
	for _, next := range failedBefore {
		err = cmp.Or(err, f.queue(next))
	}
	f.Progress.Total.Store(f.fed.Load())
	return err
}

// writeHeader writes the header once for a journal, and at the start of each new file.
func (f *feeder[W]) writeHeader(first item.Item) error {
	header, err := f.Header(&first)
	if err != nil {
		return err
	}
	var earlier journal.History
	if f.journal != nil {
		earlier, _ = f.journal.Take(journal.Key{})
	}
	for _, step := range earlier.Waiting {
		f.writeNow(entry{step: step})
	}
	digest := fmt.Sprintf("%x", journal.KeyOf(string(header)))
	switch isEmpty := f.sink.File != nil && f.sink.End() == 0; {
	case isEmpty || earlier.Next == "":
	case earlier.Next == digest:
		return nil
	case !f.ResumeAnyway:
		return text.WithHint(errors.New("the output's columns are not those of earlier runs"), "write to a new file, or add --resume-anyway")
	}
	step := &journal.Step{Position: journal.Position{Next: digest}, Output: Output{Stdout: f.spool.NewBuffer()}}
	_, err = step.Output.Stdout.Write(header)
	if err == nil {
		f.keep(step)
		f.writeNow(entry{step: step})
	}
	return err
}

func (f *feeder[W]) queue(r resumedJob[W]) error {
	job := &r.job
	job.index, job.spool = f.index, f.spool
	f.index++
	f.awaitRoom(job.index)
	for _, step := range r.history.Waiting {
		f.put(job.index, entry{step: step, more: true})
	}
	switch {
	case r.history.Finished():
		f.put(job.index, entry{count: &f.Progress.Resumed})
	case r.history.Dropped:
		f.put(job.index, entry{count: &f.Progress.Dropped})
	case !f.stopping():
		f.submit(&pool.Task[Job[W]]{Value: *job, Size: len(job.Text), Begun: job.NextPage != ""})
	case f.Noun != "" && f.Count == 0:
		return errEndless
	default:
		f.put(job.index, entry{})
	}
	return nil
}

func (f *feeder[W]) submit(t *pool.Task[Job[W]]) {
	f.fed.Add(1)
	err := prepare(&f.Settings, f.action, t)
	if err == nil {
		f.assignHost(&t.Value, t.Request.Scope.Host)
		err = f.pool.Submit(t)
	}
	if errors.Is(err, pool.ErrStopped) {
		f.notRun(t, pool.Stopped, throttle.Decision{})
	} else if err != nil {
		f.reject(&t.Value, err)
	}
}

func (f *feeder[W]) assignHost(job *Job[W], name string) {
	if name == "" {
		return
	}
	if f.hosts[name] == nil {
		f.hosts[name] = &host{name: name}
		f.hosts[name].passed.Store(f.journal != nil && f.journal.HasPassed(name))
	}
	job.host = f.hosts[name]
	job.host.items++
	job.trial = job.host.items <= trialItems
}

func (f *feeder[W]) stopping() bool {
	select {
	case <-f.pool.Stopping():
		return true
	default:
		return false
	}
}
