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

// A terminal of under wideFrom columns gets shorter bars and labels, and no column for resets.
const wideFrom = 90

// A Style says how a table is drawn.
type Style struct {
	// Width is the terminal's, or zero if lines may have any length.
	Width  int
	Colour bool
	// OneKey means that the status is that of one key.
	OneKey bool
}

type table struct {
	Style
	*throttle.Status
	// out is buffered, and its errors come out of Flush.
	out *tabwriter.Writer
	// headed means that the columns have been named.
	headed bool
}

// WriteTable writes a budget's status for people, and a blank line after it.
func WriteTable(out io.Writer, name string, s *throttle.Status, style Style) error {
	t := &table{style, s, tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), false}
	t.heading(name)
	t.limits()
	for _, w := range s.Windows {
		label := w.Window.String()
		if w.PerKey {
			label += " per key"
		}
		t.row(label, w)
	}
	t.quotas()
	t.keys()
	t.spending()
	t.servers()
	t.running()
	t.waiting()
	t.write("\n")
	return t.out.Flush()
}

func (t *table) narrow() bool { return t.Width > 0 && t.Width < wideFrom }

func (t *table) write(s string) { _, _ = io.WriteString(t.out, s) }

func (t *table) cells(cells ...string) {
	if !t.headed {
		t.headed = true
		t.cells("WINDOW", "USED", "REMAINING", "NEXT SLOT", "RESETS")
	}
	if t.narrow() {
		cells = cells[:len(cells)-1]
	}
	t.write("  " + strings.Join(cells, "\t") + "\n")
}

// sayf writes a sentence, wrapped to the terminal.
func (t *table) sayf(format string, args ...any) {
	sentence := text.Printable(fmt.Sprintf(format, args...))
	t.write("  " + text.Wrap(sentence, 4, cmp.Or(t.Width, math.MaxInt)) + "\n")
}

func (t *table) heading(name string) {
	title := text.Printable(name)
	if t.Colour {
		title = "\x1b[1m" + title + "\x1b[0m"
	}
	parts := []string{"next slot " + t.when(t.NextAt)}
	keyIsHeld := slices.ContainsFunc(t.Busiest, func(k throttle.KeyStatus) bool { return !k.NextAt.Equal(t.NextAt) })
	switch {
	case t.NextAt.IsZero():
		parts[0] = "no slot is free"
	case keyIsHeld:
		parts[0] += " for a new key"
	}
	// Pressure warns that slots will run out. That is no news once they have, and no cause for alarm while most are left.
	pressed := t.Pressure > throttle.Good && t.HeldBy == 0 && !keyIsHeld && slices.ContainsFunc(t.Windows, func(w throttle.WindowStatus) bool { return load(w) >= 0.5 })
	if pressed || slices.ContainsFunc(t.Waiting, func(w throttle.WaiterStatus) bool { return w.HeldBy == throttle.Pressured }) {
		parts = append(parts, "pressure "+t.Pressure.String())
	}
	if t.Waiters > 0 {
		parts = append(parts, humanize.Comma(int64(t.Waiters))+" waiting")
	}
	if t.Policy.Origin != throttle.Set && t.Policy.Mode != throttle.Sliding {
		parts = append(parts, "mode "+t.Policy.Mode.String())
	}
	t.write(title + ": " + strings.Join(parts, ", ") + "\n")
}

func (t *table) keys() {
	if !t.OneKey && slices.ContainsFunc(t.Busiest, func(k throttle.KeyStatus) bool { return len(k.Windows) > 0 }) {
		t.cells(t.label("BUSIEST OF "+strings.ToUpper(text.Count(t.Keys, "key"))), "", "", "", "")
	}
	for _, k := range t.Busiest {
		windows := k.Windows
		if len(windows) > 1 && !t.OneKey {
			windows = []throttle.WindowStatus{slices.MaxFunc(windows, func(a, b throttle.WindowStatus) int { return cmp.Compare(load(a), load(b)) })}
		}
		for _, w := range windows {
			w.NextAt = k.NextAt
			t.row(keyName(k.Key)+" "+w.Window.String(), w)
		}
	}
}

func keyName(label string) string { return text.Shorten(cmp.Or(label, "(no key)"), 32) }

func (t *table) quotas() {
	for _, h := range t.Hosts {
		for _, q := range h.Quotas {
			next, reset := cmp.Or(h.Until, t.At), t.At.Add(q.Reset)
			if q.Refills && q.Limit > 0 {
				q.Reset /= time.Duration(q.Limit) // the time for one to come back
			}
			if back := t.At.Add(q.Reset); q.Remaining == 0 && back.After(next) {
				next = back
			}
			label := t.hostName(h)
			if len(h.Quotas) > 1 {
				label += " " + q.Name
			}
			t.row(label, throttle.WindowStatus{
				Spent: throttle.Cost{Amount: max(q.Limit-q.Remaining, 0)}, Capacity: throttle.Cost{Amount: q.Limit},
				Remaining: q.Remaining, NextAt: next, ResetAt: reset,
			})
		}
	}
}

// hostName adds hashes only to tell the rows of one host apart.
func (t *table) hostName(h throttle.HostStatus) string {
	name := text.Shorten(cmp.Or(h.Host, "server"), 32)
	if h.Credential != "" && slices.ContainsFunc(t.Hosts, func(other throttle.HostStatus) bool { return other.Host == h.Host && other.Credential != h.Credential }) {
		name += fmt.Sprintf(" credential %.6s", h.Credential)
	}
	if h.Key != "" {
		name += fmt.Sprintf(" key %.6s", h.Key)
	}
	return name
}

func (t *table) label(s string) string {
	if t.narrow() {
		s = text.Shorten(s, max(t.Width-40, 12)) // the other columns take 40
	}
	return text.Printable(s)
}

func (t *table) row(label string, w throttle.WindowStatus) {
	usage, left, bar := "not stated", remaining(w), 16
	if t.narrow() {
		bar = 6
	}
	if value(w.Capacity) > 0 {
		// Any use shows, and only a window with nothing left looks full.
		filled := int(math.Ceil(min(load(w), 1) * float64(bar)))
		if value(left) > 0 {
			filled = min(filled, bar-1)
		}
		usage = strings.Repeat("█", filled) + strings.Repeat("░", bar-filled) + " " + figure(w.Spent)
	}
	resets := "-"
	if w.ResetAt.After(t.At) {
		resets = t.when(w.ResetAt)
	}
	t.cells(t.label(label), usage, figure(left), t.when(w.NextAt), resets)
}

func (t *table) when(at time.Time) string {
	switch {
	case at.IsZero():
		return "-"
	case !at.After(t.At):
		return "now"
	}
	return "in " + text.Duration(at.Sub(t.At))
}

func value(c throttle.Cost) float64 { return float64(c.Amount) + float64(c.Millionths)/1e6 }

func load(w throttle.WindowStatus) float64 { return value(w.Spent) / value(w.Capacity) }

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
