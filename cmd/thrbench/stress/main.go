//go:build linux

// Stress keeps many thr processes on shared budgets while it kills and stops
// them and breaks their stores, and then checks what they did. It uses only
// loopback and a temporary folder. Run it with: cmd/thrbench/run stress
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/thr/thr/cmd/thrbench/internal/rig"
	"github.com/thr/thr/cmd/thrbench/stress/check"
)

const (
	// patience is several times the wait for a turn on the most crowded budget.
	patience = 45 * time.Second
	// drainLimit bounds the time for finishing batches once the faults have ended.
	drainLimit = 90 * time.Second
)

type options struct {
	span, margin, latency time.Duration
	seed                  uint64
	processes             int
	thr, save             string
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("stress: ")
	var o options
	flag.DurationVar(&o.span, "for", 2*time.Minute, "how long to start batches and throw faults")
	flag.DurationVar(&o.margin, "margin", 400*time.Millisecond, "thr's --margin: the longest from a grant to its work on this machine")
	flag.DurationVar(&o.latency, "latency", 20*time.Millisecond, "the time that each round trip to Redis takes")
	flag.Uint64Var(&o.seed, "seed", 0, "seeds the choice of commands and faults, not the scheduler's timing (default random)")
	flag.IntVar(&o.processes, "processes", 64, "how many thr processes run at once")
	flag.StringVar(&o.thr, "thr", "", "test the command at `PATH`, not one built from this checkout")
	flag.StringVar(&o.save, "save", "", "write all that was seen to `FILE`, as JSON")
	flag.Parse()
	if o.seed == 0 {
		o.seed = uint64(rand.Uint32())
	}
	if err := run(o); err != nil {
		log.Fatal(err)
	}
}

func run(o options) (err error) {
	ctx, stop := rig.Interruptible()
	defer stop()
	w := newWorld(o)
	defer func() { err = errors.Join(err, w.close()) }()
	if err := w.open(ctx); err != nil {
		return err
	}
	fmt.Printf("%d processes for %s, with seed %d, --margin %s and Redis %s away\n", o.processes, o.span, o.seed, o.margin, o.latency)
	if err := w.play(ctx); err != nil {
		return err
	}
	h, err := w.history()
	if err != nil {
		return err
	}
	if o.save != "" {
		text, err := json.Marshal(h)
		if err = errors.Join(err, os.WriteFile(o.save, text, 0o600)); err != nil {
			return err
		}
	}
	w.summarise(h)
	problems := h.Problems()
	shown := map[string]int{}
	for _, problem := range problems {
		kind, _, _ := strings.Cut(problem, ":")
		shown[kind]++
		if shown[kind] <= 8 {
			fmt.Println(problem)
		}
	}
	if len(problems) > 0 {
		return fmt.Errorf("%d problems, with seed %d", len(problems), o.seed)
	}
	fmt.Println("ok: no limit exceeded, no item lost, no process stuck")
	return nil
}

// play returns when every process that it started has ended.
func (w *world) play(parent context.Context) error {
	ctx, abort := context.WithCancelCause(parent)
	defer abort(nil)
	storm, cancelStorm := context.WithTimeout(ctx, w.span)
	defer cancelStorm()
	life, cancelLife := context.WithTimeout(ctx, w.span+drainLimit)
	defer cancelLife()

	var wg sync.WaitGroup
	var stream uint64
	// repeat gives each loop random numbers of its own, so that the seed fixes its choices.
	repeat := func(step func(*rand.Rand) error) {
		stream++
		random := rand.New(rand.NewPCG(w.seed, stream))
		wg.Go(func() {
			for storm.Err() == nil {
				if err := step(random); err != nil {
					abort(err)
				}
			}
		})
	}
	for i := range w.processes {
		repeat(func(random *rand.Rand) error { return w.work(life, w.budgets[i%len(w.budgets)], random) })
	}
	for _, f := range w.faults(ctx) {
		repeat(func(random *rand.Rand) error { return w.throw(storm, f, random) })
	}
	wg.Wait()
	return context.Cause(ctx)
}

func (w *world) summarise(h *check.History) {
	for _, b := range h.Budgets {
		for _, window := range b.Windows {
			fmt.Printf("%s: %s, fullest span %d\n", b.Name, window, h.Peak(b.Name, window).Count)
		}
		if b.AtOnce > 0 {
			fmt.Printf("%s: %d at once, at most %d ran\n", b.Name, b.AtOnce, h.Busiest(b.Name).Count)
		}
	}
	for _, b := range h.Batches {
		for _, r := range b.Runs {
			w.tally["processes run"]++
			w.tally["events"] += len(r.Events)
			if r.Status > 0 {
				w.tally[fmt.Sprintf("exits with %d on %s", r.Status, b.Budget)]++
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(w.tally)) {
		fmt.Printf("%6d  %s\n", w.tally[name], name)
	}
}
