package filter

import (
	"errors"
	"time"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/throttle"
)

const (
	// maxBatch is few enough lines that the first has not waited long for the last.
	maxBatch = 128
	// maxSkipped is how many lines are dropped between looks at the clock.
	maxSkipped = 4096
)

// A batch is lines whose slots are asked for together. Their text, keys and costs
// are overwritten by the next batch, so whoever keeps one must copy it.
type batch struct {
	lines     []line
	requests  []throttle.Request
	costs     []throttle.Cost // of all the requests
	decisions []throttle.Decision
	keys      []byte // of all the requests
}

type line struct {
	text   []byte
	number int64
	key    *key // only under --drop
}

// releaseEach decides the first lines of data, each by its own key and cost.
func (f *filter) releaseEach(data []byte) (end int, err error) {
	allowed, err := f.awaitReader()
	if err == nil {
		err = f.lineOut.flushOld()
	}
	if err != nil {
		return 0, err
	}
	if f.queue == nil && f.pastDeadline() {
		return 0, ErrDeadline
	}
	now := time.Now()
	f.keys.recheck(f.ctx, f.Pool.Limiter, now)
	end = f.gather(data, allowed, now.UnixNano())
	for lines, requests := f.batch.lines, f.batch.requests; len(lines) > 0; {
		n, err := f.decide(lines, requests, now.UnixNano())
		switch {
		case err == nil:
		case !errors.Is(err, throttle.ErrCost):
			return 0, err
		case f.limitChanged():
			// The rest are priced again, under the new limit.
			f.where.Line = lines[n].number - 1
			return cap(data) - cap(lines[n].text), err
		default:
			f.reject(lines[n].number, err)
			n++
		}
		if lines, requests = lines[n:], requests[n:]; f.Pool.DropRefused {
			lines, requests = f.dropRefused(lines, requests, now.UnixNano())
		}
	}
	return end, nil
}

// gather fills the batch from data, up to the weight that is allowed, and returns
// how much of data it has used. It drops the lines of keys that are known to be refused.
func (f *filter) gather(data []byte, allowed, now int64) (end int) {
	b, skipped := &f.batch, int64(0)
	b.lines, b.requests, b.costs, b.keys = b.lines[:0], b.requests[:0], b.costs[:0], b.keys[:0]
	for end < len(data) && len(b.lines) < maxBatch && skipped < maxSkipped && allowed > 0 {
		text := data[end : end+f.lineEnd(data[end:])]
		it := item.View(text)
		end += len(text)
		f.where.Line++
		keys := f.Pricer.AppendKey(b.keys, &it)
		name := item.View(keys[len(b.keys):]).Text
		var k *key
		if f.Pool.DropRefused {
			if k = f.keys.find(name); now < k.refusedUntil {
				f.keys.dropped(k)
				skipped++
				b.keys = keys[:len(b.keys)]
				continue
			}
		}
		b.keys = keys
		costs := f.each
		if !f.fixed {
			var err error
			if costs, err = f.prices.AddCosts(b.costs[len(b.costs):], &it); err != nil {
				f.reject(f.where.Line, err)
				continue
			}
			b.costs = append(b.costs, costs...)
		}
		b.lines, b.requests = append(b.lines, line{text, f.where.Line, k}), append(b.requests, throttle.Request{Key: name, Costs: costs})
		if f.backlog != nil {
			allowed -= f.weigh(costs)
		}
	}
	f.Progress.Dropped.Add(skipped)
	return end
}

// dropRefused takes out the lines whose keys have been refused since they were gathered.
func (f *filter) dropRefused(lines []line, requests []throttle.Request, now int64) ([]line, []throttle.Request) {
	kept := 0
	for i := range lines {
		if now < lines[i].key.refusedUntil {
			f.keys.dropped(lines[i].key)
			continue
		}
		if kept < i {
			lines[kept], requests[kept] = lines[i], requests[i]
		}
		kept++
	}
	f.Progress.Dropped.Add(int64(len(lines) - kept))
	return lines[:kept], requests[:kept]
}

// decide writes, drops or queues the first of the lines, and returns how many. An ErrCost is about the line after those.
func (f *filter) decide(lines []line, requests []throttle.Request, now int64) (n int, err error) {
	if f.queue != nil && f.queue.comesFirst() {
		if err := f.queue.submit(&lines[0], requests[0]); err != nil {
			return 0, err
		}
		return 1, nil
	}
	b := &f.batch
	b.decisions, err = f.Pool.Limiter.TakeEach(f.ctx, requests, b.decisions[:0])
	for n < len(b.decisions) && b.decisions[n].Allowed {
		n++
	}
	if err := f.writeLines(lines[:n], requests[:n]); err != nil {
		return 0, err
	}
	if n == len(b.decisions) {
		return n, err
	}
	switch refused, d := &lines[n], &b.decisions[n]; {
	case f.Pool.DropRefused:
		f.Progress.Dropped.Add(1)
		f.keys.refused(refused.key, &requests[n], d, now, f.fixed)
	case f.queue != nil:
		err = f.queue.submit(refused, requests[n])
	default:
		if err = f.lineOut.flush(); err == nil {
			_, err = f.take(requests[n].Costs, true)
		}
		if err == nil {
			err = errors.Join(f.writeLines(lines[n:n+1], requests[n:n+1]), f.lineOut.flush())
		}
	}
	if err != nil {
		return n, err
	}
	return n + 1, nil
}

func (f *filter) weigh(costs []throttle.Cost) int64 {
	if f.fixed {
		return 1
	}
	return max(throttle.Request{Costs: costs}.Cost(f.smallest.Unit), 1)
}

func (f *filter) writeLines(lines []line, requests []throttle.Request) error {
	if len(lines) == 0 {
		return nil
	}
	if f.ShowProgress {
		for i := range requests {
			f.Progress.Spent(requests[i].Costs)
		}
	}
	if err := f.lineOut.write(lines...); err != nil || f.backlog == nil {
		return err
	}
	for i := range lines {
		f.backlog.wrote(len(lines[i].text), f.weigh(requests[i].Costs))
	}
	return f.lineOut.flush()
}
