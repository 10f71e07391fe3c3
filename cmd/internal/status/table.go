// Package status shows the state of a budget, as a table or as JSON.
package status

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/thr/thr/cmd/internal/record"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

const (
	barWidth = 16
	// maxOpen is how many pieces of running work the table lists.
	maxOpen = 10
)

type table struct {
	lines strings.Builder
	now   time.Time
}

// Limit describes a budget's limit in one phrase.
func Limit(p throttle.Policy) string {
	limit, burst := p.Spec.String(), ""
	if p.Burst > 0 {
		burst = ", in bursts of up to " + humanize.Comma(p.Burst)
	}
	switch {
	case p.PerKey.IsZero():
		limit += burst
	case p.Origin == throttle.Set && !p.Spec.Unlimited:
		limit += burst + ", and " + p.PerKey.String() + " per key"
	default:
		limit += ", and " + p.PerKey.String() + " per key" + burst
	}
	if p.Burst == 0 && p.Mode != throttle.Sliding {
		limit += ", mode " + p.Mode.String()
	}
	return limit
}

// WriteTable writes a budget's status for people, and a blank line after it.
func WriteTable(out io.Writer, name string, s *throttle.Status, colour bool) error {
	t := &table{now: s.At}
	t.heading(name, s, colour)
	if len(s.Windows) > 0 || slices.ContainsFunc(s.Hosts, func(h throttle.HostStatus) bool { return len(h.Quotas) > 0 }) {
		t.lines.WriteString("  WINDOW\tUSED\tREMAINING\tNEXT SLOT\tRESETS\n")
	}
	for _, w := range s.Windows {
		label := w.Window.String()
		if w.PerKey {
			label += " per key"
		}
		t.row(label, w)
	}
	t.quotas(s.Hosts)
	t.keys(s)
	t.learned(s.Hosts)
	t.open(s.Open)

	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(columns, t.lines.String()+"\n"); err != nil {
		return err
	}
	return columns.Flush()
}

func (t *table) heading(name string, s *throttle.Status, colour bool) {
	title, level := text.Printable(name), s.Pressure.String()
	if colour {
		title = "\x1b[1m" + title + "\x1b[0m"
		level = [...]string{"\x1b[32m", "\x1b[32m", "\x1b[33m", "\x1b[33m", "\x1b[31m"}[s.Pressure] + level + "\x1b[0m"
	}
	parts := []string{"next slot " + t.when(s.NextAt)}
	if s.NextAt.IsZero() {
		parts[0] = "no slot is free"
	}
	// Pressure is a warning that slots will run out, which says nothing once they have.
	if s.NextAt.Equal(s.At) && s.Pressure > throttle.Good {
		parts = append(parts, "pressure "+level)
	}
	if s.Waiters > 0 {
		parts = append(parts, humanize.Comma(int64(s.Waiters))+" waiting")
	}
	if s.Policy.Origin != throttle.Set && s.Policy.Mode != throttle.Sliding {
		parts = append(parts, "mode "+s.Policy.Mode.String())
	}
	fmt.Fprintf(&t.lines, "%s: %s\n", title, strings.Join(parts, ", "))
	if s.Policy.Origin == throttle.Set {
		fmt.Fprintf(&t.lines, "  set to %s\n", Limit(s.Policy))
	}
	if !s.PausedUntil.IsZero() {
		fmt.Fprintf(&t.lines, "  paused until %s\n", text.Clock(s.PausedUntil))
	}
}

func (t *table) keys(s *throttle.Status) {
	if len(s.Busiest) > 0 {
		fmt.Fprintf(&t.lines, "  BUSIEST OF %s\t\t\t\t\n", strings.ToUpper(text.Count(s.Keys, "key")))
	}
	for _, k := range s.Busiest {
		fullest := slices.MaxFunc(k.Windows, func(a, b throttle.WindowStatus) int {
			return cmp.Compare(value(a.Spent)/value(a.Capacity), value(b.Spent)/value(b.Capacity))
		})
		fullest.NextAt = k.NextAt
		t.row(text.Shorten(text.Printable(cmp.Or(k.Key, "(no key)")), 32), fullest)
	}
}

func (t *table) open(grants []throttle.GrantStatus) {
	for _, g := range grants[:min(len(grants), maxOpen)] {
		var holds []string
		if g.Place {
			holds = append(holds, "a place")
		}
		for _, c := range g.Reserved {
			if c.Unit == "" {
				holds = append(holds, text.Count(c.Amount, "slot"))
			} else {
				holds = append(holds, c.String())
			}
		}
		fmt.Fprintf(&t.lines, "  running for %s: %s holds %s\n", text.Duration(t.now.Sub(g.Since)),
			text.Printable(cmp.Or(g.Holder, "a caller")), cmp.Or(strings.Join(holds, " and "), "nothing"))
	}
	if len(grants) > maxOpen {
		fmt.Fprintf(&t.lines, "  and %s more\n", humanize.Comma(int64(len(grants)-maxOpen)))
	}
}

