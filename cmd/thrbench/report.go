//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/thr/thr/cmd/thrbench/internal/rig"
)

// A table turns the outcomes of rows into lines of cells.
type table struct {
	intro   string
	columns []string
	lines   func(row, []outcome) [][]string
}

var (
	comparisons = table{
		"Ratio is the peer's median over thr's, so above 1 thr is ahead.",
		[]string{"Work", "thr", "Peer", "Ratio", "Target"}, comparisonLines,
	}
	growth = table{
		"Growth is the figure for ten times the input over that for the usual input.",
		[]string{"Work", "Time", "At 10x", "Growth", "Peak memory", "At 10x", "Growth"}, growthLines,
	}
)

// print measures the rows, and prints each as soon as it is known.
func (t table) print(ctx context.Context, rows []row, runs int) error {
	if len(rows) == 0 {
		return nil
	}
	fmt.Printf("\n%s\n\n", t.intro)
	printCells(t.columns)
	printCells(slices.Repeat([]string{"---"}, len(t.columns)))
	var errs []error
	for _, r := range rows {
		outcomes := r.measure(ctx, cmp.Or(max(runs, 0), r.runs))
		if err := ctx.Err(); err != nil {
			return err
		}
		for _, cells := range t.lines(r, outcomes) {
			printCells(cells)
		}
		for i, o := range outcomes {
			if o.err != nil && !o.skipped() {
				errs = append(errs, fmt.Errorf("%s: %s: %w", r.work, r.sides[i].name, o.err))
			}
		}
	}
	return errors.Join(errs...)
}

func printCells(cells []string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func (o outcome) cell(r row, m int) string {
	switch {
	case o.skipped():
		return "skipped, " + o.err.Error()
	case o.err != nil:
		return "**failed**"
	}
	return r.metrics[m].format(o.medians[m])
}

// over returns o's figure divided by base's, or nothing if there is no such number.
func (o outcome) over(base outcome, m int) (ratio float64, cell string) {
	if o.err != nil || base.err != nil || base.medians[m] == 0 {
		return 0, ""
	}
	ratio = o.medians[m] / base.medians[m]
	return ratio, digits(ratio) + "x"
}

func comparisonLines(r row, outcomes []outcome) (lines [][]string) {
	thr := outcomes[0]
	for m, metric := range r.metrics {
		work := r.label(m)
		var verdict string
		if thr.err == nil {
			verdict = metric.target.judge(thr.medians[m])
		}
		if len(r.sides) == 1 {
			lines = append(lines, []string{work, thr.cell(r, m), "", "", verdict})
		}
		for i, peer := range r.sides[1:] {
			o := outcomes[i+1]
			ratio, cell := o.over(thr, m)
			if metric.noRatio {
				cell = ""
			}
			if m == 0 && cell != "" {
				verdict = peer.target.judge(ratio)
			}
			lines = append(lines, []string{work, thr.cell(r, m), peer.name + ": " + o.cell(r, m), cell, verdict})
			work, verdict = "", ""
		}
	}
	return lines
}

func growthLines(r row, outcomes []outcome) [][]string {
	cells := []string{r.work}
	for m := range r.metrics {
		_, factor := outcomes[1].over(outcomes[0], m)
		cells = append(cells, outcomes[0].cell(r, m), outcomes[1].cell(r, m), factor)
	}
	return [][]string{cells}
}

// printSetting names the hardware and the peers' versions.
func (b *bench) printSetting() {
	memory, _ := procBytes("/proc/meminfo", "MemTotal")
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	fmt.Printf("Hardware: %s, %d cores, %.0f GB; Linux %s on %s; %s.\n\n",
		cmp.Or(procField("/proc/cpuinfo", "model name"), "unknown processor"), runtime.NumCPU(), memory/1e9,
		strings.TrimSpace(string(kernel)), runtime.GOARCH, runtime.Version())

	var peers []string
	for _, command := range []string{
		"pv --version", "curl --version", "parallel --version", "xargs --version", "bash --version",
		"flock --version", "awk -W version", "redis-server --version", "nginx -v",
	} {
		program, args, _ := strings.Cut(command, " ")
		version := "not installed"
		if path, err := rig.Find(program); err == nil {
			out, _ := b.command(append([]string{path}, strings.Fields(args)...)...).CombinedOutput()
			version = cmp.Or(regexp.MustCompile(`\d[\d.]+\d`).FindString(string(out)), "of unknown version")
		}
		peers = append(peers, program+" "+version)
	}
	for _, module := range []string{"golang.org/x/time", "github.com/sethvargo/go-limiter", "github.com/go-redis/redis_rate/v10"} {
		out, _ := exec.CommandContext(b.ctx, "go", "list", "-m", module).Output()
		peers = append(peers, cmp.Or(strings.TrimSpace(string(out)), module+" of unknown version"))
	}
	fmt.Printf("Peers: %s.\n", strings.Join(peers, ", "))
}
