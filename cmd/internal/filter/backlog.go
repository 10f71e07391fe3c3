package filter

import (
	"context"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/thr/thr/cmd/internal/pipe"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// promptRead is how soon a line must be read to count from when it was written.
// Within it, the delay is mostly that of looking.
const promptRead = 5 * time.Millisecond

// A backlog bounds what lies unread in the output pipe. Without it, a reader
// that stalled would find a buffer's worth of lines waiting, all at once. A nil
// backlog bounds nothing.
type backlog struct {
	pipe *pipe.Pipe
	// allowance is the most that may be unread, in the unit of the writes' weights.
	allowance int64
	writes    []write // not known to be read, oldest first
	bytes     int
	weight    int64
	// unreadAt is when the pipe was last seen to be as full as it may be.
	unreadAt time.Time
}

type write struct {
	bytes  int
	weight int64
}

func (b *backlog) wrote(w write) {
	b.writes = append(b.writes, w)
	b.bytes += w.bytes
	b.weight += w.weight
}

// await returns how much more may be written, once that is anything. The
// system gives no signal when a pipe drains, so it looks at growing intervals.
func (b *backlog) await(ctx context.Context) (int64, error) {
	if b == nil {
		return math.MaxInt64, nil
	}
	for pause := 10 * time.Microsecond; b.weight > b.allowance/2; pause = min(pause+pause/2, 20*time.Millisecond) {
		unread := b.pipe.Unread()
		for len(b.writes) > 0 && b.bytes-b.writes[0].bytes >= unread {
			b.bytes -= b.writes[0].bytes
			b.weight -= b.writes[0].weight
			b.writes = b.writes[1:]
		}
		if b.weight < b.allowance {
			break
		}
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		b.unreadAt = time.Now()
		if b.pipe.AwaitBreak(pause) {
			return 0, pipe.ErrBroken
		}
	}
	// Half at a time, so that the reader has one write while the next is made.
	return min(b.allowance-b.weight, b.allowance/2+1), nil
}

// A lockstep makes each line count from when it is read, where only one is ever
// unread. The budget counts it from its slot, which is too early after a slow
// turn of the reader: the next line would follow at once. So the reads are also
// put to a private limiter with the same windows.
type lockstep struct {
	reads *throttle.Limiter
	// Until lateUntil, a window holds a line that was read late.
	lateUntil time.Time
	// counting waits for the last line to be read, since the filter may be blocked on its input by then.
	counting errgroup.Group
}

// send writes a piece of so many lines that have their slots, and adds it to the backlog.
func (f *filter) send(piece []byte, lines, weight int64) error {
	f.out.write(piece, lines)
	err := f.out.flush()
	if f.backlog != nil {
		f.backlog.wrote(write{len(piece), weight})
	}
	if f.lockstep != nil {
		p, written := f.plan, time.Now()
		f.lockstep.counting.Go(func() error { return f.countRead(&p, written) })
	}
	return err
}

// countRead has its own copy of the plan, which a new limit may replace meanwhile.
func (f *filter) countRead(p *plan, at time.Time) error {
	l := p.lockstep
	if _, err := p.backlog.await(f.ctx); err != nil {
		return err
	}
	now := time.Now()
	if p.backlog.unreadAt.Sub(at) > promptRead {
		at, l.lateUntil = now, now.Add(p.longest)
	}
	if l.reads == nil {
		// A budget knows its mode only once it has been spent from.
		policy, err := f.limiter.Budget().Policy(f.ctx)
		if err != nil {
			return nil //nolint:nilerr // the next decision reports a store's error
		}
		windows := slices.DeleteFunc(slices.Clone(p.windows), func(w spec.Window) bool { return !w.Timed() })
		if l.reads, err = throttle.New(spec.Of(windows...), throttle.Options{Mode: policy.Mode, Burst: policy.Burst}); err != nil {
			return nil //nolint:nilerr // the burst belongs to a window that does not bind this caller
		}
	}
	d, err := l.reads.TakeAt(f.ctx, at, p.each)
	if err == nil && !d.Allowed {
		// Lines are written a varying few microseconds after their slots, so at may be just too early.
		_, err = l.reads.TakeAt(f.ctx, now, p.each)
	}
	return err
}

// holdForLateRead waits a while, and reports true, if a line that was read late keeps
// the next from going. d is the budget's own answer about that line.
func (f *filter) holdForLateRead(d *throttle.Decision) bool {
	l := f.lockstep
	if l == nil || time.Now().After(l.lateUntil) || d.Misses(f.Pool.DeadlineFrom(time.Now())) {
		return false
	}
	if l.reads == nil || d.Revision != f.revision {
		f.lockstep = &lockstep{} // a reset or a new limit holds for the reads too
		return false
	}
	own, err := l.reads.Peek(f.ctx, f.each)
	if err != nil || own.Allowed {
		return false
	}
	f.Progress.Waiting(own)
	time.Sleep(min(own.Wait, throttle.Recheck))
	return true
}

// awaitReader waits for the reader to catch up, and returns how much the pipe may take.
func (f *filter) awaitReader() (allowed int64, err error) {
	if f.lockstep != nil {
		if err := f.lockstep.counting.Wait(); err != nil {
			return 0, err
		}
	}
	return f.backlog.await(f.ctx)
}
