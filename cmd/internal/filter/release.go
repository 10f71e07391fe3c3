package filter

import (
	"bytes"
	"time"

	"github.com/thr/thr/cmd/internal/pipe"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// gatherPause is the pause after a batch that the limit cut short. At high rates
// it lets slots gather, where asking at once would spin.
const gatherPause = 200 * time.Microsecond

// releaseLines lets go as many lines of one cost as there are slots.
func (f *filter) releaseLines(data []byte) (int, error) {
	if err := f.lockstep.await(f.ctx); err != nil {
		return 0, err
	}
	allowed, room, err := f.room(f.each)
	if err != nil {
		return 0, err
	}
	if room == 0 && f.Pool.DropRefused {
		f.Progress.Dropped.Add(f.lines(data))
		return len(data), nil
	}
	end, n := f.firstLines(data, max(min(room, allowed), 1))
	f.costs = f.costs[:0]
	for _, c := range f.each {
		f.costs = append(f.costs, c.Times(n))
	}
	// A single line waits for its slot. A batch that lost its room is sized again.
	if granted, err := f.take(f.costs, n == 1); !granted {
		return 0, err
	}
	if err = f.write(data[:end], n, n); f.needsLockstep {
		f.lockstep, f.needsLockstep = f.newLockstep(), false
	}
	f.lockstep.wrote(f.ctx, end == len(data))
	if n > 1 && n == room && end < len(data) && !f.Pool.DropRefused && f.shortest > 500*gatherPause {
		pipe.Pause(gatherPause)
	}
	return end, err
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
	allowed, room, err := f.room([]throttle.Cost{{Unit: spec.Bytes, Amount: 1}, {}})
	if err != nil {
		return 0, err
	}
	end, waits := int(min(room, allowed, int64(len(data)))), false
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
	return end, f.write(data[:end], lines, int64(end))
}

// room waits for the reader to catch up. It returns how much the pipe may take,
// and how many such requests the budget has room for.
func (f *filter) room(costs []throttle.Cost) (allowed, room int64, err error) {
	if allowed, err = f.backlog.await(f.ctx); err != nil {
		return 0, 0, err
	}
	d, err := f.Pool.Limiter.Peek(f.ctx, throttle.Request{Key: f.Pricer.Key, Costs: costs})
	return allowed, min(d.Room, d.LocalRoom), err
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
		d, err = f.Pool.Limiter.Take(f.ctx, req)
	}
	return d.Allowed, err
}

func (f *filter) pastDeadline() bool {
	return !f.Pool.Deadline.IsZero() && time.Now().After(f.Pool.Deadline)
}

func (f *filter) write(data []byte, lines, weight int64) error {
	_, err := f.out.Write(data)
	f.backlog.wrote(len(data), weight)
	f.Progress.Spent(f.costs)
	f.Progress.Done.Add(lines)
	f.Progress.Bytes.Add(int64(len(data)))
	return err
}
