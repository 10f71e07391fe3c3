//go:build linux

package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/thr/thr/cmd/thrbench/internal/rig"
	"github.com/thr/thr/cmd/thrbench/stress/check"
)

// A fault is thrown again and again, with a rest of about every between.
type fault struct {
	name  string
	every time.Duration
	// do returns the store that it gave reason to fail, if any. It undoes the
	// harm before it returns, at once if ctx ends.
	do func(ctx context.Context, random *rand.Rand) (store string, err error)
}

var errNoVictim = errors.New("no process to signal")

// faults lists what this machine allows. Redis lives until ctx ends.
func (w *world) faults(ctx context.Context) []fault {
	// The rare faults come several times even in a short run.
	rarely := min(w.span/4, 15*time.Second)
	stop := fault{"SIGSTOP", 500 * time.Millisecond, w.stop}
	faults := []fault{{"kill -9", 200 * time.Millisecond, w.kill}, stop, stop, stop}
	if w.mounted {
		faults = append(faults, fault{"full disk", rarely, w.fillDisk})
	}
	if w.redis != nil {
		faults = append(faults, fault{"cut connections", 2 * time.Second, w.cut},
			fault{"Redis restart", rarely, func(storm context.Context, random *rand.Rand) (string, error) {
				w.redis.Kill()
				rig.Sleep(storm, upTo(random, 2*time.Second))
				return onRedis, w.redis.Start(ctx)
			}})
	}
	return faults
}

func upTo(random *rand.Rand, d time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(d) + 1))
}

func (w *world) throw(ctx context.Context, f fault, random *rand.Rand) error {
	if !rig.Sleep(ctx, f.every/2+upTo(random, f.every)) {
		return nil
	}
	from := time.Now()
	store, err := f.do(ctx, random)
	if errors.Is(err, errNoVictim) {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tally["faults: "+f.name]++
	if store != "" {
		w.outages = append(w.outages, check.Outage{Span: check.Span{From: from, To: time.Now()}, Store: store})
	}
	return err
}

// victim returns a process, or nil. Most are asleep most of the time, so every
// other victim is one that has just started or worked.
func (w *world) victim(ctx context.Context, random *rand.Rand) *process {
	if random.IntN(2) == 0 {
		delay := upTo(random, 4*time.Millisecond)
		select {
		case p := <-w.busy:
			time.Sleep(delay)
			return p
		case <-ctx.Done():
			return nil
		}
	}
	pick := random.Float64()
	w.mu.Lock()
	defer w.mu.Unlock()
	live := slices.DeleteFunc(slices.Clone(w.all), func(p *process) bool { return p.handle == nil })
	if len(live) == 0 {
		return nil
	}
	return live[int(pick*float64(len(live)))]
}

// signal reports whether p was there to be signalled. It stops no process twice.
func (w *world) signal(p *process, sig syscall.Signal) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if p == nil || p.handle == nil || p.stopped && sig == syscall.SIGSTOP {
		return false
	}
	now := time.Now()
	// A dead holder keeps a place on Redis until its lease ends. Many such would leave none.
	leased := sig == syscall.SIGKILL && p.budget.AtOnce > 0 && p.budget.Store == onRedis
	if leased && now.Sub(w.leaseKilled) < 10*time.Second || p.handle.Signal(sig) != nil {
		return false
	}
	if leased {
		w.leaseKilled = now
	}
	p.stopped = sig == syscall.SIGSTOP
	if sig == syscall.SIGKILL && !p.doomed() {
		p.killedAt = now
	}
	return true
}

func (w *world) kill(ctx context.Context, random *rand.Rand) (string, error) {
	if !w.signal(w.victim(ctx, random), syscall.SIGKILL) {
		return "", errNoVictim
	}
	return "", nil
}

// stop lasts up to twice the short window, so that a grant held through it is stale.
func (w *world) stop(ctx context.Context, random *rand.Rand) (string, error) {
	length := upTo(random, 4*time.Second)
	p := w.victim(ctx, random)
	if !w.signal(p, syscall.SIGSTOP) {
		return "", errNoVictim
	}
	from := time.Now()
	rig.Sleep(ctx, length)
	w.mu.Lock()
	p.Stops = append(p.Stops, check.Span{From: from, To: time.Now()})
	w.mu.Unlock()
	w.signal(p, syscall.SIGCONT)
	// On files it may have held the lock that the others need. Redis has none.
	if p.budget.Store == onFiles {
		return onFiles, nil
	}
	return "", nil
}

func (w *world) cut(ctx context.Context, random *rand.Rand) (string, error) {
	if random.IntN(2) == 0 {
		w.relay.CutAll()
		return onRedis, nil
	}
	w.relay.LoseReplies.Store(true)
	defer w.relay.LoseReplies.Store(false)
	rig.Sleep(ctx, upTo(random, 500*time.Millisecond))
	return onRedis, nil
}

// fillDisk keeps taking whatever room is freed, for a few seconds.
func (w *world) fillDisk(ctx context.Context, random *rand.Rand) (string, error) {
	filler, err := os.Create(filepath.Join(w.disk, "filler"))
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second+upTo(random, 3*time.Second))
	defer cancel()
	for page := make([]byte, 4096); err == nil && ctx.Err() == nil; {
		if _, err = filler.Write(page); errors.Is(err, syscall.ENOSPC) {
			err = nil
			rig.Sleep(ctx, 2*time.Millisecond)
		}
	}
	return onFiles, errors.Join(err, filler.Close(), os.Remove(filler.Name()))
}
