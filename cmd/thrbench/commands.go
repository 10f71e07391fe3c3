//go:build linux

package main

import (
	_ "embed"
	"fmt"
	"math"
	"os"
	"strconv"
	"time"

	"github.com/thr/thr/cmd/thrbench/internal/rig"
)

//go:embed slidinglog.bash
var slidingLog string

const (
	launches = 50
	jobs     = 2000
	fetches  = 30_000
)

func (b *bench) commandRows() []row {
	return []row{
		{"one `thr wait`, whole process", 5, elapsed, []side{
			{name: "thr", trial: b.spending(launches, func(name string) ([]float64, error) {
				return b.launch(launches, "thr", "wait", roomy, "--name", name)
			})},
			{"bash, flock and awk", b.script, faster(4)},
			{name: "`sem`", trial: func() ([]float64, error) { return b.launch(3, "sem", "--fg", "--id", b.fresh(), "true") }},
			{"empty Go program", func() ([]float64, error) { return b.launch(launches, b.path("empty")) },
				target{"within 2.5x", 1 / 2.5, math.Inf(1)}},
		}},
		{"`exec --each -j 2`, 2,000 of `true`", 3, elapsed, []side{
			{name: "thr", trial: b.spending(jobs, func(name string) ([]float64, error) {
				return b.timeLines(makeLines(jobs, strconv.Itoa), 0, "thr", "exec", roomy, "--name", name, "--each", "-j", "2", "--", "true")
			})},
			{"`xargs -P2`", b.each("xargs", "-P2", "-n1"), target{"ahead", 1, math.Inf(1)}},
			{"`parallel -j2`", b.each("parallel", "-j2"), faster(5)},
		}},
		{"`urls -j 16`, 30,000 from nginx", 3, elapsed, []side{
			{name: "thr", trial: b.spending(fetches, func(name string) ([]float64, error) {
				return b.fetch("", "thr", "urls", roomy, "--name", name, "-j", "16")
			})},
			{"`curl --parallel`", func() ([]float64, error) {
				return b.fetch("url = ", "curl", "-sS", "--fail", "--parallel", "--parallel-immediate", "--parallel-max", "16", "-K", "-")
			}, level()},
		}},
	}
}

// spending gives work a new stored budget, from which it must take so many slots.
func (b *bench) spending(slots int, work func(name string) ([]float64, error)) trial {
	return func() ([]float64, error) {
		name := b.fresh()
		figures, err := work(name)
		if err != nil {
			return nil, err
		}
		return figures, b.expectSpent(slots, name)
	}
}

// launch returns the median life of a command over n starts, with no pipes to set up.
func (b *bench) launch(n int, argv ...string) ([]float64, error) {
	var lives []float64
	for range n {
		cmd := b.command(argv...)
		start := time.Now()
		if err := cmd.Run(); err != nil {
			return nil, err
		}
		lives = append(lives, time.Since(start).Seconds())
	}
	return []float64{median(lives)}, nil
}

func (b *bench) script() ([]float64, error) {
	for _, program := range []string{"flock", "awk"} {
		if _, err := rig.Find(program); err != nil {
			return nil, err
		}
	}
	log := b.path(b.fresh())
	figures, err := b.launch(launches, "bash", "-c", slidingLog, "slidinglog", log, "1000000", "60")
	if err != nil {
		return nil, err
	}
	logged, err := os.ReadFile(log)
	if err != nil {
		return nil, err
	}
	return figures, expect("times logged", countLines(logged), launches)
}

// each times a peer that runs a command for each line. true leaves nothing to
// count, so a short run of echo first shows that there is one job to a line.
func (b *bench) each(argv ...string) trial {
	return func() ([]float64, error) {
		if _, err := b.timeLines(makeLines(10, strconv.Itoa), 10, append(argv, "echo")...); err != nil {
			return nil, err
		}
		return b.timeLines(makeLines(jobs, strconv.Itoa), 0, append(argv, "true")...)
	}
}

// fetch gives a command its URLs on standard input, each after prefix.
func (b *bench) fetch(prefix string, argv ...string) ([]float64, error) {
	base, err := b.nginxURL()
	if err != nil {
		return nil, err
	}
	urls := makeLines(fetches, func(i int) string { return fmt.Sprintf("%s%s/%d", prefix, base, i) })
	return b.timeLines(urls, fetches, argv...)
}
