package cmd

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/simulate/simulation"
	"github.com/thr/thr/cmd/internal/simulate/transcript"
	"github.com/thr/thr/cmd/internal/status"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

const simulateHelp = `Show what a limit would do to a job, without waiting and without spending. The
real limiter decides, on a made-up clock.

Arrivals come all at once (-n), at a pace (--every), at random (--poisson), around
a reset (--edge), or from files (--arrivals). With none of these, they come at
twice the rate of the shortest window, for two periods.

A line of a file starts with an offset (1500ms), a date and time, or epoch seconds;
or it is from an access log or syslog. For JSON and CSV, --time picks the time.

What finds no slot is denied, or with --wait is queued. Several modes are compared
side by side. With the spec "unlimited", the summary gives the arrivals' peaks.`

const simulateExamples = `  thr simulate 60/1m,600/1h --wait -n 5000 --summary
  thr simulate 10/20s -m burst --every 5s -n 20 --start 2024-09-24T10:00:00Z
  thr simulate 100/1m -m sliding,burst,interval --edge
  thr simulate 10/s --poisson --every 80ms --for 1m --format chart
  thr simulate 5/s --arrivals access.log --by host --summary
  thr simulate unlimited --arrivals events.jsonl --time json:ts --summary
  thr simulate '100/1m,4 at once' --takes 3s --wait -n 500 --format chart
  thr simulate --name github --wait -n 800 --summary`

type simulateCommand struct {
	limitCommand
	arrivalFlags
	modes          []throttle.Mode
	format         string
	group, summary bool
	settings       simulation.Settings

	title string
	// runs has one for each mode.
	runs []*simulation.Run
	// present is that of a stored budget, if there is one.
	present time.Time
}

func newSimulate(streams *console.Console) *cobra.Command {
	c := &simulateCommand{modes: []throttle.Mode{throttle.Sliding}, format: "text"}
	c.define(streams, c.run, &cobra.Command{
		Use:     "simulate SPEC",
		Short:   "Show what a limit would do, without waiting",
		Long:    simulateHelp,
		Example: simulateExamples,
	})
	c.bindLimit(true, "start from the stored budget `NAME` and its limit, without spending it")
	c.bindArrivals()
	c.option("mode,m", modeUsage+"; a list compares them", into(&c.modes, parseModes))
	c.completeFlag("mode", furtherModes)
	c.toggle("wait", "queue what finds no slot, instead of denying it", &c.settings.Wait)
	c.option("takes", "each item runs for `D`, and holds a place of 'N at once' meanwhile", into(&c.settings.Takes, positiveDuration))
	c.option("format", "`FORMAT` is text (the default), chart, svg, json or csv", into(&c.format, formats.parse), formats.values...)
	c.toggle("group", "fold each run of like decisions into one line", &c.group)
	c.toggle("summary", "print totals, waits and the bottleneck instead of every event", &c.summary)
	return c.Command
}

func parseModes(list string) (given []throttle.Mode, err error) {
	for name := range strings.SplitSeq(list, ",") {
		mode, err := modes.parse(name)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(given, mode) {
			given = append(given, mode)
		}
	}
	return given, nil
}

// furtherModes completes the last of a list, with the modes not yet in it.
func furtherModes(typed string) (choices []string) {
	before := typed[:strings.LastIndexByte(typed, ',')+1]
	for _, name := range modes.names() {
		if !strings.Contains(before, name) {
			choices = append(choices, before+name)
		}
	}
	return choices
}

func (c *simulateCommand) run(args []string) error {
	s, err := parseSpec(args, c.name != "")
	if err != nil && slices.ContainsFunc(args, item.Exists) {
		err = text.WithHint(err, "give a log with --arrivals FILE")
	}
	if err := cmp.Or(c.checkArrivals(), c.checkOutput(), err); err != nil {
		return err
	}
	out := bufio.NewWriterSize(c.Out, 64<<10)
	closeEvents := c.chooseOutput(out)
	if err := c.makeRuns(s); err != nil {
		return err
	}
	source, err := c.arrivals()
	if err == nil {
		err = simulation.Play(source, c.runs)
	}
	if err == nil {
		err = cmp.Or(closeEvents(), c.writeResults(out))
	}
	// After an error the events so far are written too, so that the output ends on a whole line.
	if err := cmp.Or(err, out.Flush()); err != nil {
		return err
	}
	c.noteMissedKeys("arrival")
	if c.runs[0].Arrivals == 0 {
		c.Note("there are no arrivals in the input")
	}
	if !c.summary {
		for _, note := range transcript.Notes(c.runs, c.format == "text") {
			c.Note(note)
		}
	}
	return nil
}

// makeRuns gives each mode a limiter, on its own copy of any stored budget. s is zero if it was left out.
func (c *simulateCommand) makeRuns(s spec.Spec) error {
	policy, err := c.findBudget(s)
	if err != nil {
		return err
	}
	c.hasItems, c.title = c.paths != nil, c.describe(s, policy)
	settings, burst := c.settings, c.options.Burst
	settings.ManyKeys, settings.Key = c.given("by"), c.pricer.Key
	settings.KeyLimits = settings.ManyKeys && c.budget != nil
	for _, cost := range c.pricer.Costs {
		settings.Units = append(settings.Units, cost.Unit)
	}
	for _, mode := range c.modes {
		c.options.Mode, c.options.Burst, settings.Mode = mode, burst, mode
		switch {
		case mode != throttle.Bucket && slices.Contains(c.modes, throttle.Bucket):
			c.options.Burst = 0 // it is for the bucket that this mode is compared with
		case burst > 0:
			settings.Mode = throttle.Bucket
		case s.IsZero() && !c.given("mode"):
			settings.Mode = policy.Mode
		}
		if c.budget != nil {
			if c.options.Budget, c.present, err = c.budget.Snapshot(c.Context()); err != nil {
				return err
			}
		}
		if settings.Limiter, err = c.newLimiter(s); err != nil {
			return err
		}
		run, err := simulation.New(c.Context(), settings)
		if err != nil {
			return err
		}
		c.runs = append(c.runs, run)
	}
	return nil
}

// findBudget puts that of --name in use, and returns its limit. With a spec, it need not exist.
func (c *simulateCommand) findBudget(s spec.Spec) (policy throttle.Policy, err error) {
	if c.name == "" {
		return policy, nil
	}
	if err := c.openBudget(c.name); err != nil {
		return policy, err
	}
	policy, err = c.budget.Policy(c.Context())
	if errors.Is(err, throttle.ErrNoBudget) && !s.IsZero() {
		c.Note(fmt.Sprintf("no budget %q in %s, so starting with nothing spent", c.name, c.budget.Store))
		c.budget, err = nil, nil
	}
	return policy, err
}

func (c *simulateCommand) describe(s spec.Spec, policy throttle.Policy) string {
	title := cmp.Or(s.String(), status.Limit(policy.Limit))
	if c.given("total") {
		title += " with a total of " + c.options.Total.String()
	}
	if c.budget != nil {
		title += " on budget " + text.Brief(c.name)
	}
	if !s.IsZero() && policy.Origin == throttle.Set {
		title += ", which is set to " + status.Limit(policy.Limit)
	}
	return title
}
