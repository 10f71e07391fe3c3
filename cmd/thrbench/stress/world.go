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
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/thr/thr/cmd/thrbench/internal/rig"
	"github.com/thr/thr/cmd/thrbench/stress/check"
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
	relay   *relay
	web     *http.Server
	budgets []budget
	// busy offers a process at a moment when it is doing something.
	busy chan *process

	mu      sync.Mutex // also guards every check.Run
	batches []*check.Batch
	all     []*process // by id
	outages []check.Outage
	tally   map[string]int
}

// A budget is what the checker is told, and the arguments that tell thr the same.
type budget struct {
	check.Budget
	args  []string
	keyed bool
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
	err = syscall.Mount("tmpfs", w.disk, "tmpfs", syscall.MS_NOSUID|syscall.MS_NODEV, "size=4m,mode=700")
	if w.mounted = err == nil; !w.mounted {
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
		if w.relay, err = newRelay(w.redis.Addr); err != nil {
			return err
		}
		w.addBudgets(onRedis, "redis://"+w.relay.Addr().String())
	}
	return w.serve()
}

// addBudgets keeps the rates low, so that two cores start each item well within the margin.
func (w *world) addBudgets(store, location string) {
	short, long := check.Window{Count: 20, Period: 2 * time.Second}, check.Window{Count: 70, Period: 10 * time.Second}
	perKey := check.Window{Count: 8, Period: 2 * time.Second, PerKey: true}
	text := func(w check.Window) string { return fmt.Sprintf("%d/%s", w.Count, w.Period) }
	add := func(name string, windows []check.Window, args ...string) {
		args = append(args, "--name", name, "--store", location, "--margin", w.margin.String())
		w.budgets = append(w.budgets, budget{check.Budget{Name: name, Store: store, Windows: windows}, args, windows[0].PerKey})
	}
	add(store+"-plain", []check.Window{short, long}, text(short)+","+text(long))
	add(store+"-keyed", []check.Window{perKey, long}, text(perKey), "--total", text(long))
}

// serve notes the arrival of each request for /ITEM.
func (w *world) serve() error {
	l, err := rig.Listen()
	if err != nil {
		return err
	}
	w.web = &http.Server{Addr: l.Addr().String(), Handler: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if err := w.note(r.UserAgent(), time.Now(), "http://"+r.Host+r.URL.Path); err != nil {
			http.Error(out, err.Error(), http.StatusBadRequest)
		}
	})}
	go func() { _ = w.web.Serve(l) }() // returns at Close
	return nil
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

// note records that the process with an id worked on an item.
func (w *world) note(id string, at time.Time, item string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	i, err := strconv.Atoi(id)
	if err != nil || i < 0 || i >= len(w.all) {
		return fmt.Errorf("no process has the id %q", id)
	}
	p := w.all[i]
	p.Events = append(p.Events, check.Event{At: at, Item: item})
	w.offer(p)
	return nil
}

func (w *world) offer(p *process) {
	select {
	case w.busy <- p:
	default:
	}
}

// history adds the events that jobs wrote down for themselves.
func (w *world) history() (*check.History, error) {
	log, err := os.ReadFile(filepath.Join(w.dir, jobLog))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	for line := range strings.Lines(string(log)) {
		var seconds, micros int64
		var id, item string
		if _, err := fmt.Sscanf(line, "%d.%d %s %s", &seconds, &micros, &id, &item); err != nil {
			return nil, fmt.Errorf("job log %q: %w", line, err)
		}
		if err := w.note(id, time.Unix(seconds, micros*1000), item); err != nil {
			return nil, err
		}
	}
	h := &check.History{Batches: w.batches, Outages: w.outages, Grace: w.margin, Patience: patience}
	for _, b := range w.budgets {
		h.Budgets = append(h.Budgets, b.Budget)
	}
	return h, nil
}
