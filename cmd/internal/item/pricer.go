package item

import (
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// A Cost is one --cost: an amount of a unit, fixed or picked from each item.
type Cost struct {
	Unit     string
	Amount   int64
	Selector *Selector
}

// ParseCost reads [UNIT=]N or [UNIT=]SELECTOR.
func ParseCost(flag string) (c Cost, err error) {
	if unit, value, named := strings.Cut(flag, "="); named && !strings.Contains(unit, ":") {
		c.Unit, flag = spec.Unit(unit), value
	}
	if flag = strings.TrimSpace(flag); flag == "" || strings.ContainsRune("+-.0123456789", rune(flag[0])) {
		c.Amount, err = parseAmount(flag)
	} else {
		c.Selector, err = ParseSelector(flag)
	}
	return c, err
}

// parseAmount rounds a fraction up, so that a cost is never understated.
func parseAmount(number string) (int64, error) {
	n, err := strconv.ParseFloat(strings.ReplaceAll(strings.TrimSpace(number), "_", ""), 64)
	if err != nil || !(0 <= n && n <= spec.MaxCount) {
		return 0, fmt.Errorf(`"%s" is not a number from 0 to 10^15`, text.Brief(number))
	}
	return int64(math.Ceil(n)), nil
}

// A Pricer turns an item into a request for a slot.
type Pricer struct {
	// By picks the key. Without it, every item has Key.
	By    *Selector
	Key   string
	Costs []Cost

	hit, missed atomic.Bool
}

// MissedAll reports whether By has been tried, and has never matched.
func (p *Pricer) MissedAll() bool { return p.missed.Load() && !p.hit.Load() }

// Fixed reports whether every item costs the same.
func (p *Pricer) Fixed() bool {
	return !slices.ContainsFunc(p.Costs, func(c Cost) bool { return c.Selector != nil })
}

// Request returns the item's key and costs.
func (p *Pricer) Request(item string) (throttle.Request, error) {
	costs, err := p.AppendCosts(nil, item)
	return throttle.Request{Key: p.KeyOf(item), Costs: costs}, err
}

// maxKey is the longest key that is kept whole.
const maxKey = 256

// KeyOf returns the item's key. Items that the selector misses share the empty one.
func (p *Pricer) KeyOf(item string) string {
	if p.By == nil {
		return p.Key
	}
	key, found := p.By.Pick(item)
	if !p.hit.Load() {
		p.missed.Store(true)
		p.hit.CompareAndSwap(false, found)
	}
	if len(key) > maxKey {
		return fmt.Sprintf("%s %x", text.Brief(key), sha256.Sum256([]byte(key)))
	}
	// A key outlives its item, and must not keep all of it in memory.
	return strings.Clone(key)
}

// AppendCosts adds the item's costs to an empty list, one entry a unit.
func (p *Pricer) AppendCosts(costs []throttle.Cost, item string) ([]throttle.Cost, error) {
	for _, c := range p.Costs {
		amount, err := c.of(item)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(costs, func(sum throttle.Cost) bool { return sum.Unit == c.Unit }); i >= 0 {
			costs[i].Amount += amount
		} else {
			costs = append(costs, throttle.Cost{Unit: c.Unit, Amount: amount})
		}
	}
	return costs, nil
}

func (c Cost) of(item string) (int64, error) {
	switch {
	case c.Selector == nil:
		return c.Amount, nil
	case c.Selector.divisor > 0:
		return c.Selector.size(item), nil
	}
	number, found := c.Selector.Pick(item)
	if !found && strings.TrimSpace(content(item)) == "" {
		return 0, nil // a blank line, which only lines passes on
	} else if !found {
		return 0, fmt.Errorf("no cost at %s", c.Selector)
	}
	amount, err := parseAmount(number)
	if err != nil {
		return 0, fmt.Errorf("cost at %s: %w", c.Selector, err)
	}
	return amount, nil
}
