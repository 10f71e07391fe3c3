package chart

import (
	"slices"
	"time"

	"github.com/thr/thr/cmd/internal/simulate/simulation"
	"github.com/thr/thr/spec"
)

// An axis is columns of one length, from the first arrival on.
type axis struct {
	start   time.Time
	step    time.Duration
	columns int
}

func newAxis(runs []*simulation.Run, maxColumns int) axis {
	var span time.Duration
	for _, r := range runs {
		span = max(span, r.Length())
	}
	grain, beat := simulation.Spacing(runs)
	steps := slices.DeleteFunc(simulation.RoundLengths(1, 1.5, 2, 2.5, 3, 4, 5, 6, 8), func(step time.Duration) bool {
		return step%grain != 0 || span/step >= time.Duration(maxColumns)
	})
	a := axis{start: runs[0].Start, step: steps[0]}
	// Prefer a step that is in time with regular events, or columns would show a ripple that is not there.
	if i := slices.IndexFunc(steps, func(step time.Duration) bool { return beat%step == 0 || step%max(beat, 1) == 0 }); i >= 0 && steps[i] < 2*a.step {
		a.step = steps[i]
	}
	if span == 0 {
		a.step = time.Second
	}
	a.columns = int(span/a.step) + 1
	return a
}

// A tick is a labelled instant, at a position in columns.
type tick struct {
	column float64
	label  string
}

// ticks returns labels at round times, as many as fit. perCharacter is how
// many columns one character of a label takes.
func (a axis) ticks(perCharacter float64) []tick {
	span := time.Duration(a.columns) * a.step
	for _, gap := range simulation.RoundLengths(1, 2, 5) {
		layout := tickLayout(gap, span)
		if gap < a.step || float64(gap)/float64(a.step) < float64(len(layout)+2)*perCharacter {
			continue
		}
		var ticks []tick
		_, offset := a.start.Zone()
		shown := time.Duration(a.start.UnixNano()) + time.Duration(offset)*time.Second
		for at := (gap - shown%gap) % gap; at < span; at += gap {
			ticks = append(ticks, tick{float64(at) / float64(a.step), a.start.Add(at).Format(layout)})
		}
		if len(ticks) > 0 {
			return ticks
		}
		break
	}
	return []tick{{0, a.start.Format(tickLayout(a.step, span))}}
}

func tickLayout(gap, span time.Duration) string {
	switch {
	case gap >= spec.Day:
		return time.DateOnly
	case span > spec.Day:
		return "Jan 02 15:04"
	case gap >= time.Minute:
		return "15:04"
	case gap >= time.Second:
		return time.TimeOnly
	case gap >= time.Millisecond:
		return "15:04:05.000"
	case gap >= time.Microsecond:
		return "05.000000s"
	}
	return "05.000000000s"
}
