// Package busiest counts events by key, in bounded memory, to name the keys
// that have the most.
package busiest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/thr/thr/cmd/internal/text"
)

// MaxKeys is how many keys are counted exactly. Past it the quieter half is
// forgotten, so a count may be low.
const MaxKeys = 200_000

// A Key is one key's count.
type Key struct {
	Key   string `json:"key"`
	Count int64  `json:"count"`
}

// Counts is empty at its zero value. It is not safe for concurrent use.
type Counts struct{ counts map[string]*atomic.Int64 }

// Add counts n events of a key.
func (c *Counts) Add(key string, n int64) { c.Of(key).Add(n) }

// Of returns a key's counter, which any goroutine may add to.
func (c *Counts) Of(key string) *atomic.Int64 {
	if count := c.counts[key]; count != nil {
		return count
	}
	if len(c.counts) >= MaxKeys {
		for _, k := range c.Top(MaxKeys)[MaxKeys/2:] {
			delete(c.counts, k.Key)
		}
	} else if c.counts == nil {
		c.counts = map[string]*atomic.Int64{}
	}
	count := &atomic.Int64{}
	c.counts[strings.Clone(key)] = count
	return count
}

// Len returns the number of keys.
func (c *Counts) Len() int { return len(c.counts) }

// Top returns up to n keys, the busiest first.
func (c *Counts) Top(n int) []Key {
	keys := make([]Key, 0, len(c.counts))
	for key, count := range c.counts {
		keys = append(keys, Key{key, count.Load()})
	}
	slices.SortFunc(keys, func(a, b Key) int { return cmp.Or(cmp.Compare(b.Count, a.Count), strings.Compare(a.Key, b.Key)) })
	return keys[:min(n, len(keys))]
}

// Name returns the key as it may appear in a message.
func (k Key) Name() string { return cmp.Or(text.Shorten(text.Brief(k.Key), 40), "(no key)") }

func (k Key) String() string { return fmt.Sprintf("%s (%s)", k.Name(), humanize.Comma(k.Count)) }
