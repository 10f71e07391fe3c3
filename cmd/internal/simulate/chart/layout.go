// Package chart draws simulations, for a terminal or as SVG. Both show the same
// strips, each labelled and with a texture of its own, so colour is only a help.
package chart

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/thr/thr/cmd/internal/simulate/simulation"
	"github.com/thr/thr/cmd/internal/simulate/transcript"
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
	legend []strip // one of each kind, without values
}

func newLayout(runs []*simulation.Run, maxColumns int) layout {
	l := layout{axis: newAxis(runs, maxColumns)}
	tops := map[kind]float64{}
	for _, r := range runs {
		columns := r.Timeline.Columns(l.step)
		p := panel{heading: heading(r), strips: l.events(r, columns)}
		for _, s := range p.strips {
			tops[s.kind] = max(tops[s.kind], slices.Max(s.values))
		}
		for i, h := range r.Windows {
			left := series(columns, func(b simulation.Bin) float64 { return b.Left[i] })
			// A bucket may hold more than its window's count.
			p.strips = append(p.strips, strip{remaining, text.Printable(h.Name), max(float64(h.Window.Count)+float64(h.Window.Millionths)/1e6, slices.Max(left)), left})
		}
		l.panels = append(l.panels, p)
	}
	// Modes share their scales, or they could not be compared by eye.
	for _, p := range l.panels {
		p.strips[0].top, p.strips[1].top = tops[p.strips[0].kind], tops[p.strips[1].kind]
	}
	if l.legend = slices.Clone(l.panels[0].strips[:2]); len(runs[0].Windows) > 0 {
		l.legend = append(l.legend, strip{kind: remaining, label: "remaining in the window"})
	}
	return l
}

// events returns the two strips that say what became of the arrivals.
func (l *layout) events(r *simulation.Run, columns []simulation.Bin) []strip {
	if !r.Queued {
		return []strip{
			{kind: allowed, label: "allowed", values: series(columns, func(b simulation.Bin) float64 { return float64(b.Allowed) })},
			{kind: denied, label: "denied", values: series(columns, func(b simulation.Bin) float64 { return float64(b.Denied) })},
		}
	}
	var sum float64
	total := strip{kind: done, label: "done", values: series(columns, func(b simulation.Bin) float64 {
		sum += float64(b.Allowed)
		return sum
	})}
	if r.Takes > 0 {
		total.label = "started"
	}
	return []strip{total, {kind: waiting, label: "waiting", values: r.Timeline.Backlog(l.step)}}
}

func series(columns []simulation.Bin, of func(simulation.Bin) float64) []float64 {
	values := make([]float64, len(columns))
	for i, b := range columns {
		values[i] = of(b)
	}
	return values
}

func heading(r *simulation.Run) string {
	line := fmt.Sprintf("%s: %s allowed, %s denied", r.Mode, humanize.Comma(r.Allowed), humanize.Comma(r.Denied))
	if r.Queued {
		line = fmt.Sprintf("%s: %s done in %s, longest wait %s",
			r.Mode, humanize.Comma(r.Allowed), text.Duration(r.Length()), text.Duration(r.LongestWait))
		if r.Denied > 0 {
			line += ", " + humanize.Comma(r.Denied) + " left"
		}
	}
	if len(r.Windows) > 0 && r.Windows[0].Peak != nil && r.Windows[0].Window.Timed() {
		p := r.Windows[0].Peak
		line += fmt.Sprintf("; most in any %s: %s", spec.FormatDuration(p.Period), transcript.Number(p.Most))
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
