package filter

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/pipe"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// A method is how much of the input one decision covers.
type method uint8

const (
	byLine  method = iota // one line, which has its own key or cost
	byCount               // as many lines as there is room for, since all cost the same
	byBytes               // as many bytes as there is room for
)

// A plan is how to meet the windows that are in force. They change when
// someone sets the budget's limit.
type plan struct {
	windows []spec.Window
	// units are those of all the budget's windows, including other keys' own.
	units []string
	// capacity is the least that any of windows holds.
	capacity int64

	method method
	// prices is the Pricer, with a cost for byte windows that came later.
	prices *item.Pricer
	// each is the cost of one line if all cost the same, and of one byte under byBytes.
	each throttle.Request
	// perSecond is how many of those the windows allow in the long run.
	perSecond float64
	// smallest is the window with the lowest count. shortest and longest are periods.
	smallest          spec.Window
	shortest, longest time.Duration

	backlog  *backlog
	lockstep *lockstep
	refusals refusals

	// These are for taking many slots in one decision.
	shortBatches *throttle.Limiter // nil until the limit cuts a batch short
	// trip is how long the store last took to grant a batch.
	trip time.Duration
	// Until slowReaderUntil, no slots are taken ahead of the reader.
	slowReaderUntil time.Time
}

// lookUpLimit reads the windows that bind the filter's key, and makes a new plan if they have changed.
func (f *filter) lookUpLimit() (changed bool, err error) {
	left, err := f.limiter.Remaining(f.ctx, f.Pricer.Key)
	if err != nil {
		return false, err
	}
	p := plan{
		units: f.limiter.Units(), prices: f.Pricer, each: throttle.Request{Key: f.Pricer.Key},
		perSecond: math.Inf(1), capacity: spec.MaxCount, smallest: spec.Window{Count: spec.MaxCount}, shortest: spec.MaxPeriod,
	}
	for _, r := range left {
		p.windows = append(p.windows, *r.Window)
		p.capacity = min(p.capacity, int64(r.Capacity))
	}
	if f.prices != nil && slices.Equal(p.windows, f.windows) && slices.Equal(p.units, f.units) && p.capacity == f.capacity {
		return false, nil
	}
	f.plan = p
	return true, f.completePlan()
}

func (f *filter) completePlan() error {
	if err := f.chooseMethod(); err != nil {
		return err
	}
	for _, w := range f.windows {
		if !w.Timed() {
			continue
		}
		f.shortest, f.longest = min(f.shortest, w.Period), max(f.longest, w.Period)
		f.perSecond = min(f.perSecond, float64(w.Count)/float64(f.each.Cost(w.Unit))/w.Period.Seconds())
		if w.Count < f.smallest.Count {
			f.smallest = w
		}
	}
	f.Progress.Follow(f.windows)
	f.boundBacklog()
	return f.checkAbbreviations()
}

func (f *filter) chooseMethod() (err error) {
	inBytes := 0
	for _, w := range f.windows {
		if w.Unit == spec.Bytes {
			inBytes++
		}
	}
	// A line may meet its key's own limit on bytes, or in the queue one that is set while it waits.
	needsSize := inBytes > 0 || f.Pricer.By != nil && slices.Contains(f.units, spec.Bytes) || f.queue != nil && f.limiter.Budget().Store != nil
	if needsSize && !slices.ContainsFunc(f.Pricer.Costs, func(c item.Cost) bool { return c.Unit == spec.Bytes }) {
		f.prices = &item.Pricer{Costs: append(slices.Clip(f.Pricer.Costs), item.SizeInBytes())}
	}
	switch costs := f.prices.Costs; {
	case f.queue != nil || f.Pricer.By != nil:
	case f.prices.Fixed():
		f.method = byCount
		f.each.Costs, err = f.prices.AddCosts(nil, &item.Item{})
	case inBytes == len(f.windows) && !f.Pool.DropRefused && len(costs) == 1 && costs[0].Unit == spec.Bytes && costs[0].IsSize():
		f.method = byBytes
		f.each.Costs = []throttle.Cost{{Unit: spec.Bytes, Amount: 1}, {}}
	}
	return err
}

// boundBacklog lets a hundredth of the smallest count lie unread in a pipe.
func (f *filter) boundBacklog() {
	p := pipe.Of(f.Console.Out)
	if p == nil || f.Pool.DropRefused {
		return
	}
	p.Widen()
	allowance := f.smallest.Count / 100 / max(f.each.Cost(f.smallest.Unit), 1)
	if allowance >= pipe.Capacity || f.queue != nil {
		return
	}
	f.backlog = &backlog{pipe: p, allowance: max(allowance, 1)}
	if allowance <= 1 && f.method == byCount {
		f.lockstep = &lockstep{}
	}
}

// startsAsBinary reports whether the start of an input is that of binary data.
func startsAsBinary(start []byte) bool {
	const examined = 8 << 10
	return bytes.IndexByte(start[:min(len(start), examined)], 0) >= 0
}

// checkAbbreviations refuses 1M/s, as one would write for pv, on binary input.
func (f *filter) checkAbbreviations() error {
	i := slices.IndexFunc(f.windows, func(w spec.Window) bool { return w.Abbreviated })
	if i < 0 || !f.binary || f.Terminator == 0 || len(f.prices.Costs) > 0 || f.Pricer.By != nil {
		return nil
	}
	return text.WithHint(fmt.Errorf("the input is binary, and the spec counts lines (%s), so it would hardly limit anything", f.windows[i]),
		text.BytesOrLines(f.windows[i]))
}
