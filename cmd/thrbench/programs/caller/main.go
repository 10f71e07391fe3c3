// Caller times a million in-process decisions, all of which must be allowed.
// It prints the seconds and the allocations for each.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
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

// A decision is the call of that number.
type decision func(i int) (allowed bool)

func main() {
	log.SetFlags(0)
	peer := flag.Bool("peer", false, "use x/time/rate, or with keys go-limiter")
	keyed := flag.Bool("keyed", false, "spread the calls over 100,000 keys")
	mode := flag.Uint("mode", 0, "the number of thr's mode")
	flag.Parse()

	open := func() (decision, error) { return openThr(throttle.Mode(*mode), *keyed) }
	if *peer {
		open = func() (decision, error) { return openPeer(*keyed) }
	}
	allow, err := open()
	if err == nil {
		err = run(allow)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(allow decision) error {
	// One pass first, so that every key is live.
	for i := range liveKeys {
		allow(i)
	}
	runtime.GC()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := time.Now()
	for i := range calls {
		if !allow(i) {
			return errors.New("a call was refused")
		}
	}
	wall := time.Since(start)
	runtime.ReadMemStats(&after)
	fmt.Println(wall.Seconds()/calls, float64(after.Mallocs-before.Mallocs)/calls)
	return nil
}

// shuffledKeys is in the same scattered order every time.
func shuffledKeys() []string {
	keys := make([]string, liveKeys)
	for i, n := range rand.New(rand.NewPCG(1, 1)).Perm(liveKeys) {
		keys[i] = "user-" + strconv.Itoa(n)
	}
	return keys
}

func openThr(mode throttle.Mode, keyed bool) (decision, error) {
	if !keyed {
		l, err := throttle.New(spec.MustParse("100M/s,1000M/1m"), throttle.Options{Mode: mode})
		return func(int) bool { return l.Allow() }, err
	}
	l, err := throttle.New(spec.MustParse("100/1m"), throttle.Options{Keyed: true, Mode: mode})
	keys := shuffledKeys()
	return func(i int) bool { return l.AllowKey(keys[i%liveKeys]) }, err
}

func openPeer(keyed bool) (decision, error) {
	if !keyed {
		second, minute := rate.NewLimiter(100e6, 100e6), rate.NewLimiter(1000e6/60, 1000e6)
		return func(int) bool { return second.Allow() && minute.Allow() }, nil
	}
	store, err := memorystore.New(&memorystore.Config{Tokens: 100, Interval: time.Minute})
	ctx, keys := context.Background(), shuffledKeys()
	return func(i int) bool {
		_, _, _, allowed, err := store.Take(ctx, keys[i%liveKeys])
		return allowed && err == nil
	}, err
}