func value(c throttle.Cost) float64 { return float64(c.Amount) + float64(c.Millionths)/1e6 }

// remaining is what is left of a window, exactly.
func remaining(w throttle.WindowStatus) throttle.Cost {
	left := throttle.Cost{Unit: w.Window.Unit, Amount: w.Remaining}
	if value(w.Spent) < value(w.Capacity) {
		left.Millionths = (w.Capacity.Millionths - w.Spent.Millionths + 1e6) % 1e6
	}
	return left
}

// figure keeps the fraction only of a small amount.
func figure(c throttle.Cost) string {
	switch {
	case c.Unit == spec.Bytes:
		return humanize.Bytes(uint64(c.Amount))
	case c.Amount < 1000:
		return string(record.Number(c))
	}
	return humanize.Comma(c.Amount)
}

func (t *table) quotas(hosts []throttle.HostStatus) {
	for _, h := range hosts {
		for _, q := range h.Quotas {
			next, reset := cmp.Or(h.Until, t.now), t.now.Add(q.Reset)
			if q.Refills && q.Limit > 0 {
				q.Reset /= time.Duration(q.Limit) // the time for one to come back
			}
			if back := t.now.Add(q.Reset); q.Remaining == 0 && back.After(next) {
				next = back
			}
			label := hostLabel(h, hosts)
			if len(h.Quotas) > 1 {
				label += " " + text.Printable(q.Name)
			}
			t.row(label, throttle.WindowStatus{
				Spent: throttle.Cost{Amount: max(q.Limit-q.Remaining, 0)}, Capacity: throttle.Cost{Amount: q.Limit},
				Remaining: q.Remaining, NextAt: next, ResetAt: reset,
			})
		}
	}
}

// learned says what servers have asked for, and what their refusals have shown.
func (t *table) learned(hosts []throttle.HostStatus) {
	for _, h := range hosts {
		var parts []string
		if h.Rate > 0 {
			parts = append(parts, "learned "+rate(h.Rate))
		}
		if h.AtOnce > 0 {
			parts = append(parts, fmt.Sprintf("learned %d at once", h.AtOnce))
		}
		if !h.Until.IsZero() {
			parts = append(parts, strings.TrimSuffix(fmt.Sprintf("the wait ends %s: %s", t.when(h.Until), text.Printable(h.Reason)), ": "))
		}
		if len(parts) > 0 {
			fmt.Fprintf(&t.lines, "  %s: %s\n", hostLabel(h, hosts), strings.Join(parts, "; "))
		}
	}
}

// hostLabel adds hashes only to tell the rows of one host apart.
func hostLabel(h throttle.HostStatus, all []throttle.HostStatus) string {
	label := text.Shorten(text.Printable(cmp.Or(h.Host, "server")), 32)
	if h.Credential != "" && slices.ContainsFunc(all, func(other throttle.HostStatus) bool { return other.Host == h.Host && other.Credential != h.Credential }) {
		label += " credential " + text.Printable(h.Credential[:min(len(h.Credential), 6)])
	}
	if h.Key != "" {
		label += " key " + text.Printable(h.Key[:min(len(h.Key), 6)])
	}
	return label
}

// rate writes a number a second in the shortest period that holds one.
func rate(perSecond float64) string {
	period := time.Second
	for _, longer := range [...]time.Duration{time.Minute, time.Hour, spec.Day} {
		if perSecond*period.Seconds() < 1 {
			period = longer
		}
	}
	return humanize.FtoaWithDigits(perSecond*period.Seconds(), 1) + "/" + spec.FormatDuration(period)
}

func (t *table) row(label string, w throttle.WindowStatus) {
	usage, left := "limit not stated", remaining(w)
	if value(w.Capacity) > 0 {
		// Any use shows, and only a window with nothing left looks full.
		filled := int(math.Ceil(min(value(w.Spent)/value(w.Capacity), 1) * barWidth))
		if value(left) > 0 {
			filled = min(filled, barWidth-1)
		}
		usage = strings.Repeat("█", filled) + strings.Repeat("░", barWidth-filled) + " " + figure(w.Spent)
	}
	resets := "-"
	if w.ResetAt.After(t.now) {
		resets = t.when(w.ResetAt)
	}
	fmt.Fprintf(&t.lines, "  %s\t%s\t%s\t%s\t%s\n", label, usage, figure(left), t.when(w.NextAt), resets)
}

func (t *table) when(at time.Time) string {
	switch {
	case at.IsZero():
		return "-"
	case !at.After(t.now):
		return "now"
	}
	return "in " + text.Duration(at.Sub(t.now))
}
