package console

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/thr/thr/cmd/internal/busiest"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
)

const (
	// dropReports is how often dropped items are mentioned during a run.
	dropReports = 10 * time.Second
	namedKeys   = 3
)

// drops says whose items were dropped.
type drops struct {
	mu   sync.Mutex
	keys busiest.Counts
	// newKeys counts those that were dropped because too many keys were live.
	newKeys atomic.Int64
}

// DropCounter returns a function that counts one dropped item of a key. Keeping it
// spares a look-up for each.
func (p *Progress) DropCounter(key string, cause throttle.Cause) func() {
	p.drops.mu.Lock()
	defer p.drops.mu.Unlock()
	ofKey := p.drops.keys.Of(key)
	return func() {
		p.Dropped.Add(1)
		ofKey.Add(1)
		if cause == throttle.TooManyKeys {
			p.drops.newKeys.Add(1)
		}
	}
}

// detail returns what follows a count of dropped items.
func (d *drops) detail() (detail string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if top := d.keys.Top(namedKeys); len(top) > 1 || len(top) == 1 && top[0].Key != "" {
		names := make([]string, len(top))
		for i, k := range top {
			names[i] = k.String()
		}
		detail = "; dropped from " + strings.Join(names, ", ")
		if others := d.keys.Len() - len(top); others > 0 {
			detail += " and " + text.Count(int64(others), "other key")
		}
	}
	if n := d.newKeys.Load(); n > 0 {
		detail += fmt.Sprintf("; %s dropped because --max-keys left no room for a new key", humanize.Comma(n))
	}
	return detail
}

// Report keeps line up if shown, and otherwise says now and then how many items
// were dropped, until stop is called.
func (p *Progress) Report(c *Console, shown bool, line func(width int) string) (stop func()) {
	p.line.Store(&line)
	if shown {
		return c.show(line)
	}
	var reported int64
	return every(dropReports, func() {
		if n := p.Dropped.Load(); n > reported {
			c.Note(fmt.Sprintf("%s dropped in the last %v, %s in all%s", humanize.Comma(n-reported), dropReports, humanize.Comma(n), p.drops.detail()))
			reported = n
		}
	})
}
