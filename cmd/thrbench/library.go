//go:build linux

package main

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/thr/thr/throttle"
)

func (b *bench) libraryRows() []row {
	// A window's log grows now and then, which is no cost of each call.
	allocations := metric{name: "allocations per call", format: allocationCount, noRatio: true}
	none := allocations
	none.target = target{"none", 0, 0.0005}
	perCall := metric{name: "time per call", format: seconds}
	keyed := func(mode throttle.Mode) row {
		return row{"in-process, 100,000 keys, " + mode.String(), 7, []metric{perCall, allocations}, []side{
			{name: "thr", trial: b.calls("-keyed", "-mode", strconv.Itoa(int(mode)))},
			{"go-limiter", b.calls("-keyed", "-peer"), level()},
		}}
	}
	return []row{
		{"in-process `Allow`, two windows", 7, []metric{perCall, none}, []side{
			{name: "thr", trial: b.calls()},
			{"two x/time/rate limiters", b.calls("-peer"), faster(2)},
		}},
		keyed(throttle.Sliding),
		keyed(throttle.Interval), // the way that go-limiter counts
	}
}

func allocationCount(n float64) string { return strconv.FormatFloat(n, 'f', 3, 64) }

// calls runs programs/caller.
func (b *bench) calls(flags ...string) trial {
	return func() ([]float64, error) {
		cmd := b.command(append([]string{b.path("caller")}, flags...)...)
		cmd.Stderr = new(bytes.Buffer)
		out, err := cmd.Output()
		var each, allocations float64
		if err == nil {
			_, err = fmt.Sscan(string(out), &each, &allocations)
		}
		return []float64{each, allocations}, explain(cmd, err)
	}
}
