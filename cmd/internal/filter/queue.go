package filter

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/thr/thr/cmd/internal/pipe"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

// readerPause is how long output may lie unread before its reader counts as busy.
const readerPause = 50 * time.Millisecond

// A queue holds the lines that must wait while later ones are read. While it is
// empty, lines that find a slot pass it by.
type queue struct {
	filter *filter
	pool   *pool.Pool[line]
	// reader is the output's pipe, under --latest.
	reader *pipe.Pipe
	// held counts the lines that wait, and those left for good, since no later
	// line of their keys may pass either.
	held atomic.Int64
}

func newQueue(f *filter) *queue {
	q := &queue{filter: f}
	f.out.reordered = true
	// An error in writing comes out of a later flush.
	c := pool.Config[line]{Settings: f.Pool, Start: pool.Inline, Run: q.run, NotRun: q.notRun, Idle: func() { _ = f.out.flush() }}
	if c.Overflow == pool.Run {
		c.Overflow = pool.Block // there are no jobs to run past
	}
	if f.Pool.Latest {
		q.reader, c.Start = pipe.Of(f.Console.Out), pool.InTurn
	}
	q.pool = pool.New(f.ctx, c)
	return q
}

// comesFirst reports whether a new line must go through the queue.
func (q *queue) comesFirst() bool {
	select {
	case <-q.pool.Stopping():
		return true
	default:
		return q.held.Load() > 0 || q.followsPause()
	}
}

// followsPause reports whether the next line should be watched until it is read.
// Within a burst lines are not, since that would take longer than writing them.
func (q *queue) followsPause() bool {
	return q.reader != nil && q.filter.out.quietFor() > readerPause
}

func (q *queue) submit(l line, req throttle.Request) error {
	l.text = slices.Clone(l.text)
	q.held.Add(1)
	err := q.pool.Submit(&pool.Task[line]{Value: l, Request: req, Lane: req.Key, Size: len(l.text)})
	if errors.Is(err, pool.ErrStopped) {
		q.filter.Progress.Left.Add(1)
		return nil
	}
	if err != nil {
		q.held.Add(-1)
	}
	return err
}

func (q *queue) run(t *pool.Task[line]) pool.Next {
	f, watched := q.filter, q.followsPause()
	defer q.held.Add(-1)
	f.Progress.Spent(t.Request.Costs)
	f.out.write(t.Value.text, 1)
	err := f.out.flushOld()
	if err == nil && watched {
		// Lines written behind this one would go stale where they can no longer be
		// replaced. Started lets the pool replace them.
		defer time.AfterFunc(readerPause, t.Started).Stop()
		unread := backlog{pipe: q.reader, allowance: 1}
		unread.wrote(write{t.Size, 1})
		_, err = unread.await(f.ctx)
	}
	if err != nil {
		q.pool.Stop()
	}
	return pool.Next{}
}

func (q *queue) notRun(t *pool.Task[line], why pool.Reason, d throttle.Decision) {
	if why == pool.Failed {
		q.filter.reject(t.Value, t.Err)
	} else if left := q.filter.Progress.NotRun(t.Lane, why, d); left {
		return
	}
	q.held.Add(-1)
}
