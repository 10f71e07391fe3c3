package chart

import (
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/thr/thr/cmd/internal/simulate/simulation"
	"github.com/thr/thr/cmd/internal/text"
)

// A texture fills a cell to one of several levels, the first being empty.
type texture struct {
	levels []rune
	// colour is one of the terminal's own, which suit its background.
	colour string
}

var textures = [...]texture{
	allowed:   {[]rune(" ▁▂▃▄▅▆▇█"), "32"},
	denied:    {[]rune(" .xX"), "31"},
	remaining: {[]rune(" ⣀⣤⣶⣿"), "36"},
	waiting:   {[]rune(" .:░"), "35"},
	done:      {[]rune(" ▁▂▃▄▅▆▇█"), "32"},
}

// A Terminal draws with characters.
type Terminal struct {
	Width  int
	Colour bool
}

const scaleWidth = 6

// Draw returns a chart of runs of the same arrivals, which must have timelines.
func (t Terminal) Draw(title string, runs []*simulation.Run) string {
	labelWidth := len("allowed")
	for _, o := range runs[0].Obstacles {
		labelWidth = max(labelWidth, min(utf8.RuneCountInString(o.Name), t.Width/3))
	}
	margin := labelWidth + scaleWidth + 2
	room := min(max(t.Width-margin-2, 10), 240)
	l := newLayout(runs, room)

	var b strings.Builder
	b.WriteString(text.Printable(title) + "\n")
	for _, p := range l.panels {
		b.WriteString("\n" + p.heading + "\n")
		for _, s := range p.strips {
			t.strip(&b, s, labelWidth, len(runs) > 1)
		}
		t.axis(&b, l.axis, margin, room)
	}
	var keys []string
	for _, s := range l.legend {
		levels := textures[s.kind].levels
		keys = append(keys, t.paint(s.kind, string(levels[len(levels)-1]))+" "+s.label)
	}
	fmt.Fprintf(&b, "\n%s\n%s\n", strings.Join(keys, "   "), l.caption())
	return b.String()
}

func (t Terminal) strip(b *strings.Builder, s strip, labelWidth int, compact bool) {
	rows, levels := 3, textures[s.kind].levels
	switch {
	case s.top == 0 || s.top == 1:
		rows = 1
	case compact:
		rows = 2
	}
	steps := len(levels) - 1
	for row := rows - 1; row >= 0; row-- {
		label, scale, edge := "", "", "│"
		if row == rows-1 {
			label, scale, edge = text.Shorten(s.label, labelWidth), short(s.top), "┤"
		}
		cells := make([]rune, len(s.values))
		for i, value := range s.values {
			// Rounding up keeps one event in a million visible.
			height := int(math.Ceil(s.height(value * float64(rows*steps))))
			cells[i] = levels[min(max(height-row*steps, 0), steps)]
		}
		fmt.Fprintf(b, "%-*s %*s %s%s\n", labelWidth, label, scaleWidth, scale, edge, t.paint(s.kind, strings.TrimRight(string(cells), " ")))
	}
}

func (t Terminal) axis(b *strings.Builder, a axis, margin, room int) {
	rule, labels := []rune(strings.Repeat("─", a.columns)), ""
	for _, tick := range a.ticks(1) {
		column := int(tick.column)
		rule[column] = '┬'
		if from := margin + 1 + column - len(tick.label)/2; from > len(labels) && from+len(tick.label) <= margin+2+room {
			labels += strings.Repeat(" ", from-len(labels)) + tick.label
		}
	}
	fmt.Fprintf(b, "%*s└%s\n%s\n", margin, "", string(rule), labels)
}

func (t Terminal) paint(k kind, s string) string {
	if !t.Colour || s == "" {
		return s
	}
	return "\x1b[" + textures[k].colour + "m" + s + "\x1b[0m"
}
