//go:build linux

package main

import (
	"container/heap"
	"context"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/thr/thr/cmd/thrbench/servers/model"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/httplimit"
)

// A world runs processes that always have work against a model server, on a
// fake clock. It is their store too, since a store tells the time.
type world struct {
	throttle.Store // only Update is called

	cell   cell
	server *model.Server
	random *rand.Rand
	now    time.Time
	record []byte
	events events
	err    error
}

type process struct {
	limiter *throttle.Limiter
	idle    int // jobs
	wakeAt  time.Time
}

// Update implements throttle.Store.
func (w *world) Update(_ context.Context, _, _ string, decide func(*throttle.Tx) error) error {
	tx := throttle.Tx{Now: w.now, Latest: w.now, Root: throttle.Record{Data: w.record}}
	err := decide(&tx)
	if err == nil && tx.Root.Save {
		w.record = tx.Root.Data
	}
	return err
}

func secondsOf(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }

// simulate runs a cell from a cold start.
func simulate(c cell) (score, error) {
	w := &world{cell: c, random: rand.New(rand.NewPCG(c.seed, 2))}
	w.now = time.Unix(1_800_000_000, 0).Add(span(3600 * w.random.Float64()))
	start, end := w.now, w.now.Add(span(c.length))
	w.server = c.server(secondsOf(start))
	count := 1
	if c.twist == processes {
		count = 16
	}
	for range count {
		limiter, err := throttle.New(spec.MustParse(c.spec()), throttle.Options{Budget: &throttle.Budget{Store: w}, Margin: throttle.DefaultMargin})
		if err != nil {
			return score{}, err
		}
		limiter.Budget().StartSlowly()
		w.wake(&process{limiter: limiter, idle: (c.jobs() + count - 1) / count}, span(0.05*w.random.Float64()))
	}
	for w.err == nil && len(w.events) > 0 && w.events[0].at.Before(end) {
		e := heap.Pop(&w.events).(event)
		w.now = e.at
		e.do()
	}
	return scoreOf(w.server, secondsOf(start), secondsOf(end)), w.err
}

func (w *world) after(d time.Duration, do func()) { heap.Push(&w.events, event{w.now.Add(d), do}) }

// wake sets the process's one timer, which is up to a millisecond late.
func (w *world) wake(p *process, d time.Duration) {
	d += span(0.001 * w.random.Float64())
	p.wakeAt = w.now.Add(d)
	w.after(d, func() {
		if w.now.Equal(p.wakeAt) {
			w.dispatch(p)
		}
	})
}

var request = throttle.Request{Open: true, Scope: throttle.Scope{Host: "model.test", Credential: "none", Route: 1}}

// dispatch starts requests until the limiter or the jobs run out.
func (w *world) dispatch(p *process) {
	for ; p.idle > 0; p.idle-- {
		d, err := p.limiter.Take(context.Background(), request)
		if err != nil {
			w.err = err
			return
		}
		if !d.Allowed {
			w.wake(p, d.Wait)
			return
		}
		w.after(span(w.cell.jitter*w.random.Float64()), func() { w.arrive(p, d.Grant) })
	}
}

// arrive hands a request to the server. A refusal takes as long as a success,
// and the process takes up to 3 ms to read either.
func (w *world) arrive(p *process, g *throttle.Grant) {
	header := http.Header{}
	status := w.server.Arrive(secondsOf(w.now), header)
	w.after(span(w.cell.latency+0.003*w.random.Float64()), func() {
		ctx := context.Background()
		if w.err = g.Answer(ctx, httplimit.ReadHeaders(status, header, w.now)); w.err == nil {
			w.err = g.End(ctx)
		}
		p.idle++
		w.dispatch(p)
	})
}

type event struct {
	at time.Time
	do func()
}

// events implements heap.Interface.
type events []event

func (e events) Len() int           { return len(e) }
func (e events) Less(i, j int) bool { return e[i].at.Before(e[j].at) }
func (e events) Swap(i, j int)      { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)        { *e = append(*e, x.(event)) }

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}
