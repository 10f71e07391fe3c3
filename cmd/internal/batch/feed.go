package batch

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/journal"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

// errEndless ends the counting of repeats that have no end.
var errEndless = errors.New("endless")

// A feeder reads the input, and queues what earlier runs have left to do.
type feeder[W any] struct {
	*run[W]
	seen   map[journal.Digest]int32
	denied []resumed[W]
	// Ids count up from a random start, so that those of two runs never meet.
	firstID   uint64
	index     int64
	submitted int64
}

type resumed[W any] struct {
	job     Job[W]
	history journal.History
}

func newFeeder[W any](r *run[W]) *feeder[W] {
	return &feeder[W]{run: r, seen: map[journal.Digest]int32{}, firstID: rand.Uint64() >> 1}
}

// resume returns the job for an item, as far as earlier runs have taken it.
func resume[W any](s *Settings, it item.Item) (c resumed[W]) {
	if c.job.Item = it; s.Journal != nil || s.Numbered {
		c.job.digest = journal.DigestOf(it.Text)
	}
	if s.Journal != nil && it.Err == nil {
		c.history = s.Journal.Take(c.job.digest)
		c.job.id, c.job.Pages, c.job.NextPage = c.history.Last.ID, c.history.Last.Page, c.history.Last.Next
	}
	return c
}

func (f *feeder[W]) feed() error {
	err := f.Source(func(it item.Item) error {
		c := resume[W](&f.Settings, it)
		if f.Numbered {
			f.seen[c.job.digest]++
			c.job.Occurrence = f.seen[c.job.digest]
		}
		if c.history.Denials > 0 && len(c.history.Waiting) == 0 {
			f.denied = append(f.denied, c)
			return nil
		}
		return f.queue(&c)
	})
	slices.SortStableFunc(f.denied, func(a, b resumed[W]) int { return cmp.Compare(a.history.Denials, b.history.Denials) })
	for i := range f.denied {
		err = cmp.Or(err, f.queue(&f.denied[i]))
	}
	f.Progress.Total.Store(f.fed.Load())
	return err
}

func (f *feeder[W]) queue(c *resumed[W]) error {
	job, waiting, finished := &c.job, c.history.Waiting, c.history.Finished()
	if finished && len(waiting) == 0 {
		f.Progress.Resumed.Add(1)
		return nil
	}
	if len(waiting) == 0 && f.stopping() {
		if f.Progress.Left.Add(1); f.Noun != "" && f.Count == 0 {
			return errEndless
		}
		return nil
	}
	job.index, job.spool = f.index, &f.spool
	f.index++
	f.out.awaitRoom(job.index)
	for _, kept := range waiting {
		f.out.put(job.index, entry{kept: kept, more: true})
	}
	if finished {
		f.out.put(job.index, entry{count: doneEarlier})
		return nil
	}
	if f.fed.Add(1); job.Pages == 0 {
		job.id = f.firstID + uint64(job.index)
	}
	t := &pool.Task[Job[W]]{Value: *job, Size: len(job.Text)}
	err := prepare(&f.Settings, f.action, t)
	if err == nil {
		f.awaitLead()
		err = f.pool.Submit(t)
	}
	if errors.Is(err, pool.ErrStopped) {
		f.notRun(t, pool.Stopped, throttle.Decision{})
	} else if err != nil {
		f.reject(&t.Value, err)
	}
	return nil
}

// awaitLead holds back neither the count that a line of progress needs, nor the
// items of other keys, which could run beside these.
func (f *feeder[W]) awaitLead() {
	if f.submitted++; !f.ShowProgress && f.Pricer.By == nil && f.Pool.JobsPerLane == 0 {
		f.lead.await(f.submitted, f.pool.Stopping())
	}
}

func (f *feeder[W]) stopping() bool {
	select {
	case <-f.pool.Stopping():
		return true
	default:
		return false
	}
}
