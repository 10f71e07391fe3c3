// Package chart draws simulations, for a terminal or as SVG. Both show the same
// strips, each labelled and with a texture of its own, so colour is only a help.
package chart

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/thr/thr/cmd/internal/simulate/simulation"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
)

// A kind is what a strip shows.
type kind uint8

// The first two count the events of each column. The others are levels.
const (
	allowed kind = iota
	denied
	remaining
	waiting
	done
)

func (k kind) isLevel() bool { return k >= remaining }

// A strip is one series, with a value for each column and its own scale.
type strip struct {
	kind   kind
	label  string
	top    float64
	values []float64
}

// height returns a value as a share of the strip's top.
func (s strip) height(value float64) float64 { return value / cmp.Or(s.top, 1) }

// A panel is one run.
type panel struct {
	heading string
	strips  []strip
}

// A layout is runs of the same arrivals, on one time axis.
type layout struct {
	axis
	panels []panel
	legend []strip // one of each kind
}

func newLayout(runs []*simulation.Run, maxColumns int) layout {
	l := layout{axis: newAxis(runs, maxColumns)}
	// Modes share the scales of their first two strips, or they could not be compared by eye.
	var first, second float64
	for _, r := range runs {
		columns := r.Timeline.Columns(l.step)
		strips := append(events(r, columns), windows(r, columns)...)
		first, second = max(first, slices.Max(strips[0].values)), max(second, slices.Max(strips[1].values))
		l.panels = append(l.panels, panel{heading(r), strips})
	}
	for _, p := range l.panels {
		p.strips[0].top, p.strips[1].top = first, second
	}
	l.legend = l.panels[0].strips
	if len(l.legend) > 2 {
		l.legend = append(l.legend[:2:2], strip{kind: remaining, label: "remaining in the window"})
	}
	return l
}

// events returns the two strips that say what became of the arrivals.
func events(r *simulation.Run, columns []simulation.Bin) []strip {
	first, second := strip{kind: allowed, label: "allowed"}, strip{kind: denied, label: "denied"}
	if r.Wait {
		first, second = strip{kind: done, label: "done"}, strip{kind: waiting, label: "waiting"}
	}
	if r.Wait && r.Takes > 0 {
		first.label = "started"
	}
	var total int64
	for _, b := range columns {
		total += b.Allowed
		values := [...]int64{allowed: b.Allowed, denied: b.Denied, done: total, waiting: b.Waiting}
		first.values = append(first.values, float64(values[first.kind]))
		second.values = append(second.values, float64(values[second.kind]))
	}
	return []strip{first, second}
}

// windows returns a strip for each window. One that applied to no key of a column keeps its level there.
func windows(r *simulation.Run, columns []simulation.Bin) (strips []strip) {
	for _, o := range r.Obstacles {
		if o.Window == nil {
			continue
		}
		s, level := strip{kind: remaining, label: text.Printable(o.Name), top: o.Capacity}, o.Capacity
		for _, b := range columns {
			if left, applied := b.Left[o]; applied {
				level = left
			}
			s.values = append(s.values, level)
		}
		strips = append(strips, s)
	}
	return strips
}

func heading(r *simulation.Run) string {
	line := fmt.Sprintf("%s: %s allowed, %s denied", r.Mode, humanize.Comma(r.Allowed), humanize.Comma(r.Denied))
	if r.Wait {
		line = fmt.Sprintf("%s: %s done in %s, longest wait %s",
			r.Mode, humanize.Comma(r.Allowed), text.Duration(r.Length()), text.Duration(time.Duration(r.LongestWait)))
	}
	if r.Wait && r.Denied > 0 {
		line += ", " + humanize.Comma(r.Denied) + " left"
	}
	for _, o := range r.Obstacles {
		if o.Peak != nil && o.Window.Timed() {
			return fmt.Sprintf("%s; most in any %s: %s", line, spec.FormatDuration(o.Window.Period), humanize.Commaf(o.Most))
		}
	}
	return line
}

// caption says what the axis leaves out.
func (l *layout) caption() string {
	what := "events per"
	if l.legend[0].kind.isLevel() {
		what = "steps of"
	}
	return fmt.Sprintf("%s %s, from %s", what, spec.FormatDuration(l.step), l.start.Format("2006-01-02 15:04:05 MST"))
}

// short writes a scale's top in at most six characters.
func short(n float64) string {
	switch {
	case n < 100:
		return humanize.FtoaWithDigits(n, 3)
	case n < 100_000:
		return humanize.Comma(int64(n))
	}
	return strings.ReplaceAll(humanize.SIWithDigits(n, 1, ""), " ", "")
}
