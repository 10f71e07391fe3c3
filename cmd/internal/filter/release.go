package filter

import (
	"bytes"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

const (
	// shortBatchGap spaces the batches that the limit cuts short. At high rates
	// it lets slots gather, where asking at once would spin.
	shortBatchGap = 200 * time.Microsecond
	// slotLife is how long a line with a slot waits for the reader. After that
	// the slot is given up, since using it late would crowd the next ones.
	slotLife = 50 * time.Millisecond
)

// releaseLines lets go as many lines of one cost as there are slots.
func (f *filter) releaseLines(data []byte) (int, error) {
	allowed, err := f.awaitReader()
	if err != nil {
		return 0, err
	}
	room, err := f.room(f.each)
	if err != nil {
		return 0, err
	}
	if room == 0 && f.Pool.DropRefused {
		f.Progress.Dropped.Add(f.lines(data))
		return len(data), nil
	}
	end, n := f.firstLines(data, max(min(room, f.batchFor(allowed)), 1))
	f.costs = f.costs[:0]
	for _, c := range f.each {
		f.costs = append(f.costs, c.Times(n))
	}
	// Without room, a single line waits for its slot. A batch that lost its room is sized again.
	if granted, err := f.take(f.costs, room == 0); !granted {
		return 0, err
	}
	written, err := f.writeAsRead(data, end, n, allowed)
	if err == nil && n > 1 && n == room && end < len(data) && !f.Pool.DropRefused && f.shortest > 500*shortBatchGap {
		err = f.spaceShortBatch()
	}
	return written, err
}

func (f *filter) spaceShortBatch() error {
	if f.shortBatches == nil {
		f.shortBatches, _ = throttle.New(spec.Of(spec.Window{Count: 1, Period: shortBatchGap}), throttle.Options{Precise: true}) // it is valid
	}
	return f.shortBatches.Wait(f.ctx)
}

// batchFor returns how much to take slots for, when the pipe may take allowed. A
// distant store is asked for what the rate gives in a few round trips.
func (f *filter) batchFor(allowed int64) int64 {
	if f.trip < time.Millisecond || f.Pool.Limiter.Budget().Store == nil || time.Now().Before(f.slowReaderUntil) {
		return allowed
	}
	return max(allowed, int64(min(4*f.trip.Seconds()*f.perSecond, bufferSize)))
}

// writeAsRead writes data up to end, which is n lines and has its slots, in pieces that the pipe may
// hold. It returns how much it wrote before their slots went stale.
func (f *filter) writeAsRead(data []byte, end int, n, allowed int64) (written int, err error) {
	f.Progress.Spent(f.costs)
	for granted := time.Now(); ; {
		piece, lines := f.firstPiece(data[written:end], n, allowed)
		if err = f.write(data[written:written+piece], lines); f.needsLockstep {
			f.lockstep, f.needsLockstep = f.newLockstep(), false
		}
		written, n = written+piece, n-lines
		if f.lockstep.wrote(f.ctx, written == len(data)); err != nil || written == end {
			return written, err
		}
		if allowed, err = f.awaitReader(); err != nil || time.Since(granted) > slotLife {
			f.slowReaderUntil = time.Now().Add(max(f.shortest, time.Second))
			return written, err
		}
	}
}

// firstPiece returns the length and the lines of as much of data, which is n
// lines, as the pipe may take. It never splits a line that has a slot as a whole.
func (f *filter) firstPiece(data []byte, n, allowed int64) (end int, lines int64) {
	switch {
	case f.method == byCount && n > allowed:
		return f.firstLines(data, allowed)
	case f.method == byBytes && int64(len(data)) > allowed:
		end = min(int(allowed)-1+f.lineEnd(data[allowed-1:]), len(data))
		return end, int64(bytes.Count(data[:end], []byte{f.Terminator}))
	}
	return len(data), n
}

// awaitReader waits for the reader to catch up, and returns how much the pipe may take.
func (f *filter) awaitReader() (allowed int64, err error) {
	if err := f.lockstep.await(f.ctx); err != nil {
		return 0, err
	}
	return f.backlog.await(f.ctx)
}

// firstLines returns the length and number of data's first lines, up to most.
func (f *filter) firstLines(data []byte, most int64) (end int, n int64) {
	if most >= int64(len(data)) {
		return len(data), f.lines(data)
	}
	const block = 2048
	for most-n > 16 && end+block < len(data) {
		inBlock := int64(bytes.Count(data[end:end+block], []byte{f.Terminator}))
		if n+inBlock >= most {
			break
		}
		n, end = n+inBlock, end+block
	}
	for ; n < most && end < len(data); n++ {
		end += f.lineEnd(data[end:])
	}
	return end, n
}

// releaseBytes lets go as many bytes as there is room for. A line is split only
// if it could never go whole.
func (f *filter) releaseBytes(data []byte) (int, error) {
	allowed, err := f.awaitReader()
	if err != nil {
		return 0, err
	}
	room, err := f.room([]throttle.Cost{{Unit: spec.Bytes, Amount: 1}, {}})
	if err != nil {
		return 0, err
	}
	end, waits := int(min(room, f.batchFor(allowed), int64(len(data)))), false
	if end < len(data) {
		line := f.lineEnd(data)
		whole := []throttle.Cost{{Unit: spec.Bytes, Amount: int64(line)}}
		switch lines := bytes.LastIndexByte(data[:end], f.Terminator) + 1; {
		case lines > 0:
			end = lines
		case data[line-1] == f.Terminator && f.Pool.Limiter.Check(throttle.Request{Costs: whole}) == nil:
			end, waits = line, true
		case end <= 1:
			end, waits = min(line, int(max(f.smallest.Count/256, 1))), true
		}
	}
	lines := int64(bytes.Count(data[:end], []byte{f.Terminator}))
	f.costs = append(f.costs[:0], throttle.Cost{Unit: spec.Bytes, Amount: int64(end)}, throttle.Cost{Amount: lines})
	if granted, err := f.take(f.costs, waits); !granted {
		return 0, err
	}
	return f.writeAsRead(data, end, lines, allowed)
}

// room returns how many such requests the budget has room for.
func (f *filter) room(costs []throttle.Cost) (int64, error) {
	d, err := f.Pool.Limiter.Peek(f.ctx, throttle.Request{Key: f.Pricer.Key, Costs: costs})
	return min(d.Room, d.LocalRoom), err
}

func (f *filter) take(costs []throttle.Cost, wait bool) (granted bool, err error) {
	req := throttle.Request{Key: f.Pricer.Key, Costs: costs}
	if f.pastDeadline() {
		return false, ErrDeadline
	}
	var d throttle.Decision
	if wait && !f.Pool.DropRefused {
		req.Deadline = f.Pool.DeadlineFrom(time.Now())
		d, err = f.Pool.Limiter.WaitFor(f.ctx, req)
	} else {
		asked := time.Now()
		d, err = f.Pool.Limiter.Take(f.ctx, req)
		f.trip = time.Since(asked)
	}
	return d.Allowed, err
}

func (f *filter) pastDeadline() bool {
	return !f.Pool.Deadline.IsZero() && time.Now().After(f.Pool.Deadline)
}

func (f *filter) write(data []byte, lines int64) error {
	weight := lines
	if f.method == byBytes {
		weight = int64(len(data))
	}
	_, err := f.out.Write(data)
	f.backlog.wrote(len(data), weight)
	f.Progress.Done.Add(lines)
	f.Progress.Bytes.Add(int64(len(data)))
	return err
}
