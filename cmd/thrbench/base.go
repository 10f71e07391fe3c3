//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

var changes = table{
	"Ratio is the base's median over this checkout's, so above 1 the checkout is ahead.",
	[]string{"Work", "Checkout", "Base", "Ratio", "Target"}, changeLines,
}

// errBaseFailed marks work that the base could not do, such as a feature that came later.
var errBaseFailed = errors.New("the base failed")

// export writes a commit's source to dir, with this benchmark in place of its own.
func export(ctx context.Context, checkout, commit, dir string) error {
	cmd := exec.CommandContext(ctx, "sh", "-ec", `git archive -o "$2.tar" --end-of-options "$1"; mkdir "$2"; tar -xf "$2.tar" -C "$2"`, "sh", commit, dir)
	cmd.Dir, cmd.Stderr = checkout, new(bytes.Buffer)
	if err := cmd.Run(); err != nil {
		return explain(cmd, err)
	}
	own := filepath.Join(dir, benchFolder)
	return errors.Join(os.RemoveAll(own), os.CopyFS(own, os.DirFS(filepath.Join(checkout, benchFolder))))
}

// freshen makes each trial of the rows start on a fresh copy of thr.
func (b *bench) freshen(rows ...[]row) {
	for _, r := range slices.Concat(rows...) {
		for i, s := range r.sides {
			r.sides[i].trial = b.onFreshCopy("thr", s.trial)
		}
	}
}

// against pairs one side of each row with the same side of the base's.
func against(rows, base []row, which int, suffix string) (paired []row) {
	for i, r := range rows {
		trial := base[i].sides[which].trial
		paired = append(paired, row{r.work + suffix, r.runs, r.metrics, []side{r.sides[which], {name: "base", trial: func() ([]float64, error) {
			figures, err := trial()
			if err != nil {
				return nil, fmt.Errorf("%w: %.60q", errBaseFailed, err.Error())
			}
			return figures, nil
		}}}})
	}
	return paired
}

func changeLines(r row, outcomes []outcome) (lines [][]string) {
	for m, metric := range r.metrics {
		cells := []string{r.label(m), outcomes[0].cell(r, m), outcomes[1].cell(r, m), "", ""}
		if ratio, cell := outcomes[1].over(outcomes[0], m); cell != "" && !metric.noRatio {
			if cells[3] = cell; metric.name != peakMemory {
				cells[4] = withinATenth.judge(ratio)
			}
		}
		lines = append(lines, cells)
	}
	return lines
}
