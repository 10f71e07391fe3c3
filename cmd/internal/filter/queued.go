package filter

import (
	"bufio"
	"io"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/throttle/pool"
)

// A Queued is the action for lines that wait in a pool, as keyed ones must.
// Only the pool's own goroutine uses it.
type Queued struct {
	out        *bufio.Writer
	terminator byte
	unfinished bool
}

type queuedTask = pool.Task[batch.Job[struct{}]]

// NewQueued returns the action that writes to out. Flush it after the run.
func NewQueued(out io.Writer, terminator byte) *Queued {
	return &Queued{out: bufio.NewWriterSize(out, 16<<10), terminator: terminator}
}

// Configure implements batch.Action.
func (q *Queued) Configure(c *pool.Config[batch.Job[struct{}]]) {
	c.Start = pool.Inline
	// An error sticks, and comes out of the next write or the last Flush.
	c.Idle = func() { _ = q.out.Flush() }
}

// Prepare implements batch.Action.
func (q *Queued) Prepare(*queuedTask) error { return nil }

// Run implements batch.Action.
func (q *Queued) Run(t *queuedTask) batch.Outcome {
	// A last line without a terminator may be overtaken, and must not join the next.
	if q.unfinished {
		_ = q.out.WriteByte(q.terminator)
	}
	line := t.Value.Text
	q.unfinished = line[len(line)-1] != q.terminator
	_, err := q.out.WriteString(line)
	return batch.Outcome{Fatal: err}
}

// Rejected implements batch.Action.
func (q *Queued) Rejected(*batch.Job[struct{}], error) batch.Output { return nil }

// Flush writes what is still buffered.
func (q *Queued) Flush() error { return q.out.Flush() }
