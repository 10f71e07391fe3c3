package filter

import (
	"errors"
	"strings"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/throttle"
)

const (
	// maxBatch is small, so that the first line of a batch never waits long for the last.
	maxBatch = 128
	// maxSkipped is how many lines are dropped between looks at the clock.
	maxSkipped = 4096
)

// A line is one that has its own key or cost. The next read overwrites its text.
type line struct {
	text   []byte
	offset int // in the data that is being released
	file   string
	number int64
}

// A batch is lines whose slots are asked for together.
type batch struct {
	lines     []line
	requests  []throttle.Request
	decisions []throttle.Decision
}

// releaseEach decides the first lines of data, each by its own key and cost, and returns their length.
func (f *filter) releaseEach(data []byte) (end int, err error) {
	allowed, err := f.awaitReader()
	if err = errors.Join(err, f.out.flushOld()); err != nil {
		return 0, err
	}
	f.refusals.refresh(f.ctx, f.limiter)
	end = f.gather(data, allowed)
	for i := 0; i < len(f.lines) && err == nil; i++ {
		i, err = f.decide(i)
		if !errors.Is(err, throttle.ErrCost) {
			continue
		}
		if changed, lookErr := f.lookUpLimit(); changed || lookErr != nil {
			err = lookErr
		} else if !errors.Is(err, throttle.ErrNoCost) {
			f.reject(f.lines[i], err)
			err = nil
			continue
		}
		// The rest are priced again, if there is a new limit.
		f.last.number = f.lines[i].number - 1
		return f.lines[i].offset, err
	}
	return end, err
}

// gather fills the batch from data, up to the weight that is allowed, and returns
// how much of data it has used. It drops the lines of keys that are known to be refused.
func (f *filter) gather(data []byte, allowed int64) (end int) {
	f.lines, f.requests = f.lines[:0], f.requests[:0]
	for seen := 0; end < len(data) && len(f.lines) < maxBatch && seen < maxSkipped && allowed > 0; seen++ {
		start := end
		end += f.lineEnd(data[end:])
		f.last.number++
		it := item.View(data[start:end])
		key := f.Pricer.KeyOf(&it)
		if f.refusals.drop(key) {
			continue
		}
		costs, err := f.prices.AddCosts(nil, &it)
		if err != nil {
			f.reject(f.last, err)
			continue
		}
		f.lines = append(f.lines, line{data[start:end], start, f.last.file, f.last.number})
		f.requests = append(f.requests, throttle.Request{Key: strings.Clone(key), Costs: costs})
		allowed -= f.weigh(len(f.lines) - 1)
	}
	return end
}

// decide writes, drops or queues some of the batch's lines from the ith on, and
// returns the index of the last. An ErrCost is about that one.
func (f *filter) decide(i int) (last int, err error) {
	if f.refusals.drop(f.requests[i].Key) {
		return i, nil
	}
	if f.queue != nil && f.queue.comesFirst() {
		return i, f.queue.submit(f.lines[i], f.requests[i])
	}
	f.decisions, err = f.limiter.TakeEach(f.ctx, f.requests[i:], f.decisions[:0])
	next, refusal := i, (*throttle.Decision)(nil)
	for at := range f.decisions {
		d := &f.decisions[at]
		f.revision = d.Revision
		if d.Allowed {
			next++
		} else {
			refusal = d
		}
	}
	switch err := errors.Join(err, f.writeLines(i, next)); {
	case err != nil:
		return next, err
	case refusal == nil:
		return next - 1, nil
	case f.queue != nil:
		return next, f.queue.submit(f.lines[next], f.requests[next])
	case f.Pool.DropRefused:
		f.dropRefused(f.requests[next], refusal)
		return next, nil
	}
	if err := f.wait(f.requests[next]); err != nil {
		return next, err
	}
	return next, errors.Join(f.writeLines(next, next+1), f.out.flush())
}

// weigh returns what a line of the batch counts as in the backlog.
func (f *filter) weigh(i int) int64 { return max(f.requests[i].Cost(f.smallest.Unit), 1) }

// writeLines lets lines gather into larger writes, unless a backlog has to see them.
func (f *filter) writeLines(from, to int) error {
	var sum write
	for i := from; i < to; i++ {
		f.Progress.Spent(f.requests[i].Costs)
		f.out.write(f.lines[i].text, 1)
		sum = write{sum.bytes + len(f.lines[i].text), sum.weight + f.weigh(i)}
	}
	if f.backlog == nil {
		return nil
	}
	f.backlog.wrote(sum)
	return f.out.flush()
}
