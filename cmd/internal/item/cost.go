package item

import (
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
	if star := strings.LastIndexByte(flag, '*'); star > 0 && looksLikeNumber(flag[star+1:]) {
		c.factor, err = parseNumber(flag[star+1:])
		if err != nil {
			return c, fmt.Errorf("factor %w", err)
		}
		flag = flag[:star]
	}
	flag = strings.TrimSpace(flag)
	if flag == "" || strings.ContainsRune("+-.0123456789", rune(flag[0])) {
		c.fixed, err = c.amount(flag)
	} else {
		c.Selector, err = ParseSelector(flag)
	}
	return c, err
}

// looksLikeNumber reports whether text is meant as a number, even if it is not a valid one.
func looksLikeNumber(text string) bool {
	return strings.Trim(text, "+-.,_0123456789eE ") == "" && strings.ContainsAny(text, "0123456789")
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
// the selector finds is no number, or if the item is too deep to look into.
func (c *Cost) Of(it *Item) (cost throttle.Cost, found bool, err error) {
	if c.Selector == nil {
		return c.fixed, true, nil
	}
	number, found := c.Selector.Of(it)
	if !found {
		return cost, false, c.Selector.checkDepth(it)
	}
	cost, err = c.amount(number)
	if it.Table != nil && it.Table.Separator == ';' && mayBeThousands(number) {
		err = fmt.Errorf(`"%s" is unclear, since files with semicolons often use a point as the thousands separator; write it without one, or with a fourth decimal`, number)
	}
	if err != nil {
		return cost, true, fmt.Errorf("cost at %s: %w", c.Selector, err)
	}
	return cost, true, nil
}

// mayBeThousands reports whether a number is written like 1.200.
func mayBeThousands(number string) bool {
	whole, fraction, _ := strings.Cut(number, ".")
	return looksLikeNumber(whole) && len(whole) <= 3 && whole[0] != '0' && looksLikeNumber(fraction) && len(fraction) == 3
}

// charge is Of for an item that is to be run. One with nothing to read, such as
// a blank line or a request without a body, counts as 1 and is never free.
func (c *Cost) charge(it *Item) (throttle.Cost, error) {
	cost, found, err := c.Of(it)
	switch {
	case err != nil, found && (!c.bySize() || c.Selector.source(it) != ""):
		return cost, err
	case strings.TrimSpace(content(c.Selector.source(it))) == "":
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
		return cost, err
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
	if looksLikeNumber(number) && (strings.Contains(number, ",") || strings.Count(number, ".") > 1) {
		return fmt.Errorf(`"%s" is not a number; use a point as the decimal separator, and no thousands separator`, text.Brief(number))
	}
	return fmt.Errorf(`"%s" is not a number from 0 to 10^15`, text.Brief(number))
}

// parseNumber reads a decimal such as 1200, 0.002 or 1e-3 exactly.
func parseNumber(written string) (*big.Rat, error) {
	number := strings.ReplaceAll(strings.TrimSpace(written), "_", "")
	// A float bounds the exponent, which big.Rat would expand in full.
	f, err := strconv.ParseFloat(number, 64)
	if err != nil || !looksLikeNumber(number) || len(number) > 100 || f < 0 || f > spec.MaxCount {
		return nil, notAnAmount(written)
	}
	n := new(big.Rat)
	if f > 0 {
		n.SetString(number) // it takes every decimal that ParseFloat does
	}
	return n, nil
}
