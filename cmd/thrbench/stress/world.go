//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/thr/thr/cmd/thrbench/internal/rig"
	"github.com/thr/thr/cmd/thrbench/stress/check"
	"github.com/thr/thr/throttle/redisstore/redistest/relay"
)

const (
	onFiles = "files"
	onRedis = "redis"
)

// A world holds the stores and servers of one stress run, and notes what happens.
type world struct {
	options
	dir string
	// disk holds the file store and its batches' journals.
	disk    string
	mounted bool
	redis   *rig.Server
	relay   *relay.Relay
	web     *http.Server
	budgets []budget
	// busy offers a process at a moment when it is doing something.
	busy chan *process

	mu      sync.Mutex // also guards every check.Run
	batches []*check.Batch
	all     []*process // by id
	outages []check.Outage
	tally   map[string]int
	// leaseKilled is when a process that may hold a place on Redis was last killed.
	leaseKilled time.Time
}

func newWorld(o options) *world {
	return &world{options: o, busy: make(chan *process), tally: map[string]int{}}
}

func (w *world) open(ctx context.Context) (err error) {
	if w.dir, err = os.MkdirTemp("", "thr-stress-"); err != nil {
		return err
	}
	if w.thr, err = rig.Thr(ctx, w.dir, w.thr); err != nil {
		return err
	}
	w.disk = filepath.Join(w.dir, "disk")
	if err := os.Mkdir(w.disk, 0o700); err != nil {
		return err
	}
	// Each running batch keeps a megabyte in reserve for its journal.
	err = syscall.Mount("tmpfs", w.disk, "tmpfs", syscall.MS_NOSUID|syscall.MS_NODEV, "size=64m,mode=700")
	w.mounted = err == nil
	if !w.mounted {
		fmt.Printf("left out: the full disk (mount a tmpfs: %v)\n", err)
	}
	w.addBudgets(onFiles, filepath.Join(w.disk, "store"))

	var missing *rig.MissingError
	switch w.redis, err = rig.Redis(ctx, w.dir, "--appendonly", "yes", "--appendfsync", "always"); {
	case errors.As(err, &missing):
		fmt.Printf("left out: Redis and its faults (%v)\n", err)
	case err != nil:
		return err
	default:
		if w.relay, err = relay.Start(w.redis.Addr, w.latency); err != nil {
			return err
		}
		w.addBudgets(onRedis, w.relay.URL())
	}
	return w.serve()
}

func (w *world) close() error {
	var err error
	if w.web != nil {
		err = w.web.Close()
	}
	if w.relay != nil {
		err = errors.Join(err, w.relay.Close())
	}
	w.redis.Kill()
	if w.mounted {
		err = errors.Join(err, syscall.Unmount(w.disk, syscall.MNT_DETACH))
	}
	return errors.Join(err, os.RemoveAll(w.dir))
}

// process returns the one with an id.
func (w *world) process(id string) (*process, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	i, err := strconv.Atoi(id)
	if err != nil || i < 0 || i >= len(w.all) {
		return nil, fmt.Errorf("no process has the id %q", id)
	}
	return w.all[i], nil
}

// note records that a process worked on an item, and returns the event's index.
func (w *world) note(p *process, e check.Event) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	p.Events = append(p.Events, e)
	w.offer(p)
	return len(p.Events) - 1
}

func (w *world) offer(p *process) {
	select {
	case w.busy <- p:
	default:
	}
}

// history adds the events that jobs wrote down for themselves.
func (w *world) history() (*check.History, error) {
	if err := w.readJobLog(); err != nil {
		return nil, err
	}
	h := &check.History{Batches: w.batches, Outages: w.outages, Grace: w.margin, Patience: patience}
	for _, b := range w.budgets {
		h.Budgets = append(h.Budgets, b.Budget)
	}
	return h, nil
}
