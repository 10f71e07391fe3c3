package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/simulate/simulation"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
)

const simulateHelp = `Show what a limit would do to a job, without waiting and without spending. The
real limiter decides, on a made-up clock.

Arrivals come all at once (-n), at a pace (--every), at random (--poisson), around
a reset (--edge), or from a file (--arrivals). With none of these, they come at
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

type simulateFlags struct {
	limitFlags
	arrivals arrivalFlags
	output   outputFlags
	store    storeFlag
	name     string
	modes    []throttle.Mode
	wait     bool
	takes    time.Duration
}

func newSimulate(c *console.Console) *cobra.Command {
	var f simulateFlags
	cmd := &cobra.Command{
		Use:               "simulate SPEC",
		Short:             "Show what a limit would do, without waiting",
		Long:              simulateHelp,
		Example:           simulateExamples,
		ValidArgsFunction: completeSpec(cobra.ShellCompDirectiveNoFileComp),
		RunE:              func(cmd *cobra.Command, args []string) error { return f.run(cmd, c, args) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.VarP(parsed(&f.modes, parseModes, "sliding"), "mode", "m", modeUsage+"; a list compares them")
	f.arrivals.bind(cmd)
	flags.BoolVar(&f.wait, "wait", false, "queue what finds no slot, instead of denying it")
	flags.Var(parsed(&f.takes, positiveDuration, ""), "takes", "each item runs for `D`, and holds a place of 'N at once' meanwhile")
	f.output.bind(cmd)
	flags.Var(parsed(&f.name, parseName, ""), "name", "start from the stored budget `NAME` and its limit, without spending it (THR_NAME)")
	f.store.bind(cmd)
	f.bind(cmd, true, "none")
	register(cmd, "mode", completeModes)
	completeNameFlag(cmd, &f.store)
	return cmd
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

// completeModes completes the last of a list, with the modes not yet in it.
func completeModes(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	before := typed[:strings.LastIndexByte(typed, ',')+1]
	var choices []string
	for _, name := range modes.names() {
		if !slices.Contains(strings.Split(before, ","), name) {
			choices = append(choices, before+name)
		}
	}
	return matching(choices, typed), cobra.ShellCompDirectiveNoFileComp
}

func (f *simulateFlags) run(cmd *cobra.Command, c *console.Console, args []string) (err error) {
	if err := cmp.Or(fromEnv(cmd.Flags(), "name"), f.arrivals.check(cmd, &f.pricer), f.output.check(len(f.modes))); err != nil {
		return err
	}
	s, err := parseSpec(args, f.name != "")
	if err != nil && len(args) > 0 {
		if _, statErr := os.Stat(args[len(args)-1]); statErr == nil {
			return text.WithHint(err, "give a log with --arrivals FILE")
		}
	}
	if err != nil {
		return err
	}
	var stored *throttle.Budget
	if f.name != "" {
		var store throttle.Store
		if store, err = f.store.open(); err != nil {
			return err
		}
		// Keys are copied as they turn up, so the store stays open to the end.
		defer func() { err = errors.Join(err, store.Close()) }()
		stored = newBudget(store, f.name, c)
	}
	sc, err := f.scenario(cmd, c, s, stored)
	if err != nil {
		return err
	}
	return f.play(cmd.Context(), c, sc)
}

func (f *simulateFlags) play(ctx context.Context, c *console.Console, sc *scenario) error {
	source, err := f.arrivals.source(ctx, c, sc, &f.pricer)
	if err != nil {
		return err
	}
	settings := simulation.Settings{Wait: f.wait, ManyKeys: f.pricer.By != nil, Takes: f.takes, Peaks: f.arrivals.edge}
	if len(sc.windows) == 0 {
		// With no limit to try, the peaks show what limit the arrivals need.
		settings.Demand = []string{""}
		for _, c := range f.pricer.Costs {
			if !slices.Contains(settings.Demand, c.Unit) {
				settings.Demand = append(settings.Demand, c.Unit)
			}
		}
	}
	// Arrivals that nobody asked for should not fill the screen.
	f.output.group = f.output.group || f.arrivals.unasked()
	out := f.output.open(c, sc, &settings)
	runs := make([]*simulation.Run, len(sc.modes))
	for i := range runs {
		settings.Mode, settings.Limiter = sc.modes[i], sc.limiters[i]
		if runs[i], err = simulation.New(ctx, settings); err != nil {
			return err
		}
	}
	if err := simulation.Play(ctx, source, runs); err != nil {
		// The events so far are written, so that the output ends on a whole line.
		return cmp.Or(err, out.buffer.Flush())
	}
	if f.pricer.MissedAll() {
		c.Note(fmt.Sprintf("--by %s matched no arrival, so all shared one key", f.pricer.By))
	}
	return out.finish(runs)
}
