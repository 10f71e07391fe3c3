//go:build !race

// Package simulation tests the promise as a whole. One seeded loop drives budgets as
// separate processes on a fake clock, injects faults, and checks every decision.
//
//	go test ./throttle/internal/simulation -seeds 100000 -timeout 0
package simulation

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

var (
	seeds = flag.Uint64("seeds", 0, "how many seeds to run (default 300, or 1 with -seed)")
	first = flag.Uint64("seed", 0, "the first seed")
)

const stepsOfASeed = 120

// The fake clock orders the goroutines, on one processor. The race detector cannot
// see that order, so these files are left out of its builds.
func TestSimulation(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	n := *seeds
	if n == 0 && *first == 0 {
		n = 300
	}
	for seed := *first; seed < *first+max(n, 1) && !t.Failed(); seed++ {
		switch seed % 10 {
		case 0:
			calm := simulate(t, seed, inMemory, true, (*world).run)
			for _, other := range []backend{onFiles, onRedis} {
				for i, line := range simulate(t, seed, other, true, (*world).run) {
					if line != calm[i] {
						t.Fatalf("%s\n\nseed %d on %s: in place of the last line, which is memory's:\n%s", strings.Join(calm[:i+1], "\n"), seed, other, line)
					}
				}
			}
		case 1, 2:
			simulate(t, seed, inMemory, true, (*world).run)
		case 3, 4:
			simulate(t, seed, onFiles, false, (*world).run)
		case 5:
			simulate(t, seed, []backend{inMemory, onFiles, onRedis}[seed/10%3], true, (*world).runWaiters)
		default:
			simulate(t, seed, onRedis, false, (*world).run)
		}
	}
}

// simulate runs one seed, and returns all that happened.
func simulate(t *testing.T, seed uint64, on backend, calm bool, run func(*world)) []string {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), seed: seed, backend: on, calm: calm}
	if on == onFiles {
		w.dir = t.TempDir()
		defer func() { require.NoError(t, os.RemoveAll(w.dir)) }()
	}
	theServer().now = w.storeNow
	theServer().flush()
	synctest.Test(t, func(t *testing.T) {
		cryptotest.SetGlobalRandom(t, seed)
		w.T, w.margin = t, pick(w, nil, throttle.DefaultMargin)
		for i := range 1 + w.IntN(2) {
			w.budgets = append(w.budgets, &budget{name: fmt.Sprint("budget", i), memory: &throttle.Budget{Keep: spec.Day}})
		}
		defer func() {
			for _, b := range w.budgets {
				for len(b.processes) > 0 {
					b.processes[0].kill()
				}
			}
			time.Sleep(time.Minute) // for updates that are on their way
		}()
		run(w)
	})
	return w.trace
}

func (w *world) run() {
	for range stepsOfASeed {
		w.step()
	}
}
