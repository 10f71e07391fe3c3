//go:build linux

package thrbench

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/thr/thr/cmd/thrbench/internal/rig"
	"github.com/thr/thr/throttle/redisstore/redistest"
	"github.com/thr/thr/throttle/redisstore/redistest/relay"
)

const (
	quota   = 200 // a second
	windows = 8
)

// arrivals notes when each line of a command's output comes.
type arrivals struct {
	mu    sync.Mutex
	times []time.Time
}

func (a *arrivals) Write(lines []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for range bytes.Count(lines, []byte("\n")) {
		a.times = append(a.times, time.Now())
	}
	return len(lines), nil
}

// percentUsed compares the first window with the last, since the first is free.
func (a *arrivals) percentUsed() float64 {
	var cycles time.Duration
	for i, last := range a.times[quota*(windows-1):] {
		cycles += last.Sub(a.times[i])
	}
	return 100 * quota * (windows - 1) / cycles.Seconds()
}

// BenchmarkDistance shares eight seconds of work among processes whose Redis is 20 ms away.
func BenchmarkDistance(b *testing.B) {
	dir := b.TempDir()
	thr, err := rig.Thr(b.Context(), dir, os.Getenv("THR"))
	check(b, err)
	far, err := relay.Start(redistest.Start(b).Addr(), 20*time.Millisecond)
	check(b, err)
	defer func() { check(b, far.Close()) }()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }))
	defer server.Close()

	for _, command := range []string{"exec -j 16 --each -- echo", "urls -j 16", "lines"} {
		for _, processes := range []int{1, 8} {
			name, flags, _ := strings.Cut(command, " ")
			b.Run(fmt.Sprintf("%s,%d", name, processes), func(b *testing.B) {
				argv := append([]string{thr, name, fmt.Sprint(quota, "/1s"), "--store", far.URL(), "--name", b.Name()}, strings.Fields(flags)...)
				var seen arrivals
				var running sync.WaitGroup
				for range processes {
					cmd := rig.Command(b.Context(), dir, argv...)
					cmd.Stdin = strings.NewReader(strings.Repeat(server.URL+"\n", quota*windows/processes))
					cmd.Stdout, cmd.Stderr = &seen, os.Stderr
					running.Go(func() {
						if err := cmd.Run(); err != nil {
							b.Error(err)
						}
					})
				}
				running.Wait()
				if len(seen.times) != quota*windows {
					b.Fatalf("%d items were done, not %d", len(seen.times), quota*windows)
				}
				b.ReportMetric(seen.percentUsed(), "%quota")
			})
		}
	}
}
