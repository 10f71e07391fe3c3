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

// releaseBulk lets go as much of data as there are slots, and returns how much that is.
func (f *filter) releaseBulk(data []byte) (written int, err error) {
	allowed, err := f.awaitReader()
	if err != nil {
		return 0, err
	}
	d, err := f.limiter.Peek(f.ctx, f.each)
	if err != nil || f.holdForLateRead(&d) {
		return 0, err
	}
	f.revision = d.Revision
	room := min(d.Room, d.LocalRoom)
	if room == 0 && f.Pool.DropRefused {
		f.Progress.Dropped.Add(f.countLines(data))
		return len(data), nil
	}
	// A distant store is asked for what the rate gives in a few round trips.
	most, asked := allowed, time.Now()
	if f.trip >= time.Millisecond && f.limiter.Budget().Store != nil && asked.After(f.slowReaderUntil) {
		most = max(most, int64(min(4*f.trip.Seconds()*f.perSecond, bufferSize)))
	}
	end, n := f.firstPiece(data, min(room, most))
	req := f.requestFor(data[:end], n)
	if n > room {
		err = f.wait(req)
	} else {
		d, err = f.limiter.Take(f.ctx, req)
		f.trip = time.Since(asked)
	}
	if err != nil || n <= room && !d.Allowed {
		return 0, err // if another caller took the room, the batch is sized again
	}
	f.Progress.Spent(req.Costs)
	written, err = f.writeAsRead(data[:end], n, allowed)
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

// requestFor prices a piece of n lines, or under byBytes of n bytes.
func (f *filter) requestFor(piece []byte, n int64) throttle.Request {
	// Events and bytes round up for each line, not once for a batch of them.
	costs := []throttle.Cost{throttle.Cost{Amount: f.each.Cost("")}.Times(n)}
	if f.method == byBytes {
		costs[0].Amount = f.terminators(piece)
	}
	for _, c := range f.each.Costs {
		if c.Unit == spec.Bytes {
			c = throttle.Cost{Unit: c.Unit, Amount: f.each.Cost(c.Unit)}
		}
		if c.Unit != "" {
			costs = append(costs, c.Times(n))
		}
	}
	return throttle.Request{Key: f.each.Key, Costs: costs}
}

// writeAsRead writes data, which has its n slots, in pieces that the pipe may
// hold. It returns how much it wrote before the slots went stale.
func (f *filter) writeAsRead(data []byte, n, allowed int64) (written int, err error) {
	for granted := time.Now(); ; {
		piece, weight := data[written:], n
		if n > allowed {
			var end int
			end, weight = f.firstPiece(piece, allowed)
			piece = piece[:end]
		}
		lines := weight
		if f.method == byBytes {
			lines = f.terminators(piece)
		}
		err = f.send(piece, lines, weight)
		written, n = written+len(piece), n-weight
		if err != nil || n == 0 {
			return written, err
		}
		if allowed, err = f.awaitReader(); err != nil || time.Since(granted) > slotLife {
			f.slowReaderUntil = time.Now().Add(max(f.shortest, time.Second))
			return written, err
		}
	}
}

// firstPiece returns the length of data's first lines, and how many lines, or under
// byBytes bytes, they are. That is more than most only if no smaller piece will do.
func (f *filter) firstPiece(data []byte, most int64) (end int, n int64) {
	if f.method == byBytes {
		end = f.firstBytes(data, most)
		return end, int64(end)
	}
	if most >= int64(len(data)) {
		return len(data), f.countLines(data)
	}
	for ; n < max(most, 1) && end < len(data); n++ {
		end += f.lineEnd(data[end:])
	}
	return end, n
}

// firstBytes splits a line only if it could never go whole.
func (f *filter) firstBytes(data []byte, most int64) int {
	if most >= int64(len(data)) {
		return len(data)
	}
	if last := bytes.LastIndexByte(data[:most], f.Terminator); last >= 0 {
		return last + 1
	}
	end := f.lineEnd(data)
	if data[end-1] == f.Terminator && int64(end) <= f.capacity && f.limiter.Check(f.requestFor(nil, int64(end))) == nil {
		return end
	}
	// Waiting for single bytes would spin, so the least piece is a small part of the window.
	return int(min(int64(end), max(most, f.capacity/256, 1)))
}

func (f *filter) terminators(data []byte) int64 {
	return int64(bytes.Count(data, []byte{f.Terminator}))
}

// countLines counts an unfinished last line too.
func (f *filter) countLines(data []byte) int64 { return f.terminators(data[:len(data)-1]) + 1 }
