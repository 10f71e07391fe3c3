//go:build linux

package main

import (
	_ "embed"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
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
			{name: "thr", trial: b.onFreshCopy("thr", b.spending(launches, func(name string) ([]float64, error) {
				return b.launch(launches, "thr", "wait", roomy, "--name", name)
			}))},
			{"bash, flock and awk", b.script, faster(4)},
			{name: "`sem`", trial: func() ([]float64, error) { return b.launch(3, "sem", "--fg", "--id", b.fresh(), "true") }},
			{"empty Go program", b.onFreshCopy("empty", func() ([]float64, error) { return b.launch(launches, b.path("empty")) }),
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
		{"`urls -j 16`, 30,000 CSV rows", 3, elapsed, []side{
			{name: "thr", trial: b.fetchRows},
			{"thr, plain URLs", b.fetchPlain, withinATenth},
		}},
		{"`urls -j 16 --resume`, 30,000", 3, elapsed, []side{
			{name: "thr", trial: func() ([]float64, error) {
				return b.fetch("", "thr", "urls", roomy, "--name", b.fresh(), "-j", "16", "--resume", b.path(b.fresh()))
			}},
			{"thr, no journal", b.fetchPlain, withinATenth},
		}},
		{"`urls`, a million CSV rows", 1, peak, []side{{name: "thr", trial: b.million("csv")}}},
		{"`urls`, a JSON array of a million", 1, peak, []side{{name: "thr", trial: b.million("json")}}},
	}
}

var (
	withinATenth = target{"within a tenth", 1 / 1.1, math.Inf(1)}
	peak         = []metric{{name: peakMemory, format: megabytes, target: target{"under 128 MB", 0, 128e6}}}
)

func (b *bench) fetchPlain() ([]float64, error) {
	return b.fetch("", "thr", "urls", roomy, "--name", b.fresh(), "-j", "16")
}

// places returns n places as CSV, or as a JSON array.
func places(format string, n int) []byte {
	if format == "csv" {
		rows := makeLines(n, func(i int) string { return fmt.Sprintf(`%d,Shop %[1]d,"%[1]d Main St, Springfield"`, i) })
		return append([]byte("id,name,address\n"), rows...)
	}
	members := makeLines(n, func(i int) string {
		return fmt.Sprintf(`,{"id":%d,"name":"Shop %[1]d","address":"%[1]d Main St, Springfield"}`, i)
	})
	members[0] = '['
	return append(members, ']')
}

func (b *bench) tableCommand(format string) ([]string, error) {
	base, err := b.nginxURL()
	return []string{"thr", "urls", "10M/1m", "--name", b.fresh(), "-j", "16", "--input", format, "--to", base + "/{id}?q={address}"}, err
}

func (b *bench) fetchRows() ([]float64, error) {
	argv, err := b.tableCommand("csv")
	if err != nil {
		return nil, err
	}
	return b.timeLines(places("csv", fetches), fetches, argv...)
}

// million fetches a million items, and returns thr's peak memory.
func (b *bench) million(format string) trial {
	return func() ([]float64, error) {
		const items = 1_000_000
		argv, err := b.tableCommand(format)
		if err != nil {
			return nil, err
		}
		// A child's own peak starts at the size of its parent, so a small one stands between.
		if _, err := rig.Find("time"); err != nil {
			return nil, err
		}
		report := b.path(b.fresh())
		argv = append([]string{"time", "-f", "%M", "-o", report, b.thr}, argv[1:]...)
		if _, err := b.timeLines(places(format, items), items, argv...); err != nil {
			return nil, err
		}
		written, err := os.ReadFile(report)
		if err != nil {
			return nil, err
		}
		kilobytes, err := strconv.ParseFloat(strings.TrimSpace(string(written)), 64)
		return []float64{kilobytes * 1024}, err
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
