// Package busiest counts events by key, in bounded memory, to name the keys
// that have the most.
package busiest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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
type Counts struct{ counts map[string]int64 }

// Add counts n events of a key.
func (c *Counts) Add(key string, n int64) {
	if len(c.counts) >= MaxKeys {
		for _, k := range c.Top(MaxKeys)[MaxKeys/2:] {
			delete(c.counts, k.Key)
		}
	} else if c.counts == nil {
		c.counts = map[string]int64{}
	}
	c.counts[key] += n
}

// Len returns the number of keys.
func (c *Counts) Len() int { return len(c.counts) }

// Top returns up to n keys, the busiest first.
func (c *Counts) Top(n int) []Key {
	keys := make([]Key, 0, len(c.counts))
	for key, count := range c.counts {
		keys = append(keys, Key{key, count})
	}
	slices.SortFunc(keys, func(a, b Key) int {
		if a.Count != b.Count {
			return cmp.Compare(b.Count, a.Count)
		}
		return strings.Compare(a.Key, b.Key)
	})
	return keys[:min(n, len(keys))]
}

// Name returns the key as it may appear in a message.
func (k Key) Name() string { return cmp.Or(text.Shorten(text.Brief(k.Key), 40), "(no key)") }

func (k Key) String() string { return fmt.Sprintf("%s (%s)", k.Name(), humanize.Comma(k.Count)) }
