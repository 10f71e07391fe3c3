//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/thr/thr/cmd/thrbench/internal/rig"
	"github.com/thr/thr/throttle/redisstore/redistest/relay"
)

const (
	benchFolder = "cmd/thrbench"
	// roomy is a stored budget that never binds and forgets nothing during a trial.
	roomy = "1M/1m"
)

// A bench is what the trials share: a temporary folder, the programs built
// into it, and servers that start when first needed.
type bench struct {
	ctx          context.Context
	dir, thr     string
	redis, nginx *rig.Server
	relays       map[time.Duration]*relay.Relay // to redis, by their round trip
	names        int
}

// open builds thr and the programs from a commit, or if that is empty from the checkout.
func (b *bench) open(commit string) (err error) {
	b.relays = map[time.Duration]*relay.Relay{}
	if b.dir, err = os.MkdirTemp("", "thrbench-"); err != nil {
		return err
	}
	source, err := rig.Checkout(b.ctx)
	if err == nil && commit != "" {
		source, err = b.path("source"), export(b.ctx, source, commit, b.path("source"))
	}
	if b.thr = b.path("thr"); err != nil {
		return err
	}
	return errors.Join(rig.Build(b.ctx, b.dir, source, "."), rig.Build(b.ctx, b.dir, filepath.Join(source, benchFolder), "./programs/..."))
}

func (b *bench) close() error {
	b.redis.Kill()
	b.nginx.Kill()
	err := os.RemoveAll(b.dir)
	for _, r := range b.relays {
		err = errors.Join(err, r.Close())
	}
	return err
}

func (b *bench) path(name string) string { return filepath.Join(b.dir, name) }

// fresh returns a name that no trial has used.
func (b *bench) fresh() string {
	b.names++
	return fmt.Sprint("trial-", b.names)
}

func (b *bench) redisURL() (string, error) {
	if b.redis == nil {
		s, err := rig.Redis(b.ctx, b.dir)
		if err != nil {
			return "", err
		}
		b.redis = s
	}
	return "redis://" + b.redis.Addr, nil
}

func (b *bench) nginxURL() (string, error) {
	if b.nginx == nil {
		s, err := rig.Nginx(b.ctx, b.dir)
		if err != nil {
			return "", err
		}
		b.nginx = s
	}
	return "http://" + b.nginx.Addr, nil
}

// command runs in the bench's folder, where the default store is too. The
// program "thr" is the one being measured.
func (b *bench) command(argv ...string) *exec.Cmd {
	if argv[0] == "thr" {
		argv = append([]string{b.thr}, argv[1:]...)
	}
	cmd := rig.Command(b.ctx, b.dir, argv...)
	if errors.Is(cmd.Err, exec.ErrNotFound) {
		cmd.Err = &rig.MissingError{Program: argv[0]}
	}
	return cmd
}

// onFreshCopy writes a program's file again before a trial. How that file lies in
// the page cache changes start-up by a quarter, and drifts as the file ages.
func (b *bench) onFreshCopy(program string, t trial) trial {
	return func() ([]float64, error) {
		path := b.path(program)
		content, err := os.ReadFile(path)
		if err = cmp.Or(err, os.Remove(path), os.WriteFile(path, content, 0o700)); err != nil {
			return nil, err
		}
		return t()
	}
}

// explain adds what a failed command said, if that went to a buffer.
func explain(cmd *exec.Cmd, err error) error {
	if said, ok := cmd.Stderr.(*bytes.Buffer); ok && err != nil && said.Len() > 0 {
		return fmt.Errorf("%w: %.300s", err, bytes.TrimSpace(said.Bytes()))
	}
	return err
}

// usage is what a command took, with the children that it waited for.
type usage struct{ wall, cpu time.Duration }

// stream runs a command from pipe to pipe, and shows see each read of its output.
func (b *bench) stream(input []byte, see func([]byte), argv ...string) (usage, error) {
	// A blocking pipe, because Go's poller would add its own delay to each arrival.
	var fds [2]int
	if err := syscall.Pipe2(fds[:], syscall.O_CLOEXEC); err != nil {
		return usage{}, err
	}
	r, w := os.NewFile(uintptr(fds[0]), "output"), os.NewFile(uintptr(fds[1]), "output")
	defer func() { _ = r.Close() }()
	cmd := b.command(argv...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), w, new(bytes.Buffer)
	buffer := make([]byte, 1<<20)
	start := time.Now()
	err := cmd.Start()
	if _ = w.Close(); err != nil {
		return usage{}, err
	}
	for err == nil {
		var n int
		if n, err = r.Read(buffer); n > 0 {
			see(buffer[:n])
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	if err = errors.Join(err, cmd.Wait()); err != nil {
		return usage{}, explain(cmd, err)
	}
	return usage{time.Since(start), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}, nil
}

// timeLines times a command that must write so many lines.
func (b *bench) timeLines(input []byte, want int, argv ...string) ([]float64, error) {
	got := 0
	u, err := b.stream(input, func(data []byte) { got += countLines(data) }, argv...)
	if err != nil {
		return nil, err
	}
	return []float64{u.wall.Seconds()}, expect("lines written", got, want)
}

// status is the part of thr status --json that shows work to have been done.
type status struct {
	Keys    int
	Windows []struct{ Used int }
}

// expectSpent checks that a stored budget was charged for all the work.
func (b *bench) expectSpent(want int, name string, flags ...string) error {
	out, err := b.command(append([]string{"thr", "status", name, "--json"}, flags...)...).Output()
	var s status
	if err == nil {
		err = json.Unmarshal(out, &s)
	}
	if err != nil {
		return fmt.Errorf("status: %w", err)
	}
	if len(s.Windows) == 0 {
		return errors.New("status shows no window")
	}
	return expect("slots spent", s.Windows[0].Used, want)
}

func countLines(data []byte) int { return bytes.Count(data, []byte{'\n'}) }

// makeLines returns line(0) to line(n-1), each with a newline.
func makeLines(n int, line func(i int) string) []byte {
	var data []byte
	for i := range n {
		data = append(append(data, line(i)...), '\n')
	}
	return data
}

// halt ends a started command whose status does not matter.
func halt(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}
