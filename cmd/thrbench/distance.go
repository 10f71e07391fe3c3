//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/thr/thr/cmd/thrbench/internal/rig"
	"github.com/thr/thr/throttle/redisstore/redistest/relay"
)

// distanceRows reach Redis through a relay that adds to each round trip.
func (b *bench) distanceRows() []row {
	var rows []row
	for _, trip := range []time.Duration{time.Millisecond, 20 * time.Millisecond, 80 * time.Millisecond} {
		for _, n := range []int{1, 8, 64} {
			store, c := func() (string, error) { return b.redisAt(trip) }, crowd{n, 1, max(25*trip, 500*time.Millisecond)}
			rows = append(rows, row{fmt.Sprintf("Redis %v away, one hot budget, %s", trip, processes(n)), 3, elapsed, []side{
				{name: "thr", trial: b.thrDecisions(store, c)},
				{"redis_rate", b.peerDecisions(store, c), level()},
			}})
		}
	}
	used := []metric{{name: "share of the quota used", format: percent, target: target{"90% or more", 0.9, math.Inf(1)}}}
	for _, command := range []string{"exec", "urls"} {
		for _, n := range []int{1, 8} {
			work := fmt.Sprintf("Redis 20ms away, `%s 200/1s -j 16`, %s", command, processes(n))
			rows = append(rows, row{work, 1, used, []side{{name: "thr", trial: func() ([]float64, error) { return b.fillQuota(command, n) }}}})
		}
	}
	racers := func(work string, passes int, args ...string) row {
		return row{"Redis 80ms away, 1,000 racing " + work, 1, elapsed, []side{
			{name: "thr", trial: func() ([]float64, error) { return b.race(1000, passes, args...) }},
		}}
	}
	traffic := []metric{{name: "traffic", format: megabytes, target: target{"24 MB or less", 0, 24e6}}, {name: "time", format: seconds}}
	return append(rows,
		racers("`wait 600/1h --no-wait`, of which 600 pass", 600, "wait", "600/1h", "--no-wait"),
		racers("`wait 600/1h --no-wait` on one key, of which 600 pass", 600, "wait", "600/1h", "--no-wait", "--key", "k"),
		racers("`exec '100 at once'`", 1000, "exec", "100 at once", "--", "true"),
		racers("`exec` that settle a cost", 1000, "exec", "1M tokens/1h", "--cost", "tokens=900", "--actual", "tokens=json:@this", "--", "echo", "7"),
		row{"Redis, 300 of `wait 20/1s`", 1, traffic, []side{{name: "thr", trial: b.waiters}}},
	)
}

func processes(n int) string {
	if n == 1 {
		return "1 process"
	}
	return fmt.Sprint(n, " processes")
}

func (b *bench) relayOf(trip time.Duration) (*relay.Relay, error) {
	if _, err := b.redisURL(); err != nil || b.relays[trip] != nil {
		return b.relays[trip], err
	}
	r, err := relay.Start(b.redis.Addr, trip)
	if err == nil {
		b.relays[trip] = r
	}
	return r, err
}

func (b *bench) redisAt(trip time.Duration) (string, error) {
	r, err := b.relayOf(trip)
	if err != nil {
		return "", err
	}
	return r.URL(), nil
}

// together starts n copies of thr on a new budget, and counts their exit statuses.
func (b *bench) together(n int, store string, input []byte, output io.Writer, args ...string) (statuses map[int]int, err error) {
	argv := slices.Concat([]string{"thr", args[0], "--store", store, "--name", b.fresh()}, args[1:])
	var started []*exec.Cmd
	for range n {
		cmd := b.command(argv...)
		if cmd.Stdout, cmd.Stderr = output, new(bytes.Buffer); input != nil {
			cmd.Stdin = bytes.NewReader(input)
		}
		if err = cmd.Start(); err != nil {
			break
		}
		started = append(started, cmd)
	}
	statuses = map[int]int{}
	for _, cmd := range started {
		failure := cmd.Wait()
		status := cmd.ProcessState.ExitCode()
		if statuses[status]++; status != 0 && status != exitRefused && err == nil {
			err = explain(cmd, failure)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("exit statuses %v: %w", statuses, err)
	}
	return statuses, nil
}

const exitRefused = 75

func (b *bench) race(n, passes int, args ...string) ([]float64, error) {
	store, err := b.redisAt(80 * time.Millisecond)
	if err != nil {
		return nil, err
	}
	start := time.Now()
	statuses, err := b.together(n, store, nil, nil, args...)
	if err != nil {
		return nil, err
	}
	return []float64{time.Since(start).Seconds()}, expect("runs that passed", statuses[0], passes)
}

func (b *bench) waiters() ([]float64, error) {
	r, err := b.relayOf(0)
	if err != nil {
		return nil, err
	}
	start, before := time.Now(), r.Bytes()
	statuses, err := b.together(300, r.URL(), nil, nil, "wait", "20/1s")
	if err != nil {
		return nil, err
	}
	return []float64{float64(r.Bytes() - before), time.Since(start).Seconds()}, expect("runs that passed", statuses[0], 300)
}

// arrivals notes when work happens: a request comes, or a job writes its line.
type arrivals struct {
	mu    sync.Mutex
	times []time.Time
}

func (a *arrivals) Write(lines []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.times = append(a.times, slices.Repeat([]time.Time{time.Now()}, countLines(lines))...)
	return len(lines), nil
}

func (a *arrivals) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.MultiWriter(a, w).Write([]byte("ok\n"))
}

// fillQuota shares eight windows' worth of work among n processes. It returns
// the steady share of the quota that they use, so the first window, which is
// free, does not count.
func (b *bench) fillQuota(command string, n int) ([]float64, error) {
	const quota, windows = 200, 8
	store, errStore := b.redisAt(20 * time.Millisecond)
	listener, err := rig.Listen()
	if err = errors.Join(errStore, err); err != nil {
		return nil, err
	}
	var seen arrivals
	server := &http.Server{Handler: &seen, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	defer func() { _ = server.Close() }()

	args := []string{command, fmt.Sprint(quota, "/1s"), "-j", "16"}
	item, output := func(i int) string { return fmt.Sprintf("http://%s/%d", listener.Addr(), i) }, io.Writer(nil)
	if command == "exec" {
		args, item, output = append(args, "--each", "--", "echo"), strconv.Itoa, &seen
	}
	if _, err := b.together(n, store, makeLines(quota*windows/n, item), output, args...); err != nil {
		return nil, err
	}
	seen.mu.Lock()
	defer seen.mu.Unlock()
	if err := expect("items done", len(seen.times), quota*windows); err != nil {
		return nil, err
	}
	// How long each slot took to come round, on average, from the first window to the last.
	var cycles time.Duration
	for i, last := range seen.times[quota*(windows-1):] {
		cycles += last.Sub(seen.times[i])
	}
	return []float64{quota * (windows - 1) / cycles.Seconds()}, nil
}
