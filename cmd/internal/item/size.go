package item

import (
	"strconv"

	"github.com/thr/thr/throttle"
)

// OfSize is Of for data of which only the length is known. It reports false
// unless the cost is a size.
func (c *Cost) OfSize(bytes int64) (throttle.Cost, bool) {
	if c.Selector == nil || c.Selector.kind != selectSize {
		return throttle.Cost{}, false
	}
	n := int64(max(c.Selector.n, 1))
	cost, err := c.amount(strconv.FormatInt((bytes+n-1)/n, 10))
	return cost, err == nil
}
