package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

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
	pattern arrival.Pattern
	edge    bool
	paths   []string
	files   arrival.Files
	start   time.Time
}

func (c *simulateCommand) bindArrivals() {
	p := &c.pattern
	p.Seed = 1
	c.option("count,n", "`N` arrivals: all at once, or paced by --every, or spread over --for", into(&p.Count, between[int64](1, arrival.MaxCount)))
	c.option("every", "one arrival every `D`; 20 of them, unless -n or --for is given", into(&p.Every, spec.ParseDuration), "100ms", "1s", "5s", "1m")
	c.option("for", "arrivals go on for `D`", into(&p.For, positiveDuration), "1m", "1h", "1d")
	c.toggle("poisson", "arrive at random, with --every as the mean gap", &p.Poisson)
	c.option("seed", "the same `N` gives the same random arrivals (default 1)", into(&p.Seed, between(0, math.MaxInt)))
	c.toggle("edge", "crowd the arrivals on both sides of a reset of the shortest window", &c.edge)
	c.option("arrivals", "read arrivals from `FILE`, one a line; - is standard input; repeats add up", repeated(&c.paths, c.parsePath))
	c.option("time", "pick each arrival's time with `SELECTOR`, as in json:timestamp", into(&c.files.Time, item.ParseSelector), "json:", "field:1", "re:")
	c.option("input", inputUsage, into(&c.files.Kind, item.ParseKind), item.KindNames()...)
	c.option("start", "the `TIME` of the first arrival, which offsets count from (default now)", into(&c.start, arrival.ParseStart))
}

func (f *arrivalFlags) parsePath(path string) (string, error) {
	if path == "" || slices.Contains(f.paths, path) {
		return "", errors.New("name each file once, or - for standard input")
	}
	return path, nil
}

func (c *simulateCommand) checkArrivals() error {
	p := c.pattern
	paced := p.Every > 0 || !c.given("every") && p.For > 0
	switch {
	case c.paths == nil && (c.given("by") || !c.pricer.Fixed()):
		return text.WithHint(errors.New("a selector needs lines to pick from"), "add --arrivals FILE, or give --key VALUE and --cost N")
	case p.Poisson && !paced:
		return text.WithHint(errors.New("--poisson needs a mean gap above zero"), "add --every 100ms")
	case p.For > 0 && !paced:
		return text.WithHint(errors.New("--for needs a gap above zero"), "give --every 100ms, or -n alone for all at once")
	}
	return cmp.Or(c.onlyWith(c.paths != nil, "--arrivals", "time input"), c.onlyWith(p.Poisson, "--poisson", "seed"))
}

func (c *simulateCommand) arrivals() (_ arrival.Source, err error) {
	p, f := c.pattern, &c.files
	p.Start = cmp.Or(c.start, c.present, time.Now().Truncate(time.Second))
	if p.Start.Before(c.present) {
		return nil, text.WithHint(fmt.Errorf("--start %s is before the present of the budget", p.Start.Format(time.RFC3339)), "leave out --start or --name")
	}
	if c.paths != nil {
		f.Pricer, f.Start, f.Chosen, f.NotBefore, f.Note = &c.pricer, p.Start, c.given("start"), c.present, c.Note
		f.Input, err = item.NewInput(c.paths, c.In)
		return f.All, err
	}
	if p.Request, err = c.pricer.Price(&item.Item{}); err != nil {
		return nil, err
	}
	w, fit := simulation.Shortest(c.runs, p.Request)
	switch {
	case c.edge && fit == 0:
		return nil, text.WithHint(fmt.Errorf("--edge needs a window, and %s has none that resets", c.title), "give a limit such as 100/1m")
	case c.edge:
		return c.aroundReset(p, w, fit)
	case fit == 0:
		w.Period, fit = 10*time.Second, 5 // any pace will do
	}
	count := int64(pacedCount)
	switch {
	case c.given("every"):
	case p.Count > 0:
		p.Every = p.For / time.Duration(p.Count)
	default:
		p.Every, count = max(w.Period/time.Duration(2*fit), 1), min(4*fit, maxUnasked)
		c.Note(fmt.Sprintf("trying one arrival every %s; choose others with -n, --every, --edge or --arrivals", spec.FormatDuration(p.Every)))
	}
	if p.Count == 0 && p.For == 0 {
		p.Count = count
	}
	return p.Source()
}

// aroundReset returns crowds on both sides of a reset of w, which holds fit of p's requests.
func (c *simulateCommand) aroundReset(p arrival.Pattern, w spec.Window, fit int64) (_ arrival.Source, err error) {
	if !c.given("start") {
		// From a start on the fixed grid, interval and fixed mode reset together.
		p.Start, err = simulation.Reset(c.Context(), w, throttle.Fixed, p.Start)
	}
	has := func(mode throttle.Mode) bool {
		return slices.ContainsFunc(c.runs, func(r *simulation.Run) bool { return r.Mode == mode })
	}
	grid := throttle.Interval
	if has(throttle.Fixed) && !has(throttle.Interval) {
		grid = throttle.Fixed
	}
	boundary, resetErr := simulation.Reset(c.Context(), w, grid, p.Start)
	if err := cmp.Or(err, resetErr); err != nil {
		return nil, err
	}
	return p.Edge(boundary, fit)
}
