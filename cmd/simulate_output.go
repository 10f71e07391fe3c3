package cmd

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/simulate/chart"
	"github.com/thr/thr/cmd/internal/simulate/simulation"
	"github.com/thr/thr/cmd/internal/simulate/transcript"
	"github.com/thr/thr/cmd/internal/text"
)

// outputFlags say how a simulation is shown.
type outputFlags struct {
	format         string
	group, summary bool

	buffer *bufio.Writer
	lines  transcript.Text
}

var formats = choice[string]{"format", []string{"text", "chart", "svg", "json", "csv"}}

func (f *outputFlags) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(parsed(&f.format, formats.parse, "text"), "format", "`FORMAT` is text, chart, svg, json or csv")
	flags.BoolVar(&f.group, "group", false, "fold each run of like decisions into one line")
	flags.BoolVar(&f.summary, "summary", false, "print totals, waits and the bottleneck instead of every event")
	completeFlag(cmd, "format", formats.names()...)
}

func (f *outputFlags) check(modes int) error {
	switch {
	case f.group && f.format != "text":
		return text.WithHint(fmt.Errorf("--group does not apply to --format %s", f.format), "leave one of them out")
	case f.group && (f.summary || modes > 1):
		return text.WithHint(errors.New("--group lists the events of one mode"), "leave it out for --summary, or to compare modes")
	case f.summary && (f.format == "svg" || f.format == "csv"):
		return text.WithHint(fmt.Errorf("--summary does not apply to --format %s", f.format), "use text, chart or json")
	}
	return nil
}

// open also asks in s for what the format needs.
func (f *outputFlags) open(c *console.Console, s *simulation.Settings, compared bool) {
	f.buffer = bufio.NewWriterSize(c.Out, 64<<10)
	f.summary = f.summary || compared && f.format == "text"
	s.Charted = f.format == "chart" || f.format == "svg"
	s.Peaks = s.Peaks || f.summary || compared && s.Charted
	switch {
	case f.summary || s.Charted:
	case f.format == "json":
		s.Emit = transcript.JSON(f.buffer, s.Wait)
	case f.format == "csv":
		s.Emit = transcript.CSV(f.buffer)
	default:
		f.lines = transcript.Text{Out: f.buffer, Grouped: f.group, Keyed: s.ManyKeys}
		s.Emit = f.lines.Write
	}
}

func (f *outputFlags) finish(c *console.Console, sc *scenario) error {
	if err := cmp.Or(f.write(c, sc), f.buffer.Flush()); err != nil {
		return err
	}
	if sc.runs[0].Arrivals == 0 {
		c.Note("there are no arrivals in the input")
	}
	if !f.summary {
		for _, note := range transcript.Notes(sc.runs, f.format == "text") {
			c.Note(note)
		}
	}
	return nil
}

// write adds what follows the events, or stands in their place.
func (f *outputFlags) write(c *console.Console, sc *scenario) (err error) {
	var parts []string
	switch {
	case sc.runs[0].Emit != nil:
		return f.lines.Close()
	case f.format == "json":
		for _, r := range sc.runs {
			err = cmp.Or(err, json.NewEncoder(f.buffer).Encode(r.Summary))
		}
		return err
	case f.format == "text":
	case sc.runs[0].Arrivals == 0:
		return text.WithHint(errors.New("there are no arrivals to draw"), "check the input of --arrivals")
	case f.format == "svg":
		parts = append(parts, chart.SVG(sc.title, sc.runs))
	default:
		parts = append(parts, chart.Terminal{Width: console.Width(c.Out), Colour: console.Colour(c.Out)}.Draw(sc.title, sc.runs))
	}
	if f.summary {
		parts = append(parts, transcript.Summary(sc.title, sc.runs))
	}
	_, err = f.buffer.WriteString(strings.Join(parts, "\n"))
	return err
}
