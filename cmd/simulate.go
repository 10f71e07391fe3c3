package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/simulate/simulation"
	"github.com/thr/thr/cmd/internal/text"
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

type simulateFlags struct {
	limitFlags
	arrivals arrivalFlags
	output   outputFlags
	store    storeFlag
	name     string
	modes    []throttle.Mode
	settings simulation.Settings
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
	flags.BoolVar(&f.settings.Wait, "wait", false, "queue what finds no slot, instead of denying it")
	flags.Var(parsed(&f.settings.Takes, positiveDuration, ""), "takes", "each item runs for `D`, and holds a place of 'N at once' meanwhile")
	f.output.bind(cmd)
	flags.Var(parsed(&f.name, parseName, ""), "name", "start from the stored budget `NAME` and its limit, without spending it (THR_NAME)")
	f.store.bind(cmd)
	f.bind(cmd, true, "none")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("mode", completeModes))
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
	return offer(choices, typed)
}

func (f *simulateFlags) run(cmd *cobra.Command, c *console.Console, args []string) (err error) {
	if err := cmp.Or(fromEnv(cmd.Flags(), "name"), f.arrivals.check(cmd, &f.pricer), f.output.check(len(f.modes))); err != nil {
		return err
	}
	s, err := parseSpec(args, f.name != "")
	if err != nil {
		if slices.ContainsFunc(args, item.Exists) {
			return text.WithHint(err, "give a log with --arrivals FILE")
		}
		return err
	}
	var stored *throttle.Budget
	if f.name != "" {
		store, openErr := f.store.open()
		if openErr != nil {
			return openErr
		}
		// Keys are copied as they turn up, so the store stays open to the end.
		defer func() { err = errors.Join(err, store.Close()) }()
		stored = newBudget(store, f.name, c)
	}
	// Arrivals that nobody asked for should not fill the screen.
	f.output.group = f.output.group || f.arrivals.unasked()
	f.settings.ManyKeys, f.settings.Key, f.settings.Peaks = f.pricer.By != nil, f.pricer.Key, f.arrivals.edge
	f.output.open(c, &f.settings, len(f.modes) > 1)
	sc, err := f.scenario(cmd, c, s, stored)
	if err != nil {
		return err
	}
	source, err := f.arrivals.source(cmd.Context(), c, sc, &f.pricer)
	if err != nil {
		return err
	}
	if err := simulation.Play(cmd.Context(), source, sc.runs); err != nil {
		// The events so far are written, so that the output ends on a whole line.
		return cmp.Or(err, f.output.buffer.Flush())
	}
	if f.pricer.MissedAll() {
		c.Note(fmt.Sprintf("--by %s matched no arrival, so all shared one key", f.pricer.By))
	}
	return f.output.finish(c, sc)
}
