package filter

import (
	"time"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// An extent is how much input has been read, and what it costs.
type extent struct {
	lines, bytes int64
	// each is the cost of one line. It is nil if the limit is on bytes alone.
	each []throttle.Cost
}

// measure notes, for the progress line, that data has been read.
func (f *filter) measure(data []byte) {
	e := &extent{lines: f.lines(data), bytes: int64(len(data))}
	if known := f.known.Load(); known != nil {
		e.lines, e.bytes = e.lines+known.lines, e.bytes+known.bytes
	}
	if f.method != byBytes {
		first := item.View(data[:f.lineEnd(data)])
		// A line that cannot be priced is reported when its turn comes.
		costs, _ := f.prices.AddCosts(nil, &first)
		e.each = append([]throttle.Cost{}, costs...)
	}
	f.known.Store(e)
}

// progressLine estimates the total from the lines so far, when the input's size is known.
func (f *filter) progressLine(size int64) func(int) string {
	p := f.Progress
	p.TotalBytes.Store(max(size, 0))
	line := p.Line(func() (time.Duration, bool) {
		req := throttle.Request{Key: f.Pricer.Key, Costs: f.known.Load().each}
		left := p.Total.Load() - p.Done.Load() - p.Dropped.Load() - p.Failed.Load()
		var wait time.Duration
		var err error
		switch {
		case f.Pool.DropRefused || f.Pool.Latest:
			return 0, false
		case f.queue != nil:
			wait, err = f.queue.pool.Forecast(max(left-f.queue.held.Load(), 0))
		case req.Costs == nil:
			req.Costs, left = []throttle.Cost{{Unit: spec.Bytes, Amount: 1}, {}}, size-p.Bytes.Load()
			fallthrough
		default:
			wait, err = f.Pool.Limiter.Forecast(f.ctx, req, left, left)
		}
		return wait, err == nil
	})
	return func(width int) string {
		if known := f.known.Load(); known != nil && size > 0 {
			p.Total.Store(known.lines + int64(float64(size-known.bytes)*float64(known.lines)/float64(known.bytes)))
		}
		return line(width)
	}
}
