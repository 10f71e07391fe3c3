package filter

import (
	"bytes"
	"errors"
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
	byCount method = iota // as many lines as there is room for, since all cost the same
	byBytes               // as many bytes as there is room for
	byLine                // one line, which has its own key or cost
)

// A plan is how to meet the windows that are in force. They change when
// someone sets the budget's limit.
type plan struct {
	windows []spec.Window
	method  method
	// prices is the Pricer, with a cost for byte windows that came later.
	prices *item.Pricer
	// each is the cost of one line, if all cost the same.
	each  []throttle.Cost
	fixed bool
	// perSecond is how many such lines, or under byBytes how many bytes, the windows allow in the long run.
	perSecond float64
	// smallest is the window with the lowest count, and shortest the least period.
	smallest spec.Window
	shortest time.Duration

	backlog *backlog
	// lockstep is made at the first line, if needsLockstep: the budget's mode is known by then.
	lockstep      *lockstep
	needsLockstep bool
	// trip is how long the store last took to grant a batch.
	trip time.Duration
	// Until slowReaderUntil, no slots are taken ahead of the reader.
	slowReaderUntil time.Time
}

func (f *filter) makePlan() (err error) {
	windows := f.Pool.Limiter.Windows()
	p := plan{windows: windows, prices: f.Pricer, smallest: spec.Window{Count: spec.MaxCount}, shortest: spec.MaxPeriod}
	inBytes := 0
	for _, w := range windows {
		if w.Unit == spec.Bytes {
			inBytes++
		}
		if !w.Timed() {
			continue
		}
		if p.shortest = min(p.shortest, w.Period); w.Count < p.smallest.Count {
			p.smallest = w
		}
	}
	costs := f.Pricer.Costs
	if inBytes > 0 && !slices.ContainsFunc(costs, func(c item.Cost) bool { return c.Unit == spec.Bytes }) {
		costs = append(slices.Clip(costs), item.SizeInBytes())
		p.prices = &item.Pricer{Costs: costs}
	}
	allowance := p.smallest.Count / 100
	if p.fixed = p.prices.Fixed(); p.fixed {
		if p.each, err = wholeCosts(p.prices); err != nil {
			return err
		}
		allowance /= max(throttle.Request{Costs: p.each}.Cost(p.smallest.Unit), 1)
		p.perSecond = perSecond(windows, p.each)
	}
	switch {
	case f.queue != nil || f.Pricer.By != nil:
		p.method = byLine
	case p.fixed:
	case inBytes == len(windows) && !f.Pool.DropRefused && len(costs) == 1 && costs[0].Unit == spec.Bytes && costs[0].IsSize():
		p.method, p.perSecond = byBytes, perSecond(windows, []throttle.Cost{{Unit: spec.Bytes, Amount: 1}})
	default:
		p.method = byLine
	}
	f.plan = p
	f.Progress.Follow(windows)
	f.keys.forgetRefusals()
	f.boundBacklog(allowance)
	return f.checkAbbreviations()
}

func perSecond(windows []spec.Window, each []throttle.Cost) float64 {
	rate := math.Inf(1)
	for _, w := range windows {
		if cost := (throttle.Request{Costs: each}).Cost(w.Unit); cost > 0 && w.Timed() {
			rate = min(rate, float64(w.Count)/float64(cost)/w.Period.Seconds())
		}
	}
	return rate
}

// wholeCosts returns what each line is charged. Events and bytes round up for
// each line, not once for a batch of them.
func wholeCosts(p *item.Pricer) ([]throttle.Cost, error) {
	costs, err := p.AddCosts(nil, &item.Item{})
	costs = item.AddCost(costs, throttle.Cost{Amount: 0})
	for i, c := range costs {
		if c.Unit == "" && !slices.ContainsFunc(p.Costs, func(c item.Cost) bool { return c.Unit == "" }) {
			costs[i].Amount = 1
		} else if c.Unit == "" || c.Unit == spec.Bytes {
			costs[i] = throttle.Cost{Unit: c.Unit, Amount: throttle.Request{Costs: costs}.Cost(c.Unit)}
		}
	}
	return costs, err
}

func (f *filter) boundBacklog(allowance int64) {
	p := pipe.Of(f.Console.Out)
	if p == nil || f.Pool.DropRefused {
		return
	}
	if p.Widen(); allowance < pipe.Capacity && f.queue == nil {
		f.backlog = &backlog{pipe: p, allowance: max(allowance, 1)}
		f.needsLockstep = allowance <= 1 && f.method == byCount
	}
}

// release lets some of the data go or drops it, and returns how much. That may
// be nothing, if the limit has changed.
func (f *filter) release(data []byte) (n int, err error) {
	switch f.method {
	case byCount:
		n, err = f.releaseLines(data)
	case byBytes:
		n, err = f.releaseBytes(data)
	default:
		n, err = f.releaseEach(data)
	}
	if (err == nil || errors.Is(err, throttle.ErrCost)) && f.limitChanged() {
		return n, errors.Join(f.lineOut.flush(), f.makePlan())
	}
	if err != nil && f.ctx.Err() != nil {
		return n, ErrUnread
	}
	return n, err
}

// lookUpLimit has the limiter read the budget's own limit, as each decision does.
func (f *filter) lookUpLimit() error {
	_, err := f.Pool.Limiter.Remaining(f.ctx, f.Pricer.Key)
	return err
}

func (f *filter) limitChanged() bool {
	return !slices.Equal(f.windows, f.Pool.Limiter.Windows())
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
