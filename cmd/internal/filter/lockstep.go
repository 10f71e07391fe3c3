package filter

import (
	"context"
	"slices"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// promptRead is how soon a line must be read to count from when it was written.
// Within it, the delay is mostly that of looking.
const promptRead = 5 * time.Millisecond

// A lockstep makes each line count from when it is read, where only one is ever
// unread. The budget counts it from its slot, which is too early after a slow
// turn of the reader: the next line would follow at once. So the reads are also
// put to a private limiter with the same windows. A nil lockstep does nothing.
type lockstep struct {
	backlog *backlog
	reads   *throttle.Limiter
	line    throttle.Request
	longest time.Duration
	// Until lateUntil, a window holds a line that was read late.
	lateUntil time.Time
	// awaitRead, if set, returns once the last line has been read and counted.
	awaitRead func() error
}

// newLockstep returns nil if there is no window to keep.
func (f *filter) newLockstep() *lockstep {
	windows := slices.DeleteFunc(slices.Clone(f.windows), func(w spec.Window) bool { return !w.Timed() })
	policy, err := f.Pool.Limiter.Budget().Policy(f.ctx)
	if err != nil || len(windows) == 0 {
		return nil // the next decision reports a store's error
	}
	reads, err := throttle.New(spec.Of(windows...), throttle.Options{Mode: policy.Mode, Burst: policy.Burst})
	if err != nil {
		return nil // the burst belongs to a window that does not bind this caller
	}
	l := &lockstep{backlog: f.backlog, reads: reads, line: throttle.Request{Costs: f.each}}
	for _, w := range windows {
		l.longest = max(l.longest, w.Period)
	}
	return l
}

// wrote notes a line. If the input has run dry, the filter is about to block on
// it, so a goroutine watches for the read.
func (l *lockstep) wrote(ctx context.Context, inputIsDry bool) {
	if l == nil {
		return
	}
	written := time.Now()
	if l.awaitRead = func() error { return l.count(ctx, written) }; inputIsDry {
		counted := make(chan error, 1)
		go func() { counted <- l.count(ctx, written) }()
		l.awaitRead = func() error { return <-counted }
	}
}

func (l *lockstep) count(ctx context.Context, at time.Time) error {
	if _, err := l.backlog.await(ctx); err != nil {
		return err
	}
	now := time.Now()
	if l.backlog.unreadAt.Sub(at) > promptRead {
		at, l.lateUntil = now, now.Add(l.longest)
	}
	d, err := l.reads.TakeAt(ctx, at, l.line)
	if err == nil && !d.Allowed {
		// The line a period before was noted a few microseconds later after its slot than this one.
		_, err = l.reads.TakeAt(ctx, now, l.line)
	}
	return err
}

// await returns when the reader may have another line.
func (l *lockstep) await(ctx context.Context) error {
	if l == nil || l.awaitRead == nil {
		return nil
	}
	err := l.awaitRead()
	if l.awaitRead = nil; err == nil && time.Now().Before(l.lateUntil) {
		_, err = l.reads.WaitDue(ctx, l.line)
	}
	return err
}
