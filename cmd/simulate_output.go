package cmd

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"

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
	case f.group && f.summary:
		return errors.New("--group and --summary cannot be used together")
	case f.group && f.format != "text":
		return text.WithHint(fmt.Errorf("--group does not apply to --format %s", f.format), "leave one of them out")
	case f.group && modes > 1:
		return text.WithHint(errors.New("--group shows one mode"), "give one, or leave out --group to compare them")
	case f.summary && (f.format == "svg" || f.format == "csv"):
		return text.WithHint(fmt.Errorf("--summary does not apply to --format %s", f.format), "use text, chart or json")
	}
	return nil
}

// A simulateOutput takes events as they are decided, and the runs at the end.
type simulateOutput struct {
	outputFlags
	console *console.Console
	title   string
	buffer  *bufio.Writer
	events  transcript.Writer // nil if they are not listed
}

// open also asks in s for what the format needs.
func (f *outputFlags) open(c *console.Console, sc *scenario, s *simulation.Settings) *simulateOutput {
	o := &simulateOutput{outputFlags: *f, console: c, title: sc.title, buffer: bufio.NewWriterSize(c.Out, 64<<10)}
	compared := len(sc.modes) > 1
	o.summary = o.summary || compared && o.format == "text"
	s.Timeline = o.format == "chart" || o.format == "svg"
	s.Peaks = s.Peaks || o.summary || compared && s.Timeline
	switch {
	case o.summary || s.Timeline:
		return o
	case o.format == "json":
		o.events = transcript.NewJSON(o.buffer, s.Wait)
	case o.format == "csv":
		o.events = transcript.NewCSV(o.buffer)
	default:
		o.events = transcript.NewText(o.buffer, o.group, s.ManyKeys)
	}
	s.Emit = o.events.Write
	return o
}

func (o *simulateOutput) finish(runs []*simulation.Run) error {
	if err := cmp.Or(o.write(runs), o.buffer.Flush()); err != nil {
		return err
	}
	var notes []string
	if runs[0].Arrivals == 0 {
		notes = append(notes, "there are no arrivals in the input")
	}
	if !o.summary {
		notes = append(notes, transcript.Sustained(runs)...)
		if o.format == "text" {
			notes = append(notes, transcript.Findings(runs[0])...)
		}
	}
	for _, note := range notes {
		o.console.Note(note)
	}
	return nil
}

func (o *simulateOutput) write(runs []*simulation.Run) error {
	switch {
	case o.events != nil:
		return o.events.Close()
	case o.format == "json":
		return transcript.SummaryJSON(o.buffer, runs)
	case o.format == "text":
		return transcript.Summary(o.buffer, o.title, runs)
	case runs[0].Arrivals == 0:
		return text.WithHint(errors.New("there are no arrivals to draw"), "check the input of --arrivals")
	case o.format == "svg":
		return chart.SVG(o.buffer, o.title, runs)
	}
	terminal := chart.Terminal{Width: console.Width(o.console.Out), Colour: console.Colour(o.console.Out)}
	if err := terminal.Draw(o.buffer, o.title, runs); err != nil || !o.summary {
		return err
	}
	return cmp.Or(o.buffer.WriteByte('\n'), transcript.Summary(o.buffer, o.title, runs))
}
