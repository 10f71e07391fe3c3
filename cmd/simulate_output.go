package cmd

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/simulate/chart"
	"github.com/thr/thr/cmd/internal/simulate/transcript"
	"github.com/thr/thr/cmd/internal/text"
)

var formats = choice[string]{"format", []string{"text", "chart", "svg", "json", "csv"}}

func (c *simulateCommand) checkOutput() error {
	switch {
	case c.group && c.format != "text":
		return text.WithHint(fmt.Errorf("--group does not apply to --format %s", c.format), "leave one of them out")
	case c.group && (c.summary || len(c.modes) > 1):
		return text.WithHint(errors.New("--group lists the events of one mode"), "leave it out for --summary, or to compare modes")
	case c.summary && (c.format == "svg" || c.format == "csv"):
		return text.WithHint(fmt.Errorf("--summary does not apply to --format %s", c.format), "use text, chart or json")
	}
	return nil
}

// chooseOutput asks the runs for what the format needs. closeEvents is for after the last event.
func (c *simulateCommand) chooseOutput(out *bufio.Writer) (closeEvents func() error) {
	s, compared := &c.settings, len(c.modes) > 1
	c.summary = c.summary || compared && c.format == "text"
	s.Charted = c.format == "chart" || c.format == "svg"
	s.Peaks = c.edge || c.summary || compared && s.Charted
	// Arrivals that nobody asked for should not fill the screen.
	lines := &transcript.Text{Out: out, Grouped: c.group || len(c.givenAmong("count every for edge arrivals")) == 0, Keyed: c.given("by")}
	switch {
	case c.summary || s.Charted:
	case c.format == "json":
		s.Emit = transcript.JSON(out, s.Wait)
	case c.format == "csv":
		s.Emit = transcript.CSV(out)
	default:
		s.Emit = lines.Write
	}
	return lines.Close
}

// writeResults writes what stands in place of the events, if anything. Errors of out come out of its Flush.
func (c *simulateCommand) writeResults(out *bufio.Writer) (err error) {
	var parts []string
	switch {
	case c.settings.Charted && c.runs[0].Arrivals == 0:
		return text.WithHint(errors.New("there are no arrivals to draw"), "check the input of --arrivals")
	case c.format == "svg":
		parts = append(parts, chart.SVG(c.title, c.runs))
	case c.format == "chart":
		parts = append(parts, chart.Terminal{Width: console.Width(c.Out), Colour: console.Colour(c.Out)}.Draw(c.title, c.runs))
	case c.format == "json" && c.summary:
		for _, r := range c.runs {
			err = cmp.Or(err, json.NewEncoder(out).Encode(r.Summary))
		}
		return err
	}
	if c.summary {
		parts = append(parts, transcript.Summary(c.title, c.runs))
	}
	_, err = out.WriteString(strings.Join(parts, "\n"))
	return err
}
