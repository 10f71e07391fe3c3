// Package filter copies input to output at the rate a limiter allows, byte for
// byte. Where the limit does not bind, it moves whole buffers.
package filter

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/pipe"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

const bufferSize = 256 << 10

// ErrDeadline means that input was left when the deadline passed.
var ErrDeadline = errors.New("the deadline has passed")

// Config describes a filter. Of Pool, only the limiter, dropping and the deadlines apply.
type Config struct {
	Console      *console.Console
	Progress     *console.Progress
	Pool         pool.Settings
	Windows      []spec.Window
	Pricer       *item.Pricer
	Terminator   byte
	ShowProgress bool
}

type filter struct {
	Config
	ctx     context.Context
	out     io.Writer
	backlog *backlog
	// release lets some of the data go or drops it, and returns how much.
	release func(data []byte) (int, error)
	// whole means that release needs each line whole, however long.
	whole bool
	// splits means that release needs no lines at all.
	splits bool

	buffer []byte
	// tail is where the rest of an overlong line goes, once its start is decided.
	tail io.Writer
	// smallest is the lowest count among the windows, and shortest their least period.
	smallest     int64
	smallestUnit string
	shortest     time.Duration
	each         []throttle.Cost // of one line, when all cost the same
	costs        []throttle.Cost
	handled      atomic.Int64 // bytes
	known        atomic.Pointer[extent]
}

// An extent is how much input has been read, for the progress line.
type extent struct{ lines, bytes int64 }

// Run copies the input. It returns a *throttle.RefusedError or ErrDeadline if
// input is left.
func Run(ctx context.Context, c Config, in *item.Input) error {
	f := &filter{Config: c, ctx: ctx, buffer: make([]byte, bufferSize)}
	f.out, _ = c.Console.Writers(c.ShowProgress)
	if err := f.chooseRelease(); err != nil {
		return err
	}
	if p := pipe.Of(c.Console.In); p != nil && !c.Pool.DropRefused {
		p.Widen()
	}
	defer c.Progress.Report(c.Console, c.ShowProgress, f.progressLine(in.Size))()
	copyAll := func() error { return in.Each(func(_ string, r io.Reader) error { return f.copy(r) }) }
	if c.Pool.Deadline.IsZero() {
		return copyAll()
	}
	// A read cannot be interrupted, so one that outlasts the deadline is abandoned.
	done := make(chan error, 1)
	go func() { done <- copyAll() }()
	select {
	case err := <-done:
		return err
	case <-time.After(time.Until(c.Pool.Deadline) + 100*time.Millisecond):
		return ErrDeadline
	}
}

func (f *filter) chooseRelease() (err error) {
	onlyBytes := len(f.Windows) > 0
	f.smallest, f.shortest = spec.MaxCount, spec.MaxPeriod
	for _, w := range f.Windows {
		onlyBytes = onlyBytes && w.Unit == spec.Bytes
		if f.shortest = min(f.shortest, w.Period); w.Count < f.smallest {
			f.smallest, f.smallestUnit = w.Count, w.Unit
		}
	}
	costs, allowance := f.Pricer.Costs, f.smallest/100
	switch {
	case f.Pricer.Fixed():
		f.release = f.releaseLines
		f.each, err = f.Pricer.AppendCosts(nil, "")
		if !slices.ContainsFunc(f.each, func(c throttle.Cost) bool { return c.Unit == "" }) {
			f.each = append(f.each, throttle.Cost{Amount: 1})
		}
		allowance /= max(throttle.Request{Costs: f.each}.Cost(f.smallestUnit), 1)
	case onlyBytes && !f.Pool.DropRefused && len(costs) == 1 && costs[0].Selector.String() == "size":
		f.release, f.splits = f.releaseBytes, true
	default:
		f.release, f.whole = f.releasePriced, true
	}
	if p := pipe.Of(f.Console.Out); p != nil && !f.Pool.DropRefused {
		if p.Widen(); allowance < pipe.Capacity {
			f.backlog = &backlog{pipe: p, allowance: max(allowance, 1)}
		}
	}
	return err
}

