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
	file          string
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
	flags.Var(parsed(&f.file, parsePath, ""), "arrivals", "read arrivals from `FILE`, one a line; - is standard input")
	flags.Var(parsed(&f.time, item.ParseSelector, ""), "time", "pick each arrival's time with `SELECTOR`, as in json:timestamp")
	bindInput(cmd, &f.kind)
	completeFlag(cmd, "time", "json:", "field:1", "re:")
	flags.Var(optional(&f.start, arrival.ParseStart), "start", "the `TIME` of the first arrival, which offsets count from (default now)")
	completeFlag(cmd, "every", "100ms", "1s", "5s", "1m")
	completeFlag(cmd, "for", "1m", "1h", "1d")
}

func parsePath(path string) (string, error) {
	if path == "" {
		return "", errors.New("it is empty; name a file, or - for standard input")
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
	if err := onlyWith(flags, "--arrivals", "time", "input"); err != nil && f.file == "" {
		return err
	}
	paced := f.every != nil && *f.every > 0 || f.every == nil && f.span > 0
	switch {
	case f.file == "" && (pricer.By != nil || !pricer.Fixed()):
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
	return f.count == 0 && f.every == nil && f.span == 0 && !f.edge && f.file == ""
}

func (f *arrivalFlags) source(ctx context.Context, c *console.Console, sc *scenario, pricer *item.Pricer) (arrival.Source, error) {
	start := cmp.Or(sc.present, time.Now().Truncate(time.Second))
	if f.start != nil {
		if start = *f.start; start.Before(sc.present) {
			return nil, text.WithHint(fmt.Errorf("--start %s is before the present of budget %q", start.Format(time.RFC3339), sc.name), "leave out --start or --name")
		}
	}
	if f.file != "" {
		in, err := item.NewInput([]string{f.file}, c.In)
		file := arrival.File{Input: in, Pricer: pricer, Time: f.time, Kind: f.kind, Start: start, Chosen: f.start != nil, NotBefore: sc.present}
		return file.Read, err
	}
	req, err := pricer.Price(&item.Item{})
	if err != nil {
		return nil, err
	}
	if f.edge {
		return f.edgeSource(ctx, sc, start, req)
	}
	p := arrival.Pattern{Start: start, Count: int64(f.count), For: f.span, Poisson: f.poisson, Seed: uint64(f.seed)}
	switch w, fit := sc.shortest(req); {
	case f.every != nil:
		if p.Every = *f.every; p.Count == 0 && p.For == 0 {
			p.Count = pacedCount
		}
	case p.Count > 0:
		p.Every = p.For / time.Duration(p.Count)
	default:
		if p.Every = max(w.Period/time.Duration(2*fit), 1); p.For == 0 {
			p.Count = min(4*fit, maxUnasked)
		}
		c.Note(fmt.Sprintf("trying one arrival every %s; choose others with -n, --every, --edge or --arrivals", spec.FormatDuration(p.Every)))
	}
	return p.Source(req)
}

// shortest returns the shortest window that req spends from, and how many such
// requests fit in it. Where none binds, it makes one up.
func (sc *scenario) shortest(req throttle.Request) (w spec.Window, fit int64) {
	for _, w := range sc.windows {
		if cost := req.Cost(w.Unit); cost > 0 && w.Timed() {
			// A bucket admits a request that costs more than its window's count.
			return w, max(fitting(req, w), 1)
		}
	}
	return spec.Window{Count: 5, Period: 10 * time.Second}, 5
}

// fitting returns how many such requests w holds.
func fitting(req throttle.Request, w spec.Window) int64 {
	if i := slices.IndexFunc(req.Costs, func(c throttle.Cost) bool { return c.Unit == w.Unit }); i >= 0 && spec.Fractional(w.Unit) {
		millionths := func(whole, part int64) float64 { return float64(whole)*1e6 + float64(part) }
		return int64(min(millionths(w.Count, w.Millionths)/millionths(req.Costs[i].Amount, req.Costs[i].Millionths), spec.MaxCount))
	}
	return w.Count / req.Cost(w.Unit)
}

func (f *arrivalFlags) edgeSource(ctx context.Context, sc *scenario, start time.Time, req throttle.Request) (source arrival.Source, err error) {
	if !slices.ContainsFunc(sc.windows, spec.Window.Timed) {
		return nil, text.WithHint(fmt.Errorf("--edge needs a window, and %s has none that resets", sc.title), "give a limit such as 100/1m")
	}
	w, fit := sc.shortest(req)
	// From a start on the fixed grid, interval and fixed mode reset together.
	if f.start == nil {
		if start, err = simulation.Reset(ctx, w, throttle.Fixed, start); err != nil {
			return nil, err
		}
	}
	grid := throttle.Interval
	if slices.Contains(sc.modes, throttle.Fixed) && !slices.Contains(sc.modes, throttle.Interval) {
		grid = throttle.Fixed
	}
	boundary, err := simulation.Reset(ctx, w, grid, start)
	if err != nil {
		return nil, err
	}
	return arrival.Edge{Start: start, Boundary: boundary, Count: fit}.Source(req)
}
