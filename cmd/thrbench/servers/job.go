package main

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

const workers = 16

// A job is a list of items to get through one server.
type job struct {
	row   string
	kind  kind
	limit spec.Spec
	// told is the spec that thr is given.
	told string
	// The server may send Retry-After, and quota headers.
	statesWaits, statesQuota bool
	items, processes         int
	start                    float64
	seed                     uint64
}

// rate is that of the job's longest window, which is its last.
func (j *job) rate() float64 {
	w := j.limit.Windows[len(j.limit.Windows)-1]
	return float64(w.Count) / w.Period.Seconds()
}

func answerTime(random *rand.Rand) float64 { return 0.04 + 0.2*random.Float64() }

// leastTime is how long the job takes a client that can see inside the server.
func (j *job) leastTime() float64 {
	s, now, free := newServer(j), j.start, make([]float64, workers)
	for s.passed < j.items {
		worker := slices.Index(free, slices.Min(free))
		now = max(now, free[worker])
		s.advance(now)
		n := s.nodes[0]
		if other := s.nodes[len(s.nodes)-1]; other.wait(now) < n.wait(now) {
			n = other
		}
		if wait := n.wait(now); wait > 0 {
			now = min(now+wait+instant, s.rivalAt)
			continue
		}
		s.arrive(now, n)
		free[worker] = now + answerTime(s.random)
	}
	return slices.Max(free) - j.start
}

// A run is thr at work on a job, on a fake clock. It is thr's store too, since a store tells the time.
type run struct {
	throttle.Store // only Update is called

	server           *server
	now              float64
	record           []byte
	events           []event // in order of time
	unsent, refusals int
	err              error
}

type event struct {
	at float64
	do func()
}

type process struct {
	limiter *throttle.Limiter
	idle    int // workers
	wakeAt  float64
}

func span(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

// Update implements throttle.Store.
func (r *run) Update(_ context.Context, _ string, _ []string, decide func(*throttle.Tx) error) error {
	now := time.Unix(0, 0).Add(span(r.now))
	tx := throttle.Tx{Now: now, Latest: now, Root: throttle.Record{Data: r.record}}
	err := decide(&tx)
	if err == nil && tx.Root.Save {
		r.record = tx.Root.Data
	}
	return err
}

func (r *run) after(wait float64, do func()) {
	i := len(r.events)
	for i > 0 && r.events[i-1].at > r.now+wait {
		i--
	}
	r.events = slices.Insert(r.events, i, event{r.now + wait, do})
}

// dispatch starts requests until the limiter, the workers or the items run out.
func (r *run) dispatch(p *process) {
	for r.err == nil && p.idle > 0 && r.unsent > 0 {
		var d throttle.Decision
		d, r.err = p.limiter.Take(context.Background(), throttle.Request{Open: true, Scope: throttle.Scope{Host: "model.test"}})
		late := 0.001 * r.server.random.Float64()
		if !d.Allowed {
			// The process has one timer, which is up to a millisecond late.
			if wait := d.Wait.Seconds() + late; !d.Final && (p.wakeAt <= r.now || r.now+wait < p.wakeAt) {
				p.wakeAt = r.now + wait
				r.after(wait, func() { r.dispatch(p) })
			}
			return
		}
		p.idle--
		r.unsent--
		r.after(2*late, func() { r.arrive(p, d.Grant) })
	}
}

// arrive hands a request to the server. A refusal takes as long as a pass.
func (r *run) arrive(p *process, g *throttle.Grant) {
	s := r.server
	n := s.nodes[s.random.IntN(len(s.nodes))]
	f := throttle.Feedback{Limited: !s.arrive(r.now, n)}
	if f.Limited && s.job.statesWaits {
		f.Wait = span(max(math.Ceil(n.wait(r.now)), 1))
	}
	if s.job.statesQuota {
		for _, c := range n {
			f.Quotas = append(f.Quotas, c.quota(r.now))
		}
	}
	r.after(answerTime(s.random), func() {
		if f.Limited {
			r.unsent++
			r.refusals++
		}
		r.err = g.Answer(context.Background(), f)
		if r.err == nil {
			r.err = g.End(context.Background())
		}
		p.idle++
		r.dispatch(p)
	})
}

// quota is what such a server reports. Its reset, in whole seconds, is when a
// window ends, the oldest request leaves a log, or a bucket is full.
func (c *counter) quota(now float64) throttle.Quota {
	_, room := c.wait(now)
	limit, reset := c.count, c.since+c.period-now
	switch c.kind {
	case sliding:
		reset = append(c.log, now)[0] + c.period - now
	case bucket, bucket5, bucket1:
		limit, reset = math.Round(room+c.used), c.used*c.period/c.count
	}
	return throttle.Quota{Name: span(c.period).String(), Limit: int64(limit), Remaining: int64(max(room, 0)), Reset: span(math.Ceil(reset))}
}

// A result is how a job went. The speed of a job that did not end is zero.
type result struct {
	*job
	speed    float64
	refusals int
	// named is the limit that thr says it found.
	named string
}

func (j *job) run() (result, error) {
	r := &run{server: newServer(j), now: j.start, unsent: j.items}
	var budget *throttle.Budget
	for range j.processes {
		budget = &throttle.Budget{Store: r}
		budget.StartSlowly()
		limiter, err := throttle.New(spec.MustParse(j.told), throttle.Options{Budget: budget, Margin: throttle.DefaultMargin})
		if err != nil {
			return result{}, err
		}
		p := &process{limiter: limiter, idle: workers / j.processes}
		r.after(0, func() { r.dispatch(p) })
	}
	least := j.leastTime()
	for r.err == nil && len(r.events) > 0 && r.server.passed < j.items && r.now < j.start+100*least {
		e := r.events[0]
		r.now, r.events = e.at, r.events[1:]
		e.do()
	}
	got := result{job: j, refusals: r.refusals}
	if r.server.passed == j.items {
		got.speed = least / (r.now + answerTime(r.server.random) - j.start)
	}
	status, err := budget.Status(context.Background(), 0)
	for _, h := range status.Hosts {
		got.named = h.Learned
	}
	return got, errors.Join(r.err, err)
}

func (r result) good() bool { return r.speed >= 0.85 && r.refusals <= 25+r.items/200 }

// namedRight reports whether the spec that thr named has the true rate in the long run.
func (r result) namedRight() bool {
	named, err := spec.Parse(r.named)
	return err == nil && named.Windows[0].Timed() && math.Abs((&job{limit: named}).rate()/r.rate()-1) < 1e-9
}
