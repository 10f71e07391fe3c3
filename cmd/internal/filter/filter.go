// Package filter copies input to output at the rate a limiter allows, byte for
// byte. Where the limit does not bind, it moves whole buffers.
package filter

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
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

// errUnread means that the run ended before the input did.
var errUnread = errors.New("input is left")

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

// A tail is what becomes of the rest of a line that did not fit the buffer.
type tail uint8

const (
	noTail tail = iota
	passTail
	skipTail
)

type filter struct {
	Config
	plan
	batch
	ctx      context.Context // ends when nothing more may be written
	limiter  *throttle.Limiter
	out      output
	queue    *queue // nil if a line that waits holds up the input
	estimate estimate
	// ticket is the turn of the line that waits, which a forecast must not wait behind.
	ticket   throttle.Ticket
	revision int64 // the budget's, at the latest decision

	buffer []byte
	binary bool // the current file starts as binary data
	tail   tail
	// last has the file and number of the last line that was decided on its own.
	last line
}

// Run copies the input, and reports whether some of it was not read. The counts,
// and any refusal that left lines, are in the Progress.
func Run(ctx context.Context, c Config, in Input) (unread bool, err error) {
	if !c.Pool.Deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, c.Pool.Deadline)
		defer cancel()
	}
	f := &filter{Config: c, ctx: ctx, limiter: c.Pool.Limiter, buffer: make([]byte, bufferSize)}
	stdout, _ := c.Console.Writers(c.ShowProgress)
	f.out = output{Config: &c, buffer: bufio.NewWriterSize(stdout, outputSize)}
	stopping := ctx.Done()
	if !c.Pool.DropRefused && (c.Pricer.By != nil || c.Pool.Latest || c.Pool.Overflow == pool.Drop || c.Pool.Overflow == pool.DropOldest) {
		f.queue = newQueue(f)
		stopping = f.queue.pool.Stopping()
	}
	c.Progress.TotalBytes.Store(max(c.Size, 0))
	defer c.Progress.Report(c.Console, c.ShowProgress, c.Progress.Line(f.forecast))()

	// A read cannot be interrupted, so one that outlasts the run is abandoned.
	done := make(chan error, 1)
	go func() { done <- f.finish(in.Each(f.copy)) }()
	var graceOver <-chan time.Time
	for {
		select {
		case <-stopping:
			stopping, graceOver = nil, time.After(readGrace)
			continue
		case err = <-done:
		case <-graceOver:
			err = f.finish(errUnread)
		case <-c.Interrupt:
			err = errUnread
		}
		if errors.Is(err, errUnread) {
			return true, nil
		}
		return false, err
	}
}

// finish waits for the lines that are queued, once reading has ended with err.
func (f *filter) finish(err error) error {
	if refusal, refused := errors.AsType[*throttle.RefusedError](err); refused {
		f.Progress.LeftFor(refusal.Decision)
		err = errUnread
	} else if err != nil && f.ctx.Err() != nil {
		err = errUnread
	}
	if f.queue != nil {
		return cmp.Or(f.queue.pool.Wait(), f.out.flush(), err)
	}
	return err
}

func (f *filter) copy(name string, r io.Reader) error {
	f.last, f.tail = line{file: name}, noTail
	if p := pipe.Of(f.Console.In); p != nil {
		p.Widen()
	}
	if _, err := f.lookUpLimit(); err != nil {
		return err
	}
	if relay := f.relay(r); relay != nil {
		if err := f.moveUnseen(); err != nil {
			return err
		}
		defer f.out.buffer.Reset(f.Console.Out)
		f.out.buffer.Reset(relay)
		r = relay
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
		if err = errors.Join(err, f.out.flush()); err != nil || readErr != nil {
			return err
		}
		held = copy(f.buffer, rest)
		if held == len(f.buffer) {
			f.buffer = append(f.buffer, make([]byte, min(held, item.MaxSize+1-held))...)
		}
	}
}

// pass handles the finished lines in data, and returns the unfinished one. The
// first searched bytes are known to hold no terminator.
func (f *filter) pass(data []byte, searched int, atEOF bool) (rest []byte, err error) {
	if f.tail != noTail && len(data) > 0 {
		if data, err = f.continueOverlong(data); err != nil {
			return nil, err
		}
	}
	end := len(data)
	switch last := bytes.LastIndexByte(data[searched:], f.Terminator); {
	case atEOF || f.method == byBytes:
	case last >= 0:
		end = searched + last + 1
	case len(data) == len(f.buffer) && (f.method == byCount || len(data) > item.MaxSize):
		return nil, f.beginOverlong(data)
	default:
		end = 0
	}
	f.measure(data[:end])
	return data[end:], f.release(data[:end])
}

// release lets data go or drops it, by the method that suits the limit at each moment.
func (f *filter) release(data []byte) error {
	for len(data) > 0 {
		// With a queue, reading goes on after the stop, so that it counts the lines that are left.
		if err := f.ctx.Err(); err != nil && f.queue == nil {
			return err
		}
		release := f.releaseBulk
		if f.method == byLine {
			release = f.releaseEach
		}
		revision := f.revision
		n, err := release(data)
		// Each of these may mean that the limit is no longer the one that was planned for.
		if err == nil && (n == 0 || f.revision != revision) || errors.Is(err, throttle.ErrCost) {
			if changed, lookErr := f.lookUpLimit(); changed || lookErr != nil {
				err = lookErr
			}
		}
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

// beginOverlong decides a line by its start. One that needs a key or a cost fails.
func (f *filter) beginOverlong(start []byte) error {
	f.tail = skipTail
	if f.method == byLine {
		f.last.number++
		f.reject(f.last, item.ErrTooLong)
		return nil
	}
	written := f.Progress.Bytes.Load()
	err := f.release(start)
	if f.Progress.Bytes.Load() > written {
		f.tail = passTail
	}
	return err
}

// continueOverlong sends data the way of the line's start, and returns what follows the line.
func (f *filter) continueOverlong(data []byte) (rest []byte, err error) {
	// The line may be all of a binary file, and a limit on bytes may be set meanwhile.
	if _, err := f.lookUpLimit(); err != nil || f.tail == passTail && f.method == byBytes {
		f.tail = noTail
		return data, err
	}
	end := f.lineEnd(data)
	if f.tail == passTail {
		f.out.write(data[:end], 0)
	}
	if data[end-1] == f.Terminator {
		f.tail = noTail
	}
	return data[end:], nil
}

// lineEnd returns the length of the first line.
func (f *filter) lineEnd(data []byte) int {
	if i := bytes.IndexByte(data, f.Terminator); i >= 0 {
		return i + 1
	}
	return len(data)
}

// wait takes a slot, as soon as there is one and if that is in time.
func (f *filter) wait(req throttle.Request) error {
	if err := f.out.flush(); err != nil {
		return err
	}
	req.Deadline, req.Ticket = f.Pool.DeadlineFrom(time.Now()), &f.ticket
	_, err := f.limiter.WaitFor(f.ctx, req)
	return err
}

func (f *filter) reject(l line, err error) {
	f.Progress.Failed.Add(1)
	f.Console.Say((&item.Item{File: l.file, Line: l.number}).Where() + ": " + err.Error())
}
