//go:build linux

package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"strconv"
	"time"

	"github.com/sethvargo/go-limiter/memorystore"
	"golang.org/x/time/rate"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

const (
	calls    = 1_000_000
	liveKeys = 100_000
)

func libraryRows() []row {
	// A window's log grows now and then, which is no cost of each call.
	allocations := metric{name: "allocations per call", format: allocationCount, noRatio: true}
	none := allocations
	none.target = target{"none", 0, 0.0005}
	perCall := metric{name: "time per call", format: seconds}
	keyed := func(mode throttle.Mode) row {
		return row{"in-process, 100,000 keys, " + mode.String(), 3, []metric{perCall, allocations}, []side{
			{name: "thr", trial: func() ([]float64, error) { return thrKeys(mode) }},
			{"go-limiter", limiterKeys, level()},
		}}
	}
	return []row{
		{"in-process `Allow`, two windows", 7, []metric{perCall, none}, []side{
			{name: "thr", trial: thrAllow},
			{"two x/time/rate limiters", rateAllow, faster(2)},
		}},
		keyed(throttle.Sliding),
		keyed(throttle.Interval), // the way that go-limiter counts
	}
}

func allocationCount(n float64) string { return strconv.FormatFloat(n, 'f', 3, 64) }

// timeCalls returns the seconds and allocations for each call, after a pass
// that makes every key live. Every call must be allowed.
func timeCalls(allow func(i int) bool) ([]float64, error) {
	for i := range liveKeys {
		allow(i)
	}
	runtime.GC()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	allowed, start := 0, time.Now()
	for i := range calls {
		if allow(i) {
			allowed++
		}
	}
	wall := time.Since(start)
	runtime.ReadMemStats(&after)
	return []float64{wall.Seconds() / calls, float64(after.Mallocs-before.Mallocs) / calls}, expect("calls allowed", allowed, calls)
}

func thrAllow() ([]float64, error) {
	l, err := throttle.New(spec.MustParse("100M/s,1000M/1m"), throttle.Options{})
	if err != nil {
		return nil, err
	}
	return timeCalls(func(int) bool { return l.Allow() })
}

func rateAllow() ([]float64, error) {
	second, minute := rate.NewLimiter(100e6, 100e6), rate.NewLimiter(1000e6/60, 1000e6)
	return timeCalls(func(int) bool { return second.Allow() && minute.Allow() })
}

// shuffledKeys is in the same scattered order every time.
func shuffledKeys() []string {
	keys := make([]string, liveKeys)
	for i, n := range rand.New(rand.NewPCG(1, 1)).Perm(liveKeys) {
		keys[i] = "user-" + strconv.Itoa(n)
	}
	return keys
}

func thrKeys(mode throttle.Mode) ([]float64, error) {
	l, err := throttle.New(spec.MustParse("100/1m"), throttle.Options{Keyed: true, Mode: mode})
	if err != nil {
		return nil, err
	}
	keys := shuffledKeys()
	return timeCalls(func(i int) bool { return l.AllowKey(keys[i%liveKeys]) })
}

func limiterKeys() ([]float64, error) {
	store, err := memorystore.New(&memorystore.Config{Tokens: 100, Interval: time.Minute})
	if err != nil {
		return nil, err
	}
	ctx, keys := context.Background(), shuffledKeys()
	figures, err := timeCalls(func(i int) bool {
		_, _, _, allowed, err := store.Take(ctx, keys[i%liveKeys])
		return allowed && err == nil
	})
	return figures, errors.Join(err, store.Close(ctx))
}
