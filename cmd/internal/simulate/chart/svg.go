package chart

import (
	"fmt"
	"html"
	"strings"

	"github.com/thr/thr/cmd/internal/simulate/simulation"
	"github.com/thr/thr/cmd/internal/text"
)

// Sizes in pixels.
const (
	svgWidth    = 880
	inset       = 24
	plotLeft    = 200
	plotWidth   = svgWidth - plotLeft - 44
	stripHeight = 48
	stripGap    = 16
	charWidth   = 7.0
)

// The picture brings its own background, so it can be read on any page, even
// one that disagrees with the reader's colour scheme.
const svgStyle = `<style>
text{font:12px system-ui,"Segoe UI",Helvetica,Arial,sans-serif;fill:#1f2328}
.title{font-size:17px;font-weight:600}.heading{font-size:13px;font-weight:600}.faint{fill:#59636e}
.card{fill:#fff;stroke:#d1d9e0}.grid{stroke:#e4e8ec}.base{stroke:#818b98}
.k0{fill:#12936a}.k1{fill:url(#hatch);stroke:#d9541e;stroke-width:.6}
.k2{color:#3b82d9}.k3{color:#8b5cd6}.k4{color:#12936a}.area{fill:currentColor;fill-opacity:.2}.level{fill:none;stroke:currentColor;stroke-width:1.5}
@media (prefers-color-scheme:dark){text{fill:#f0f6fc}.faint{fill:#9198a1}.card{fill:#0d1117;stroke:#3d444d}.grid{stroke:#262c36}}
</style>
<defs><pattern id="hatch" width="4" height="4" patternUnits="userSpaceOnUse" patternTransform="rotate(45)"><rect width="4" height="2.2" fill="#d9541e"/></pattern></defs>
`

type canvas struct {
	body strings.Builder
	layout
	y      float64 // where the next part starts
	column float64 // the width of one
}

// SVG draws runs of the same arrivals, which must have timelines.
func SVG(title string, runs []*simulation.Run) string {
	c := &canvas{layout: newLayout(runs, plotWidth/4), y: 36}
	c.column = float64(plotWidth) / float64(c.columns)
	c.text(inset, c.y, `class="title"`, text.Shorten(title, 80))
	for _, p := range c.panels {
		c.panel(p)
	}
	c.drawLegend()
	height := c.y + inset - 4
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]g" viewBox="0 0 %[1]d %[2]g" role="img">
<title>%[3]s</title>
%[4]s<rect class="card" x=".5" y=".5" width="%[5]d" height="%[6]g" rx="8"/>
%[7]s</svg>
`, svgWidth, height, escape(title), svgStyle, svgWidth-1, height-1, c.body.String())
}

func escape(s string) string { return html.EscapeString(text.Printable(s)) }

func (c *canvas) text(x, y float64, attributes, s string) {
	fmt.Fprintf(&c.body, "<text x=\"%.1f\" y=\"%.1f\" %s>%s</text>\n", x, y, attributes, escape(s))
}

func (c *canvas) panel(p panel) {
	c.text(inset, c.y+28, `class="heading"`, p.heading)
	c.y += 46
	bottom := c.y + float64(len(p.strips)*(stripHeight+stripGap)-stripGap)
	for _, t := range c.ticks(1.2 * charWidth / c.column) {
		x := plotLeft + t.column*c.column
		fmt.Fprintf(&c.body, "<path class=\"grid\" d=\"M%.1f %gV%g\"/>\n", x, c.y, bottom+5)
		c.text(x, bottom+19, `class="faint" text-anchor="middle"`, t.label)
	}
	for _, s := range p.strips {
		c.strip(s)
		c.y += stripHeight + stripGap
	}
	c.y += 8
}

func (c *canvas) strip(s strip) {
	base := c.y + stripHeight
	c.text(inset, c.y+stripHeight/2+4, `class="label"`, text.Shorten(s.label, 24))
	c.text(plotLeft-8, base+2, `class="faint" text-anchor="end"`, "0")
	if s.top > 0 {
		c.text(plotLeft-8, c.y+6, `class="faint" text-anchor="end"`, short(s.top))
	}
	fmt.Fprintf(&c.body, "<path class=\"grid\" d=\"M%[1]d %[2]gh%[4]d\"/><path class=\"base\" d=\"M%[1]d %[3]gh%[4]d\"/>\n", plotLeft, c.y, base, plotWidth)
	c.plot(s, plotLeft, base, c.column, stripHeight)
}

// plot draws a strip's values above base, in columns of the given width. Counts are bars.
// A level is a line, with the area below it tinted.
func (c *canvas) plot(s strip, left, base, column, fullHeight float64) {
	var path string
	for i, value := range s.values {
		x, height := left+float64(i)*column, fullHeight*s.height(value)
		switch {
		case !s.kind.isLevel():
			if value > 0 { // the least height keeps one event in a million visible
				path += fmt.Sprintf("M%.1f %gv-%.1fh%.1fV%gz", x, base, max(height, 2), min(column-1, 24), base)
			}
		case i == 0:
			path = fmt.Sprintf("M%g %.1f", left, base-height)
		case value != s.values[i-1]:
			path += fmt.Sprintf("H%.1fV%.1f", x, base-height)
		}
	}
	if s.kind.isLevel() {
		path += fmt.Sprintf("H%.1f", left+float64(len(s.values))*column)
		fmt.Fprintf(&c.body, "<path class=\"k%[1]d area\" d=\"%[2]sV%[3]gH%[4]gz\"/>\n<path class=\"k%[1]d level\" d=\"%[2]s\"/>\n", s.kind, path, base, left)
	} else {
		fmt.Fprintf(&c.body, "<path class=\"k%d\" d=\"%s\"/>\n", s.kind, path)
	}
}

func (c *canvas) drawLegend() {
	c.y += 26
	x := float64(inset)
	for _, s := range c.legend {
		c.plot(strip{kind: s.kind, values: []float64{1}}, x, c.y+2, 12, 12)
		c.text(x+18, c.y, `class="label"`, s.label)
		x += 36 + charWidth*float64(len(s.label))
	}
	c.text(svgWidth-inset, c.y, `class="faint" text-anchor="end"`, c.caption())
}
