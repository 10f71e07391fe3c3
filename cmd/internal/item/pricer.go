package item

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
)

// maxKey is the longest key that is kept whole.
const maxKey = 256

// A Pricer turns an item into a request for a slot. It is safe for concurrent use.
type Pricer struct {
	// By picks the key. Without it, every item has Key.
	By    *Selector
	Key   string
	Costs []Cost

	hit, missed atomic.Bool
}

// ParseBy reads one more --by, and returns the selector for all of them as one key.
func (p *Pricer) ParseBy(flag string) (*Selector, error) {
	s, err := ParseSelector(flag)
	if err != nil || p.By == nil {
		return s, err
	}
	parts := p.By.parts
	if parts == nil {
		parts = []*Selector{p.By}
	}
	return &Selector{text: p.By.text + " --by " + flag, kind: selectAll, parts: append(parts, s)}, nil
}

// MissedAll reports whether By has been tried, and has never matched.
func (p *Pricer) MissedAll() bool { return p.missed.Load() && !p.hit.Load() }

// Fixed reports whether every item costs the same.
func (p *Pricer) Fixed() bool {
	return !slices.ContainsFunc(p.Costs, func(c Cost) bool { return c.Selector != nil })
}

// NeedsBody reports whether the key or a cost comes from a request's body.
func (p *Pricer) NeedsBody() bool {
	return p.By != nil && p.By.OfBody() ||
		slices.ContainsFunc(p.Costs, func(c Cost) bool { return c.Selector != nil && c.Selector.OfBody() })
}

// Price returns the item's key and costs. They share no memory with the item.
func (p *Pricer) Price(it *Item) (req throttle.Request, err error) {
	req.Key = strings.Clone(p.KeyOf(it))
	if p.By != nil && req.Key == "" {
		err = p.By.checkDepth(it)
	}
	if err == nil {
		req.Costs, err = p.AddCosts(nil, it)
	}
	return req, err
}

// KeyOf returns the item's key, which may share its memory. Items that By misses have the empty key.
func (p *Pricer) KeyOf(it *Item) string {
	if p.By == nil {
		return p.Key
	}
	key, found := p.By.Of(it)
	if !p.hit.Load() {
		p.missed.Store(true)
		p.hit.CompareAndSwap(false, found)
	}
	switch {
	case !found:
		return ""
	case len(key) > maxKey:
		return fmt.Sprintf("%s %x", text.Brief(key), sha256.Sum256([]byte(key)))
	}
	return key
}

// AddCosts adds the item's costs to a list that has one entry a unit.
func (p *Pricer) AddCosts(costs []throttle.Cost, it *Item) ([]throttle.Cost, error) {
	for i := range p.Costs {
		cost, err := p.Costs[i].charge(it)
		if err != nil {
			return nil, err
		}
		costs = AddCost(costs, cost)
	}
	return costs, nil
}

// AddCost adds one cost to a list that has one entry a unit.
func AddCost(costs []throttle.Cost, cost throttle.Cost) []throttle.Cost {
	for i := range costs {
		if costs[i].Unit == cost.Unit {
			costs[i] = costs[i].Plus(cost)
			return costs
		}
	}
	return append(costs, cost)
}
