package ledger

import (
	"errors"
	"fmt"
	"slices"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/meter"
	"github.com/thr/thr/throttle/internal/wire"
)

const million = 1_000_000

// A Cost is an amount of one unit. The empty unit is that of plain windows.
type Cost struct {
	Unit   string
	Amount int64
	// Millionths, from 0 to 999,999, adds a fraction. Events and bytes round it up.
	Millionths int64
}

// ErrCost marks a request whose cost is missing, negative or can never fit.
var ErrCost = errors.New("impossible cost")

// ErrNoCost is an ErrCost for a window in a unit that the request states no cost in.
// Every other request of its caller is likely to meet it too.
var ErrNoCost = fmt.Errorf("%w", ErrCost)

// Times returns the cost of n such events. It stops just past the greatest cost.
func (c Cost) Times(n int64) Cost {
	if n > 0 && c.Amount > spec.MaxCount/n {
		return Cost{Unit: c.Unit, Amount: spec.MaxCount + 1}
	}
	fraction := n % million * c.Millionths
	return Cost{c.Unit, c.Amount*n + n/million*c.Millionths + fraction/million, fraction % million}
}

// Plus returns the sum, in c's unit.
func (c Cost) Plus(other Cost) Cost {
	fraction := c.Millionths + other.Millionths
	return Cost{c.Unit, c.Amount + other.Amount + fraction/million, fraction % million}
}

// String writes the cost as a spec would.
func (c Cost) String() string { return spec.FormatAmount(c.Amount, c.Millionths, c.Unit) }

func (c Cost) roundedUp() int64 { return c.Amount + min(c.Millionths, 1) }

// costOf returns the entry for a unit, and whether there is one. An event costs 1 unless stated.
func costOf(costs []Cost, unit string) (Cost, bool) {
	for _, c := range costs {
		if c.Unit == unit {
			return c, true
		}
	}
	if unit == "" {
		return Cost{Amount: 1}, true
	}
	return Cost{Unit: unit}, false
}

// CostIn returns the cost in a unit, rounded up.
func CostIn(costs []Cost, unit string) int64 {
	c, _ := costOf(costs, unit)
	return c.roundedUp()
}

// ticksIn returns what costs spend in a rule.
func ticksIn(r *meter.Rule, costs []Cost) int64 {
	if len(costs) == 0 || r.Kind == meter.Places {
		return r.Event
	}
	c, _ := costOf(costs, r.Window.Unit)
	return r.Amount(c.Amount, c.Millionths)
}

// costFrom is the reverse of ticksIn.
func costFrom(r *meter.Rule, ticks int64) Cost {
	whole, millionths := r.Units(ticks)
	return Cost{r.Window.Unit, whole, millionths}
}

// smallest returns the cost in its unit's smallest steps: millionths, or whole events and bytes.
func (c Cost) smallest() int64 {
	if spec.Fractional(c.Unit) {
		return min(c.Amount, meter.MaxAmount/million)*million + c.Millionths
	}
	return c.roundedUp()
}

func hasUnit(costs []Cost, unit string) bool {
	return slices.ContainsFunc(costs, func(c Cost) bool { return c.Unit == unit })
}

// withEvent adds the cost that an event has unless it is stated.
func withEvent(costs []Cost) []Cost {
	if hasUnit(costs, "") {
		return costs
	}
	return append(slices.Clip(costs), Cost{Amount: 1})
}

// CheckCosts returns an ErrCost if any amount is out of range.
func CheckCosts(costs []Cost) error {
	for _, c := range costs {
		if c.Amount < 0 || c.Amount > spec.MaxCount || c.Millionths < 0 || c.Millionths >= million {
			return fmt.Errorf("%w: %s is not between 0 and 10^15", ErrCost, c)
		}
	}
	return nil
}

func costFields(w *wire.Wire, costs *[]Cost) {
	for c := range wire.Each(w, costs) {
		w.Text(&c.Unit)
		w.Ints(&c.Amount, &c.Millionths)
	}
}
