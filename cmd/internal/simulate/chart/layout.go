// Package chart draws simulations, for a terminal or as SVG. Both show the same
// strips, each labelled and with a texture of its own, so colour is only a help.
package chart

import (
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

const (
	prompt kind = iota
	held
	remaining
)

// A strip is one series, with a value for each column and its own scale.
type strip struct {
	kind   kind
	label  string
	top    int64
	values []int64
}

// A panel is one run.
type panel struct {
	heading string
	strips  []strip
}

// A layout is runs of the same arrivals, on one time axis.
type layout struct {
	axis
	panels []panel
	legend [3]string // by kind
}

func newLayout(runs []*simulation.Run, maxColumns int) layout {
	l := layout{axis: newAxis(runs, maxColumns), legend: legend(runs[0])}
	var tops [2]int64
	for _, r := range runs {
		p := panel{heading: heading(r), strips: []strip{{kind: prompt, label: l.legend[prompt]}, {kind: held, label: l.legend[held]}}}
		for _, h := range r.Windows {
			p.strips = append(p.strips, strip{kind: remaining, label: text.Printable(h.Name), top: h.Window.Count})
		}
		for _, b := range r.Timeline.Columns(l.step) {
			for i, value := range slices.Concat([]int64{b.Prompt, b.Held}, b.Left) {
				p.strips[i].values = append(p.strips[i].values, max(value, 0))
			}
			tops = [2]int64{max(tops[prompt], b.Prompt), max(tops[held], b.Held)}
		}
		l.panels = append(l.panels, p)
	}
	// Modes share their scales, or they could not be compared by eye.
	for _, p := range l.panels {
		p.strips[prompt].top, p.strips[held].top = tops[prompt], tops[held]
	}
	return l
}

func legend(r *simulation.Run) [3]string {
	if r.Queued {
		return [3]string{"allowed", "delayed", "remaining in the window"}
	}
	return [3]string{"allowed", "denied", "remaining in the window"}
}

func heading(r *simulation.Run) string {
	line := fmt.Sprintf("%s: %s allowed, %s denied", r.Mode, humanize.Comma(r.Allowed), humanize.Comma(r.Denied))
	if r.Queued {
		line = fmt.Sprintf("%s: %s allowed at once, %s delayed, done in %s",
			r.Mode, humanize.Comma(r.Allowed-r.Delayed), humanize.Comma(r.Delayed), text.Duration(time.Duration(r.Finish-r.First)))
	}
	if len(r.Windows) > 0 && r.Windows[0].Peak != nil {
		h := r.Windows[0]
		line += fmt.Sprintf("; most in any %s: %s", spec.FormatDuration(h.Window.Period), humanize.Comma(h.Peak.Most))
	}
	return line
}

// caption says what the axis leaves out.
func (l *layout) caption() string {
	return fmt.Sprintf("events per %s, from %s", spec.FormatDuration(l.step), l.start.Format("2006-01-02 15:04:05 MST"))
}

// short writes a scale's top in at most six characters.
func short(n int64) string {
	if n < 100_000 {
		return humanize.Comma(n)
	}
	return strings.ReplaceAll(humanize.SIWithDigits(float64(n), 1, ""), " ", "")
}
