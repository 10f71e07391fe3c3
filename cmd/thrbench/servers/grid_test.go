//go:build linux

package main

import (
	"slices"
	"strings"
	"testing"
)

func mustRun(t *testing.T, cells []cell) []result {
	t.Helper()
	results, err := run(cells)
	if err != nil {
		t.Fatal(err)
	}
	return results
}

func TestEachRowMeetsItsTargetInAMinute(t *testing.T) {
	for _, r := range rows {
		var cells []cell
		for seed := range uint64(5) {
			cells = append(cells, minute(r, 20, seed))
		}
		if middle := mustRun(t, cells)[2]; middle.miss(r) > 1 {
			t.Errorf("%s: the median is %s", r, middle.score)
		}
	}
}

func TestMostOfTheGridMeetsItsTarget(t *testing.T) {
	var cells []cell
	for i, c := range slices.DeleteFunc(grid(1), func(c cell) bool { return c.count > 50 }) {
		if i%7 == 0 {
			cells = append(cells, c)
		}
	}
	results := mustRun(t, cells)
	if worst := results[0]; worst.miss(worst.row) > 3 {
		t.Errorf("%s: %s", worst.cell, worst.score)
	}
	if r := results[len(results)/5]; r.miss(r.row) > 1 {
		t.Errorf("over a fifth of %d cells miss their target, such as %s: %s", len(results), r.cell, r.score)
	}
}

func TestACorrectSpecIsNeverRefused(t *testing.T) {
	for _, r := range rows {
		c := minute(r, 20, 1)
		c.twist = rightSpec
		if got := mustRun(t, []cell{c})[0]; got.refused > 0 || got.miss(r) > 1 {
			t.Errorf("%s: %s", r, got.score)
		}
	}
}

func TestALongWindowIsLearnedBehindAShortOne(t *testing.T) {
	cells := slices.DeleteFunc(grid(21), func(c cell) bool { return c.row != rows[0] || c.twist != twoWindows || c.period != 60 })
	if got := mustRun(t, cells)[0]; got.refused > 0.02 || got.used < 0.8 {
		t.Errorf("%s: %s", got.cell, got.score)
	}
}

func TestHardCellsStayWithinReach(t *testing.T) {
	for _, hard := range []struct {
		seed uint64
		name string
	}{
		{97, "bucket, bare 429; refusals count; 65/1h"},
		{97, "sliding, Retry-After; plain; 14/1s"},
		{31, "sliding, GitHub's headers; two windows; 6/10s"},
	} {
		cells := slices.DeleteFunc(grid(hard.seed), func(c cell) bool { return !strings.HasPrefix(c.String(), hard.name) })
		if got := mustRun(t, cells)[0]; got.miss(got.row) > 2 {
			t.Errorf("%s: %s", got.cell, got.score)
		}
	}
}
