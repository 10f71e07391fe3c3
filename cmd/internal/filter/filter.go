// Package filter copies input to output at the rate a limiter allows, byte for
// byte. Where the limit does not bind, it moves whole buffers.
package filter

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/pipe"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

const (
	bufferSize = 256 << 10
	// readGrace is how long reading goes on once nothing more may be written. A
	// file is counted to its end, and a stream that has gone quiet is not waited for.
	readGrace = 200 * time.Millisecond
)

var (
	// ErrDeadline means that input was left when the deadline passed.
	ErrDeadline = errors.New("the deadline has passed")
	// ErrUnread means that the run ended before the input did.
	ErrUnread = errors.New("input is left")
)

// An Input is files that are read in turn.
type Input interface {
	Each(read func(name string, r io.Reader) error) error
}

// Config describes a filter.
type Config struct {
	Console      *console.Console
	Progress     *console.Progress
	Pool         pool.Settings
	Pricer       *item.Pricer
	Terminator   byte
	ShowProgress bool
	// Size is the input's length in bytes, if that is known.
	Size int64
	// Interrupt, once closed, ends the run at once.
	Interrupt <-chan struct{}
}

type filter struct {
	Config
	plan
	ctx          context.Context
	out          io.Writer
	keys         keys
	queue        *queue // nil if a line that waits holds up the input
	lineOut      lineWriter
	batch        batch
	shortBatches *throttle.Limiter // nil until the limit cuts a batch short

	buffer []byte
	binary bool // the current file
	// tail is where the rest of an overlong line goes, once its start is decided.
	tail io.Writer
	// where is the file and number of the last line that was decided on its own.
	where item.Item
	costs []throttle.Cost
	known atomic.Pointer[extent]
}

// Run copies the input. If some is not read, its error is ErrDeadline or ErrUnread.
// The counts, and any refusal that left lines, are in the Progress.
func Run(ctx context.Context, c Config, in Input) error {
	f := &filter{Config: c, ctx: ctx, buffer: make([]byte, bufferSize), keys: keys{progress: c.Progress}}
	f.out, _ = c.Console.Writers(c.ShowProgress)
	f.lineOut.open(f)
	var stopping <-chan struct{}
	if !c.Pool.DropRefused && (c.Pricer.By != nil || c.Pool.Latest || c.Pool.Overflow == pool.Drop || c.Pool.Overflow == pool.DropOldest) {
		f.queue = newQueue(f)
		stopping = f.queue.pool.Stopping()
	} else if !c.Pool.Deadline.IsZero() {
		timed, cancel := context.WithDeadline(context.WithoutCancel(ctx), c.Pool.Deadline)
		defer cancel()
		stopping = timed.Done()
	}
	if err := cmp.Or(f.lookUpLimit(), f.makePlan()); err != nil {
		return err
	}
	defer c.Progress.Report(c.Console, c.ShowProgress, f.progressLine(c.Size))()
	defer f.keys.report()

	// A read cannot be interrupted, so one that outlasts the run is abandoned.
	done, late := make(chan error, 1), (<-chan time.Time)(nil)
	go func() { done <- f.finish(in.Each(f.copy)) }()
	for {
		select {
		case err := <-done:
			return err
		case <-c.Interrupt:
			return ErrUnread
		case <-stopping:
			stopping, late = nil, time.After(readGrace)
		case <-late:
			return f.finish(ErrUnread)
		}
	}
}

// finish waits for the lines that are queued, once reading has ended with err.
func (f *filter) finish(err error) error {
	if f.queue != nil {
		return cmp.Or(f.queue.pool.Wait(), f.lineOut.flush(), err)
	}
	if refusal, refused := errors.AsType[*throttle.RefusedError](err); refused {
		f.Progress.LeftFor(refusal.Decision)
		return ErrUnread
	}
	return err
}

func (f *filter) copy(name string, r io.Reader) error {
	f.where = item.Item{File: name}
	if p := pipe.Of(f.Console.In); p != nil && r == f.Console.In {
		p.Widen()
		if relay := f.relay(); relay != nil {
			defer func(out io.Writer) { f.out, _ = out, relay.Close() }(f.out) // it holds no data
			r, f.out = relay, relay
		}
	}
	for held, first := 0, true; ; first = false {
		n, readErr := r.Read(f.buffer[held:])
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return readErr
		}
		if first {
			f.binary = startsAsBinary(f.buffer[:n])
			if err := f.checkAbbreviations(); err != nil {
				return err
			}
		}
		rest, err := f.pass(f.buffer[:held+n], held, readErr != nil)
		if err = errors.Join(err, f.lineOut.flush()); err != nil || readErr != nil {
			f.tail = nil
			return err
		}
		if held = copy(f.buffer, rest); held == len(f.buffer) {
			f.buffer = append(f.buffer, make([]byte, min(held, item.MaxSize+1-held))...)
		}
	}
}

// relay returns a faster way from pipe to pipe, if every byte is sure to pass in
// large pieces. A limit that someone can set may come to drop or reject lines.
func (f *filter) relay() io.ReadWriteCloser {
	if f.method == byLine || f.Pool.DropRefused || f.ShowProgress || f.backlog != nil || f.Pool.Limiter.Budget().Store != nil {
		return nil
	}
	return pipe.Relay(f.Console.In, f.Console.Out)
}

// pass handles the finished lines in data, and returns the unfinished one. The
// first searched bytes are known to hold no terminator.
func (f *filter) pass(data []byte, searched int, atEOF bool) (rest []byte, err error) {
	full := len(data) == len(f.buffer)
	if f.tail == f.out {
		if err := f.watchTail(); err != nil {
			return nil, err
		}
	}
	if f.tail != nil {
		end, to := f.lineEnd(data), f.tail
		if end > 0 && data[end-1] == f.Terminator {
			f.tail = nil
		}
		if _, err := to.Write(data[:end]); err != nil {
			return nil, err
		}
		data, full = data[end:], false
	}
	end := len(data)
	if !atEOF && f.method != byBytes {
		if end = bytes.LastIndexByte(data[searched:], f.Terminator) + 1; end > 0 {
			end += searched
		}
	}
	if end == 0 && full && (f.method != byLine || len(data) > item.MaxSize) {
		return nil, f.passOverlong(data)
	}
	if f.ShowProgress && end > 0 {
		f.measure(data[:end])
	}
	return data[end:], f.releaseAll(data[:end])
}

func (f *filter) releaseAll(data []byte) error {
	for len(data) > 0 {
		n, err := f.release(data)
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

// passOverlong decides a line by its start, and sends the rest the same way.
func (f *filter) passOverlong(start []byte) error {
	if f.tail = io.Discard; f.method == byLine {
		f.where.Line++
		f.reject(f.where.Line, item.ErrTooLong)
		return nil
	}
	dropped := f.Progress.Dropped.Load()
	err := errors.Join(f.releaseAll(start), f.lineOut.flush())
	if f.Progress.Dropped.Load() == dropped {
		f.tail = f.out
	}
	return err
}

// watchTail looks for a limit on bytes that is set while one overlong line,
// perhaps all of a binary file, is passing without further decisions.
func (f *filter) watchTail() error {
	err := f.lookUpLimit()
	if err == nil && f.limitChanged() {
		err = f.makePlan()
	}
	if f.method == byBytes {
		f.tail = nil
	}
	return err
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

func (f *filter) reject(line int64, err error) {
	f.fail(&item.Item{File: f.where.File, Line: line}, err)
}

func (f *filter) fail(it *item.Item, err error) {
	f.Progress.Failed.Add(1)
	f.Console.Say(it.Where() + ": " + err.Error())
}
