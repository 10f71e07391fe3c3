//go:build linux

package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/thr/thr/cmd/thrbench/internal/rig"
)

func TestSidesTakeTurnsAndOnlyWholeRunsGiveFigures(t *testing.T) {
	var order strings.Builder
	// scripted yields its figures, and then err.
	scripted := func(name string, err error, figures ...float64) side {
		return side{name, func() ([]float64, error) {
			order.WriteString(name)
			if len(figures) == 0 {
				return nil, err
			}
			defer func() { figures = figures[1:] }()
			return figures[:1], nil
		}, faster(2)}
	}
	r := row{"work", 3, elapsed, []side{
		scripted("t", nil, 9, 1, 2),
		scripted("a", nil, 4, 4, 50),
		scripted("b", nil, 3, 3, 3),
		scripted("c", &rig.MissingError{Program: "c"}),
		scripted("d", expect("lines", 1, 2), 8),
	}}
	got := comparisonLines(r, r.measure(t.Context(), r.runs))
	want := [][]string{
		{"work", "2 s", "a: 4 s", "2x", "2x: met"},
		{"", "2 s", "b: 3 s", "1.5x", "2x: **missed**"},
		{"", "2 s", "c: skipped, c is not installed", "", ""},
		{"", "2 s", "d: **failed**", "", ""},
	}
	if !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("comparisonLines() = %q, want %q", got, want)
	}
	if got, want := order.String(), "tabcd"+"abdt"+"bta"; got != want {
		t.Errorf("the sides ran in the order %q, want %q", got, want)
	}
}

func TestABaseIsJudgedOnTimeAndMayLackAFeature(t *testing.T) {
	yields := func(err error, figures ...float64) row {
		return row{"work", 1, []metric{{format: seconds}, {name: peakMemory, format: megabytes}}, []side{
			{name: "thr", trial: func() ([]float64, error) { return figures, err }},
		}}
	}
	now := yields(nil, 4, 2e6)
	var got [][]string
	for _, r := range against([]row{now, now, now}, []row{yields(nil, 3.8, 1e6), yields(nil, 3, 2e6), yields(expect("lines", 1, 2))}, 0, "") {
		got = append(got, changeLines(r, r.measure(t.Context(), r.runs))...)
	}
	want := [][]string{
		{"work", "4 s", "3.8 s", "0.95x", "within a tenth: met"},
		{"work: peak memory", "2 MB", "1 MB", "0.5x", ""},
		{"work", "4 s", "3 s", "0.75x", "within a tenth: **missed**"},
		{"work: peak memory", "2 MB", "2 MB", "1x", ""},
		{"work", "4 s", `skipped, the base failed: "lines: got 1, want 2"`, "", ""},
		{"work: peak memory", "2 MB", `skipped, the base failed: "lines: got 1, want 2"`, "", ""},
	}
	if !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("changeLines() = %q, want %q", got, want)
	}
}
