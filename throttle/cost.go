package throttle

import (
	"errors"
	"fmt"

	"github.com/thr/thr/spec"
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

// costIn returns the cost in a unit, rounded up.
func costIn(costs []Cost, unit string) int64 {
	c, _ := costOf(costs, unit)
	return c.roundedUp()
}
