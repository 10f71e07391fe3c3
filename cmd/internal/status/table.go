// Package status shows the state of a budget, as a table or as JSON.
package status

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
)

const barWidth = 16

type table struct {
	lines strings.Builder
	now   time.Time
}

// WriteTable writes a budget's status for people, and a blank line after it.
func WriteTable(out io.Writer, name string, s *throttle.Status, colour bool) error {
	t := &table{now: s.At}
	title, level := text.Printable(name), s.Pressure.String()
	if colour {
		title = "\x1b[1m" + title + "\x1b[0m"
		level = [...]string{"\x1b[32m", "\x1b[32m", "\x1b[33m", "\x1b[33m", "\x1b[31m"}[s.Pressure] + level + "\x1b[0m"
	}
	fmt.Fprintf(&t.lines, "%s: next slot %s, pressure %s", title, t.when(s.NextAt), level)
	if s.Policy.Mode != throttle.Sliding {
		fmt.Fprintf(&t.lines, ", mode %s", s.Policy.Mode)
	}
	if !s.PausedUntil.IsZero() {
		fmt.Fprintf(&t.lines, "\n  paused until %s", text.Clock(s.PausedUntil))
	}
	if t.lines.WriteString("\n"); len(s.Windows)+len(s.Hosts) > 0 {
		t.lines.WriteString("  WINDOW\tUSED\tREMAINING\tNEXT SLOT\tRESETS\n")
	}
	for _, w := range s.Windows {
		label := w.Window.String()
		if w.PerKey {
			label += " per key"
		}
		t.window(label, w)
	}
	t.hosts(s.Hosts)
	if len(s.Busiest) > 0 {
		fmt.Fprintf(&t.lines, "  BUSIEST OF %s\t\t\t\t\n", strings.ToUpper(text.Count(s.Keys, "key")))
	}
	for _, k := range s.Busiest {
		fullest := k.Windows[0]
		for _, w := range k.Windows {
			if share(w.Used, w.Window.Count) > share(fullest.Used, fullest.Window.Count) {
				fullest = w
			}
		}
		fullest.NextAt = k.NextAt
		t.window(text.Shorten(text.Printable(cmp.Or(k.Key, "(no key)")), 32), fullest)
	}

	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(columns, t.lines.String()+"\n"); err != nil {
		return err
	}
	return columns.Flush()
}

func (t *table) window(label string, w throttle.WindowStatus) {
	t.row(label, w.Used, w.Window.Count, w.Remaining, w.NextAt, w.ResetAt)
}

func (t *table) hosts(hosts []throttle.HostStatus) {
	for _, h := range hosts {
		host := text.Shorten(text.Printable(cmp.Or(h.Host, "server")), 32)
		for _, q := range h.Quotas {
			next, reset := h.Until, t.now.Add(q.Reset)
			if q.Remaining == 0 && reset.After(next) {
				next = reset
			}
			label := host
			if len(h.Quotas) > 1 {
				label += " " + text.Printable(q.Name)
			}
			t.row(label, q.Limit-q.Remaining, q.Limit, q.Remaining, next, reset)
		}
		if len(h.Quotas) == 0 {
			fmt.Fprintf(&t.lines, "  %s\tasked for a wait\t\t%s\t\n", host, t.when(h.Until))
		}
	}
}

func (t *table) row(label string, used, limit, remaining int64, next, reset time.Time) {
	usage := "limit not stated"
	if limit > 0 {
		used = max(used, 0)
		// Any use shows, and only a window with nothing left looks full.
		filled := min(int(math.Ceil(share(used, limit)*barWidth)), barWidth-int(min(remaining, 1)))
		usage = strings.Repeat("█", filled) + strings.Repeat("░", barWidth-filled) + " " + humanize.Comma(used)
	}
	resets := "-"
	if reset.After(t.now) {
		resets = t.when(reset)
	}
	fmt.Fprintf(&t.lines, "  %s\t%s\t%s\t%s\t%s\n", label, usage, humanize.Comma(remaining), t.when(next), resets)
}

func share(used, limit int64) float64 { return min(float64(used)/float64(limit), 1) }

func (t *table) when(at time.Time) string {
	if !at.After(t.now) {
		return "now"
	}
	return "in " + text.Duration(at.Sub(t.now))
}
