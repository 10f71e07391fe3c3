package filter

import (
	"errors"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/throttle"
)

const (
	// maxBatch is small, so that the first line of a batch never waits long for the last.
	maxBatch = 128
	// maxSkipped is how many lines are dropped between looks at the clock.
	maxSkipped = 4096
)

// A batch is lines whose slots are asked for together. Their text, keys and costs
// are overwritten by the next batch, so whoever keeps one must copy it.
type batch struct {
	texts     [][]byte
	numbers   []int64
	requests  []throttle.Request
	costs     []throttle.Cost // of all the requests
	keys      []byte          // of all the requests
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
	for i, b := 0, &f.batch; i < len(b.texts); {
		i, err = f.decide(i)
		if err == nil {
			continue
		}
		if !errors.Is(err, throttle.ErrCost) {
			return 0, err
		}
		if changed, err := f.lookUpLimit(); changed || err != nil {
			// The rest are priced again, under the new limit.
			f.where.Line = b.numbers[i] - 1
			return cap(data) - cap(b.texts[i]), err
		}
		if errors.Is(err, throttle.ErrNoCost) {
			return 0, err
		}
		f.reject(&item.Item{File: f.where.File, Line: b.numbers[i]}, err)
		i++
	}
	return end, nil
}

// gather fills the batch from data, up to the weight that is allowed, and returns
// how much of data it has used. It drops the lines of keys that are known to be refused.
func (f *filter) gather(data []byte, allowed int64) (end int) {
	b := &f.batch
	*b = batch{b.texts[:0], b.numbers[:0], b.requests[:0], b.costs[:0], b.keys[:0], b.decisions}
	for seen := 0; end < len(data) && len(b.texts) < maxBatch && seen < maxSkipped && allowed > 0; seen++ {
		text := data[end : end+f.lineEnd(data[end:])]
		end += len(text)
		f.where.Line++
		it := item.View(text)
		keys := f.Pricer.AppendKey(b.keys, &it)
		key := item.View(keys[len(b.keys):]).Text
		if f.refusals.drop(key) {
			continue
		}
		costs, err := f.prices.AddCosts(b.costs[len(b.costs):], &it)
		if err != nil {
			f.reject(&f.where, err)
			continue
		}
		req := throttle.Request{Key: key, Costs: costs}
		b.keys, b.costs = keys, append(b.costs, costs...)
		b.texts, b.numbers, b.requests = append(b.texts, text), append(b.numbers, f.where.Line), append(b.requests, req)
		allowed -= f.weigh(&req)
	}
	return end
}

// decide writes, drops or queues some of the batch's lines from the ith on, and
// returns the index of the next. An ErrCost is about that one.
func (f *filter) decide(i int) (next int, err error) {
	b := &f.batch
	if f.refusals.drop(b.requests[i].Key) {
		return i + 1, nil
	}
	if f.queue == nil || !f.queue.comesFirst() {
		b.decisions, err = f.limiter.TakeEach(f.ctx, b.requests[i:], b.decisions[:0])
		granted := len(b.decisions)
		if granted > 0 {
			f.revision = b.decisions[0].Revision
			if !b.decisions[granted-1].Allowed {
				granted--
			}
		}
		err = errors.Join(err, f.writeLines(i, i+granted))
		i += granted
		if err != nil || granted == len(b.decisions) {
			return i, err
		}
	}
	switch {
	case f.queue != nil:
		err = f.queue.submit(b.texts[i], b.numbers[i], b.requests[i])
	case f.Pool.DropRefused:
		f.dropRefused(b.requests[i], &b.decisions[len(b.decisions)-1])
	default:
		err = f.waitAndWrite(i)
	}
	if err != nil {
		return i, err
	}
	return i + 1, nil
}

func (f *filter) waitAndWrite(i int) error {
	if err := f.out.flush(); err != nil {
		return err
	}
	if err := f.wait(f.batch.requests[i]); err != nil {
		return err
	}
	return errors.Join(f.writeLines(i, i+1), f.out.flush())
}

// weigh returns what a line counts as in the backlog.
func (f *filter) weigh(req *throttle.Request) int64 {
	if f.backlog == nil {
		return 1
	}
	return max(req.Cost(f.smallest.Unit), 1)
}

func (f *filter) writeLines(from, to int) error {
	var weight int64
	for i := from; i < to; i++ {
		req := &f.batch.requests[i]
		weight += f.weigh(req)
		f.Progress.Spent(req.Costs)
	}
	return f.send(int64(to-from), weight, f.batch.texts[from:to]...)
}
