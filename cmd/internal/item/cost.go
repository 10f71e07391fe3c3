package item

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// A Cost is one --cost or --actual: an amount of a unit, fixed or picked from text.
type Cost struct {
	Unit string
	// Selector is nil if the amount is fixed.
	Selector *Selector

	fixed  throttle.Cost
	factor *big.Rat // nil is 1
}

// ParseCost reads [UNIT=]N or [UNIT=]SELECTOR, and then perhaps *FACTOR.
func ParseCost(flag string) (c Cost, err error) {
	if unit, value, named := strings.Cut(flag, "="); named && !strings.Contains(unit, ":") {
		c.Unit, flag = spec.Unit(unit), value
	}
	// A star with no number after it belongs to a pattern or a path.
	if star := strings.LastIndexByte(flag, '*'); star > 0 {
		factor := strings.TrimSpace(flag[star+1:])
		if c.factor, err = parseNumber(factor); err == nil {
			flag = flag[:star]
		} else if factor != "" && strings.Trim(factor, "+-.,0123456789") == "" && strings.ContainsAny(factor, "0123456789") {
			return c, fmt.Errorf(`factor "%s" is %w`, factor, err)
		}
	}
	if flag = strings.TrimSpace(flag); flag == "" || strings.ContainsRune("+-.0123456789", rune(flag[0])) {
		c.fixed, err = c.amount(flag)
	} else {
		c.Selector, err = ParseSelector(flag)
	}
	return c, err
}

// SizeInBytes is the cost that a window in bytes has unless one is given.
func SizeInBytes() Cost {
	c, _ := ParseCost("bytes=size") // it is valid
	return c
}

// bySize reports whether the cost is size or size/N, with any factor.
func (c *Cost) bySize() bool { return c.Selector != nil && c.Selector.kind == selectSize }

// IsSize reports whether the cost is exactly the item's length.
func (c *Cost) IsSize() bool { return c.bySize() && c.Selector.n == 1 && c.factor == nil }

// OfSize is Of for data of which only the length is known. It reports false
// unless the cost is a size.
func (c *Cost) OfSize(bytes int64) (throttle.Cost, bool) {
	if !c.bySize() {
		return throttle.Cost{}, false
	}
	cost, err := c.amount(strconv.FormatInt(c.Selector.size(bytes), 10))
	return cost, err == nil
}

// Of returns the amount, and whether the item has one. It is an error if what
// the selector finds is no number.
func (c *Cost) Of(it *Item) (cost throttle.Cost, found bool, err error) {
	switch {
	case c.Selector == nil:
		return c.fixed, true, nil
	case c.bySize() && c.factor == nil:
		return throttle.Cost{Unit: c.Unit, Amount: c.Selector.size(int64(len(it.data())))}, true, nil
	}
	number, found := c.Selector.Of(it)
	if !found {
		return cost, false, nil
	}
	if cost, err = c.amount(number); err != nil {
		return cost, true, fmt.Errorf("cost at %s: %w", c.Selector, err)
	}
	return cost, true, nil
}

// charge is Of for an item that is to be run. One with nothing to read, such as
// a blank line or a request without a body, counts as 1 and is never free.
func (c *Cost) charge(it *Item) (throttle.Cost, error) {
	cost, found, err := c.Of(it)
	switch {
	case found && (!c.bySize() || it.data() != ""):
		return cost, err
	case strings.TrimSpace(content(it.data())) == "":
		return c.amount("1")
	}
	return cost, fmt.Errorf("no cost at %s", c.Selector)
}

// amount returns a decimal number times the factor. What is finer than a millionth rounds up.
func (c *Cost) amount(number string) (cost throttle.Cost, err error) {
	if n, err := strconv.ParseUint(number, 10, 49); err == nil && c.factor == nil {
		return throttle.Cost{Unit: c.Unit, Amount: int64(n)}, nil
	}
	n, err := parseNumber(number)
	if err != nil {
		return cost, notAnAmount(number)
	}
	if c.factor != nil {
		n.Mul(n, c.factor)
	}
	whole, millionths, fits := spec.Split(n)
	if !fits {
		return cost, notAnAmount(number)
	}
	return throttle.Cost{Unit: c.Unit, Amount: whole, Millionths: millionths}, nil
}

func notAnAmount(number string) error {
	return fmt.Errorf(`"%s" is %w`, text.Brief(number), errNotAnAmount)
}

var errNotAnAmount = errors.New("not a number from 0 to 10^15")

// parseNumber reads a decimal such as 1200, 0.002 or 1e-3 exactly.
func parseNumber(number string) (*big.Rat, error) {
	number = strings.ReplaceAll(strings.TrimSpace(number), "_", "")
	// A float bounds the exponent, which big.Rat would expand in full.
	f, err := strconv.ParseFloat(number, 64)
	if err == nil && 0 <= f && f <= spec.MaxCount && len(number) <= 100 && !strings.ContainsAny(number, "xX") {
		if f == 0 {
			return new(big.Rat), nil
		} else if n, ok := new(big.Rat).SetString(number); ok {
			return n, nil
		}
	}
	return nil, errNotAnAmount
}
