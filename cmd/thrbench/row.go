//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/thr/thr/cmd/thrbench/internal/rig"
)

// A row is one piece of work, and those who do it. The first is thr.
type row struct {
	work    string
	runs    int
	metrics []metric
	sides   []side
}

func (r row) label(m int) string { return strings.TrimSuffix(r.work+": "+r.metrics[m].name, ": ") }

// A metric is one figure that a trial yields.
type metric struct {
	name   string
	format func(float64) string
	// target judges thr's figure alone.
	target target
	// noRatio marks a figure for which less is not better.
	noRatio bool
}

type side struct {
	name  string
	trial trial
	// target judges this peer's first figure divided by thr's.
	target target
}

// A trial does the work once, checks that it was done, and returns a figure
// for each of the row's metrics.
type trial func() ([]float64, error)

// A target is a closed range. The zero value asks for nothing.
type target struct {
	text      string
	low, high float64
}

func faster(times float64) target { return target{fmt.Sprintf("%gx", times), times, math.Inf(1)} }

// level allows 5%, which is about what two runs of one program differ by.
func level() target { return target{"level, within 5%", 0.95, math.Inf(1)} }

func (t target) judge(figure float64) string {
	switch {
	case t.text == "":
		return ""
	case t.low <= figure && figure <= t.high:
		return t.text + ": met"
	}
	return t.text + ": **missed**"
}

// An outcome is a side's median for each metric, or why there is none.
type outcome struct {
	medians []float64
	err     error
}

func (o outcome) skipped() bool {
	var missing *rig.MissingError
	return errors.As(o.err, &missing) || errors.Is(o.err, errBaseFailed)
}

// measure interleaves the sides, and starts each round with a different one,
// so that a change in the machine's load falls on all alike.
func (r row) measure(ctx context.Context, runs int) []outcome {
	outcomes := make([]outcome, len(r.sides))
	samples := make([][][]float64, len(r.sides))
	for round := range runs {
		for turn := range r.sides {
			i := (round + turn) % len(r.sides)
			if outcomes[i].err == nil {
				outcomes[i].err = ctx.Err()
			}
			if outcomes[i].err == nil {
				var figures []float64
				figures, outcomes[i].err = r.sides[i].trial()
				samples[i] = append(samples[i], figures)
			}
		}
	}
	for i := range outcomes {
		if outcomes[i].err != nil {
			continue
		}
		for m := range r.metrics {
			var column []float64
			for _, figures := range samples[i] {
				column = append(column, figures[m])
			}
			outcomes[i].medians = append(outcomes[i].medians, median(column))
		}
	}
	return outcomes
}

func median(figures []float64) float64 {
	sorted := slices.Sorted(slices.Values(figures))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func expect(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("%s: got %d, want %d", what, got, want)
	}
	return nil
}

const peakMemory = "peak memory"

var elapsed = []metric{{format: seconds}}

// digits rounds to three significant digits.
func digits(x float64) string {
	if x >= 100 {
		return strconv.FormatFloat(x, 'f', 0, 64)
	}
	return strconv.FormatFloat(x, 'g', 3, 64)
}

func seconds(s float64) string {
	for _, unit := range []string{"s", "ms", "µs"} {
		if s >= 1 {
			return digits(s) + " " + unit
		}
		s *= 1000
	}
	return digits(s) + " ns"
}

func percent(share float64) string   { return fmt.Sprintf("%.2f%%", 100*share) }
func megabytes(bytes float64) string { return digits(bytes/1e6) + " MB" }
