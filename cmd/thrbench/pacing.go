//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/thr/thr/cmd/thrbench/internal/rig"
)

func (b *bench) pacingRows() []row {
	text := sync.OnceValue(func() []byte {
		return bytes.Repeat([]byte(strings.Repeat("x", 49)+"\n"), 5_000_000)
	})
	rows := []row{
		{"pipe: 250 MB of lines, limit not binding", 7, elapsed, []side{
			{name: "thr", trial: b.throughput(text, "thr", "1000M/s")},
			{"`pv -qlL`", b.throughput(text, "pv", "-qlL", "1000000000"), faster(2)},
			{name: "`cat`, which only copies", trial: b.throughput(text, "cat")},
		}},
		{"pipe: 250 MB of bytes, limit not binding", 7, elapsed, []side{
			{name: "thr", trial: b.throughput(text, "thr", "100GB/s")},
			{"`pv -qL`", b.throughput(text, "pv", "-qL", "100G"), faster(2)},
		}},
		{"gaps at `100/s -m even`", 3, []metric{
			{name: "error, p50", format: seconds},
			{name: "CPU", format: percent, target: target{"under 3%", 0, 0.03}},
		}, []side{
			{name: "thr", trial: b.gaps("thr", "100/s", "-m", "even")},
			{"`sleep` loop", b.gaps("bash", "-c", `while read -r line; do echo "$line"; sleep 0.01; done`), faster(10)},
			{"`pv -qlL`", b.gaps("pv", "-qlL", "100"), faster(10)},
			{"`curl --rate`", b.curlGaps, faster(10)},
		}},
	}
	rows = append(rows, b.keyedRows()...)
	// The upper end leaves a millisecond for the reader to see the first line.
	reached := []metric{{format: percent, target: target{"99% to 100.0%", 0.99, 1.0005}, noRatio: true}}
	for _, rate := range []struct {
		spec      string
		perSecond int
	}{{"10/s", 10}, {"1k/s", 1000}, {"1M/s", 1_000_000}} {
		n := rate.perSecond
		rows = append(rows,
			row{"rate reached at `" + rate.spec + "`, sliding", 3, reached, []side{
				{name: "thr", trial: b.reached(n, "thr", rate.spec)},
				{name: "`pv -qlL`", trial: b.reached(n, "pv", "-qlL", strconv.Itoa(n))},
			}},
			row{"rate reached at `" + rate.spec + "`, even", 3, reached, []side{
				{name: "thr", trial: b.reached(n, "thr", rate.spec, "-m", "even")},
			}})
	}
	return append(rows, row{"waiting an hour, sampled for 3 s", 1, []metric{
		{name: "CPU", format: percent, target: target{"under 0.1%", 0, 0.001}},
		{name: peakMemory, format: megabytes, target: target{"under 20 MB", 0, 20e6}},
	}, []side{{name: "thr", trial: b.waiting}}})
}

func (b *bench) throughput(text func() []byte, argv ...string) trial {
	return func() ([]float64, error) {
		// Counting lines here would take a core from the command.
		got := 0
		u, err := b.stream(text(), func(data []byte) { got += len(data) }, argv...)
		if err != nil {
			return nil, err
		}
		return []float64{u.wall.Seconds()}, expect("bytes written", got, len(text()))
	}
}

// arrivals feeds a command n lines, and returns when each came out.
func (b *bench) arrivals(n int, argv ...string) ([]time.Duration, usage, error) {
	input := bytes.Repeat([]byte("a line of text\n"), n)
	times := make([]time.Duration, 0, n)
	start := time.Now()
	u, err := b.stream(input, func(data []byte) {
		now := time.Since(start)
		for range countLines(data) {
			times = append(times, now)
		}
	}, argv...)
	if err == nil {
		err = expect("lines written", len(times), n)
	}
	return times, u, err
}

const gapLines = 121

func (b *bench) gaps(argv ...string) trial {
	return func() ([]float64, error) {
		times, u, err := b.arrivals(gapLines, argv...)
		if err != nil {
			return nil, err
		}
		var misses []float64
		for i, at := range times[1:] {
			misses = append(misses, math.Abs((at-times[i]).Seconds()-0.01))
		}
		return []float64{median(misses), u.cpu.Seconds() / u.wall.Seconds()}, nil
	}
}

// curlGaps has curl fetch a file, so that no server's jitter counts against it.
func (b *bench) curlGaps() ([]float64, error) {
	path := b.path("one-line")
	if err := os.WriteFile(path, []byte("a line of text\n"), 0o600); err != nil {
		return nil, err
	}
	argv := []string{"curl", "-sSN", "--rate", "100/s"}
	for range gapLines {
		argv = append(argv, "file://"+path)
	}
	return b.gaps(argv...)()
}

// reached sends two seconds' worth of lines and one more. At exactly the
// rate, in either mode, the last comes out two seconds after the first.
func (b *bench) reached(perSecond int, argv ...string) trial {
	return func() ([]float64, error) {
		times, _, err := b.arrivals(2*perSecond+1, argv...)
		if err != nil {
			return nil, err
		}
		return []float64{2 / (times[len(times)-1] - times[0]).Seconds()}, nil
	}
}

func (b *bench) waiting() ([]float64, error) {
	argv := []string{"thr", "wait", "1/1h", "--name", b.fresh()}
	if _, err := b.timeLines(nil, 0, argv...); err != nil {
		return nil, err
	}
	cmd := b.command(argv...)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	defer halt(cmd)
	rig.Sleep(b.ctx, 300*time.Millisecond) // past start-up
	start := time.Now()
	before, errBefore := cpuOf(cmd.Process.Pid)
	rig.Sleep(b.ctx, 3*time.Second)
	after, errAfter := cpuOf(cmd.Process.Pid)
	// A process that has exited has no memory to report.
	peak, err := peakOf(cmd.Process.Pid)
	if err = errors.Join(errBefore, errAfter, err); err != nil {
		return nil, fmt.Errorf("sample the waiter: %w", err)
	}
	return []float64{(after - before).Seconds() / time.Since(start).Seconds(), peak}, nil
}
