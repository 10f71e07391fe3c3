//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"time"
)

// A crowd is so many processes, each with so many goroutines, that ask one budget for a time.
type crowd struct {
	processes, callers int
	span               time.Duration
}

func (b *bench) sharedRows() []row {
	const span = 250 * time.Millisecond
	files := func() (string, error) { return b.path("shared"), nil }
	shared := func(work string, store func() (string, error), c crowd, t target) row {
		return row{"shared decision, " + work, 5, elapsed, []side{
			{name: "thr", trial: b.thrDecisions(store, c)},
			{"redis_rate", b.peerDecisions(b.redisURL, c), t},
		}}
	}
	return append([]row{
		shared("files, 1 process", files, crowd{1, 1, span}, faster(5)),
		shared("files, 8 processes", files, crowd{8, 1, span}, faster(5)),
		shared("Redis, 1 caller", b.redisURL, crowd{1, 1, span}, level()),
		shared("Redis, 16 callers", b.redisURL, crowd{1, 16, span}, faster(2)),
	}, b.distanceRows()...)
}

func (b *bench) thrDecisions(store func() (string, error), c crowd) trial {
	return func() ([]float64, error) {
		location, err := store()
		if err != nil {
			return nil, err
		}
		name := b.fresh()
		each, taken, err := b.decide(c, "-store", location, "-name", name)
		if err != nil {
			return nil, err
		}
		// Each caller also took one slot to warm up.
		return []float64{each}, b.expectSpent(taken+c.processes*c.callers, name, "--store", location)
	}
}

func (b *bench) peerDecisions(store func() (string, error), c crowd) trial {
	return func() ([]float64, error) {
		location, err := store()
		if err != nil {
			return nil, err
		}
		each, _, err := b.decide(c, "-peer", "-store", location, "-name", b.fresh())
		return []float64{each}, err
	}
}

// A decider is a running copy of programs/decider.
type decider struct {
	cmd   *exec.Cmd
	start io.Closer
	out   io.Reader
}

// decide releases a crowd together, and returns the seconds that passed for
// each slot taken by any of them.
func (b *bench) decide(c crowd, flags ...string) (each float64, taken int, err error) {
	argv := append([]string{b.path("decider"), "-for", c.span.String(), "-callers", strconv.Itoa(c.callers)}, flags...)
	var deciders []decider
	for range c.processes {
		cmd := b.command(argv...)
		cmd.Stderr = new(bytes.Buffer)
		in, errIn := cmd.StdinPipe()
		out, errOut := cmd.StdoutPipe()
		if err := errors.Join(errIn, errOut, cmd.Start()); err != nil {
			return 0, 0, err
		}
		defer halt(cmd)
		if _, err := fmt.Fscanln(out, new(string)); err != nil {
			return 0, 0, explain(cmd, errors.Join(err, cmd.Wait()))
		}
		deciders = append(deciders, decider{cmd, in, out})
	}
	start := time.Now()
	for _, d := range deciders {
		err = errors.Join(err, d.start.Close())
	}
	for _, d := range deciders {
		var n int
		_, errCount := fmt.Fscanln(d.out, &n)
		taken, err = taken+n, errors.Join(err, errCount)
	}
	wall := time.Since(start)
	for _, d := range deciders {
		err = errors.Join(err, explain(d.cmd, d.cmd.Wait()))
	}
	return wall.Seconds() / float64(taken), taken, err
}