func (f *filter) copy(r io.Reader) error {
	for held := 0; ; {
		n, readErr := r.Read(f.buffer[held:])
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return readErr
		}
		rest, err := f.pass(f.buffer[:held+n], held, readErr != nil)
		if err != nil || readErr != nil {
			f.tail = nil
			return err
		}
		if held = copy(f.buffer, rest); held == len(f.buffer) {
			f.buffer = append(f.buffer, make([]byte, min(held, item.MaxSize+1-held))...)
		}
	}
}

// pass handles the finished lines in data, and returns the unfinished one. The
// first searched bytes are known to hold no terminator.
func (f *filter) pass(data []byte, searched int, atEOF bool) (rest []byte, err error) {
	full := len(data) == len(f.buffer)
	if f.tail != nil {
		end, to := f.lineEnd(data), f.tail
		if end > 0 && data[end-1] == f.Terminator {
			f.tail = nil
		}
		if _, err := to.Write(data[:end]); err != nil {
			return nil, err
		}
		f.handled.Add(int64(end))
		data, full = data[end:], false
	}
	end := len(data)
	if !atEOF && !f.splits {
		if end = bytes.LastIndexByte(data[searched:], f.Terminator) + 1; end > 0 {
			end += searched
		}
	}
	if end == 0 && full && (!f.whole || len(data) > item.MaxSize) {
		return nil, f.passOverlong(data)
	}
	if f.ShowProgress && end > 0 {
		f.known.Store(&extent{f.seen() + f.lines(data[:end]), f.handled.Load() + int64(end)})
	}
	for ready := data[:end]; len(ready) > 0; {
		n, err := f.release(ready)
		if err != nil {
			return nil, err
		}
		f.handled.Add(int64(n))
		ready = ready[n:]
	}
	return data[end:], nil
}

// passOverlong decides a line by its start, and sends the rest the same way.
func (f *filter) passOverlong(start []byte) error {
	if f.tail = io.Discard; f.whole {
		f.reject(item.ErrTooLong)
		return nil
	}
	dropped := f.Progress.Dropped.Load()
	for n := 0; n == 0; {
		var err error
		if n, err = f.release(start); err != nil {
			return err
		}
	}
	if f.handled.Add(int64(len(start))); f.Progress.Dropped.Load() == dropped {
		f.tail = f.out
	}
	return nil
}

// lineEnd returns the length of the first line.
func (f *filter) lineEnd(data []byte) int {
	if i := bytes.IndexByte(data, f.Terminator); i >= 0 {
		return i + 1
	}
	return len(data)
}

// lines counts an unfinished last line too.
func (f *filter) lines(data []byte) int64 {
	n := int64(bytes.Count(data, []byte{f.Terminator}))
	if data[len(data)-1] != f.Terminator {
		n++
	}
	return n
}

func (f *filter) seen() int64 {
	return f.Progress.Done.Load() + f.Progress.Dropped.Load() + f.Progress.Failed.Load()
}

func (f *filter) reject(err error) {
	f.Progress.Failed.Add(1)
	f.Console.Say(fmt.Sprintf("line %d: %v", f.seen(), err))
}

// progressLine estimates the total from the lines so far, when the input's size is known.
func (f *filter) progressLine(size int64) func(int) string {
	line := f.Progress.Line(func() (time.Duration, bool) {
		req, left := throttle.Request{Key: f.Pricer.Key, Costs: f.each}, f.Progress.Total.Load()-f.seen()
		if f.splits {
			req.Costs, left = []throttle.Cost{{Unit: spec.Bytes, Amount: 1}, {}}, size-f.handled.Load()
		}
		wait, err := f.Pool.Limiter.Forecast(f.ctx, req, left, left)
		return wait, err == nil
	})
	return func(width int) string {
		if known := f.known.Load(); known != nil && size > 0 {
			f.Progress.Total.Store(known.lines + int64(float64(size-known.bytes)*float64(known.lines)/float64(known.bytes)))
		}
		return line(width)
	}
}
