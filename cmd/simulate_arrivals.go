package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/simulate/arrival"
	"github.com/thr/thr/cmd/internal/simulate/simulation"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

const (
	// pacedCount ends arrivals that have a pace but no end.
	pacedCount = 20
	// maxUnasked bounds the arrivals that thr chooses itself.
	maxUnasked = 10_000_000
)

// arrivalFlags say when simulated items turn up.
type arrivalFlags struct {
	count, seed   int
	every         *time.Duration
	span          time.Duration
	poisson, edge bool
	files         []string
	time          *item.Selector
	kind          item.Kind
	start         *time.Time
}

func (f *arrivalFlags) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.VarP(parsed(&f.count, between(1, arrival.MaxCount), ""), "count", "n", "`N` arrivals: all at once, or paced by --every, or spread over --for")
	flags.Var(optional(&f.every, spec.ParseDuration), "every", "one arrival every `D`; 20 of them, unless -n or --for is given")
	flags.Var(parsed(&f.span, positiveDuration, ""), "for", "arrivals go on for `D`")
	flags.BoolVar(&f.poisson, "poisson", false, "arrive at random, with --every as the mean gap")
	flags.Var(parsed(&f.seed, between(0, math.MaxInt), "1"), "seed", "the same `N` gives the same random arrivals")
	flags.BoolVar(&f.edge, "edge", false, "crowd the arrivals on both sides of a reset of the shortest window")
	flags.Var(repeated(&f.files, f.parsePath), "arrivals", "read arrivals from `FILE`, one a line; - is standard input; repeats add up")
	flags.Var(parsed(&f.time, item.ParseSelector, ""), "time", "pick each arrival's time with `SELECTOR`, as in json:timestamp")
	bindInput(cmd, &f.kind)
	completeFlag(cmd, "time", "json:", "field:1", "re:")
	flags.Var(optional(&f.start, arrival.ParseStart), "start", "the `TIME` of the first arrival, which offsets count from (default now)")
	completeFlag(cmd, "every", "100ms", "1s", "5s", "1m")
	completeFlag(cmd, "for", "1m", "1h", "1d")
}

func (f *arrivalFlags) parsePath(path string) (string, error) {
	if path == "" || slices.Contains(f.files, path) {
		return "", errors.New("name each file once, or - for standard input")
	}
	return path, nil
}

func (f *arrivalFlags) check(cmd *cobra.Command, pricer *item.Pricer) error {
	flags := cmd.Flags()
	for _, name := range []string{"count", "every", "for", "poisson"} {
		if err := exclusive(flags, "arrivals", "edge", name); err != nil {
			return err
		}
	}
	if err := onlyWith(flags, "--arrivals", "time", "input"); err != nil && f.files == nil {
		return err
	}
	paced := f.every != nil && *f.every > 0 || f.every == nil && f.span > 0
	switch {
	case f.files == nil && (pricer.By != nil || !pricer.Fixed()):
		return text.WithHint(errors.New("a selector needs lines to pick from"), "add --arrivals FILE, or give --key VALUE and --cost N")
	case f.poisson && !paced:
		return text.WithHint(errors.New("--poisson needs a mean gap above zero"), "add --every 100ms")
	case f.span > 0 && !paced:
		return text.WithHint(errors.New("--for needs a gap above zero"), "give --every 100ms, or -n alone for all at once")
	case !f.poisson:
		return onlyWith(flags, "--poisson", "seed")
	}
	return nil
}

// unasked reports whether no flag says anything about the arrivals.
func (f *arrivalFlags) unasked() bool {
	return f.count == 0 && f.every == nil && f.span == 0 && !f.edge && f.files == nil
}

func (f *arrivalFlags) source(ctx context.Context, c *console.Console, sc *scenario, pricer *item.Pricer) (arrival.Source, error) {
	start := *cmp.Or(f.start, new(cmp.Or(sc.present, time.Now().Truncate(time.Second))))
	if start.Before(sc.present) {
		return nil, text.WithHint(fmt.Errorf("--start %s is before the present of the budget", start.Format(time.RFC3339)), "leave out --start or --name")
	}
	if f.files != nil {
		in, err := item.NewInput(f.files, c.In)
		files := arrival.Files{Input: in, Pricer: pricer, Time: f.time, Kind: f.kind, Start: start, Chosen: f.start != nil, NotBefore: sc.present, Note: c.Note}
		return files.All, err
	}
	req, err := pricer.Price(&item.Item{})
	if err != nil {
		return nil, err
	}
	w, fit := simulation.Shortest(sc.runs, req)
	switch {
	case f.edge && fit == 0:
		return nil, text.WithHint(fmt.Errorf("--edge needs a window, and %s has none that resets", sc.title), "give a limit such as 100/1m")
	case f.edge:
		start, boundary, err := f.aroundReset(ctx, sc, w, start)
		if err != nil {
			return nil, err
		}
		return arrival.Edge(start, boundary, fit, req)
	case fit == 0:
		w.Period, fit = 10*time.Second, 5 // any pace will do
	}
	p := arrival.Pattern{Start: start, Count: int64(f.count), For: f.span, Poisson: f.poisson, Seed: uint64(f.seed)}
	count := int64(pacedCount)
	switch {
	case f.every != nil:
		p.Every = *f.every
	case p.Count > 0:
		p.Every = p.For / time.Duration(p.Count)
	default:
		p.Every, count = max(w.Period/time.Duration(2*fit), 1), min(4*fit, maxUnasked)
		c.Note(fmt.Sprintf("trying one arrival every %s; choose others with -n, --every, --edge or --arrivals", spec.FormatDuration(p.Every)))
	}
	if p.Count == 0 && p.For == 0 {
		p.Count = count
	}
	return p.Source(req)
}

// aroundReset returns when to open w, and when it then resets.
func (f *arrivalFlags) aroundReset(ctx context.Context, sc *scenario, w spec.Window, earliest time.Time) (start, boundary time.Time, err error) {
	start = earliest
	if f.start == nil {
		// From a start on the fixed grid, interval and fixed mode reset together.
		start, err = simulation.Reset(ctx, w, throttle.Fixed, earliest)
	}
	grid := throttle.Interval
	if sc.has(throttle.Fixed) && !sc.has(throttle.Interval) {
		grid = throttle.Fixed
	}
	boundary, resetErr := simulation.Reset(ctx, w, grid, start)
	return start, boundary, cmp.Or(err, resetErr)
}
