package filter

import (
	"sync/atomic"
	"time"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/throttle"
)

// An estimate is what has been read of an input whose size is known.
type estimate struct {
	lines, bytes int64
	typical      atomic.Pointer[typical]
}

// A typical is the request of a recent line, or of one byte.
type typical struct {
	throttle.Request
	isByte bool
}

// measure estimates the input's total from the lines so far, once data has been read.
func (f *filter) measure(data []byte) {
	if f.Size <= 0 || len(data) == 0 {
		return
	}
	t := &typical{f.each, f.method == byBytes}
	t.Ticket = &f.ticket
	if f.method == byLine {
		// A line that cannot be priced is reported when its turn comes.
		t.Costs, _ = f.prices.AddCosts(nil, new(item.View(data[:f.lineEnd(data)])))
	}
	e := &f.estimate
	e.typical.Store(t)
	e.lines += f.countLines(data)
	e.bytes += int64(len(data))
	f.Progress.Total.Store(e.lines + int64(float64(f.Size-e.bytes)*float64(e.lines)/float64(e.bytes)))
}

// forecast returns how long the limit will take over the rest of the input.
func (f *filter) forecast() (wait time.Duration, known bool) {
	p, t := f.Progress, f.estimate.typical.Load()
	left := p.Total.Load() - p.Done.Load() - p.Dropped.Load() - p.Failed.Load()
	if t.isByte {
		left = f.Size - p.Bytes.Load()
	}
	var err error
	if f.queue != nil {
		wait, err = f.queue.pool.Forecast(max(left-f.queue.held.Load(), 0))
	} else {
		wait, err = f.limiter.Forecast(f.ctx, t.Request, left, left)
	}
	return wait, err == nil && !f.Pool.DropRefused && !f.Pool.Latest
}
