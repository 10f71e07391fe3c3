package main

import (
	"math"
	"math/rand/v2"
)

// A kind is a way in which a server counts requests.
type kind string

const (
	sliding  kind = "sliding log"
	fixed    kind = "fixed window"
	opening  kind = "window from the first request"
	weighted kind = "weighted windows"
	counting kind = "weighted, refusals count"
	bucket   kind = "bucket of N"
	bucket5  kind = "bucket of 5"
	bucket1  kind = "bucket of 1"
)

var kinds = []kind{sliding, fixed, opening, weighted, counting, bucket, bucket5, bucket1}

// A counter enforces one window of a model server. It shares no code with thr. Times are in seconds.
type counter struct {
	kind          kind
	count, period float64

	log []float64
	// A window that began at since holds used, and the one before it held before.
	// A bucket lacked used at since.
	since, used, before float64
}

// wait returns how long it is until a request would pass, and how many would pass now.
func (c *counter) wait(now float64) (wait, room float64) {
	switch c.kind {
	case sliding:
		for len(c.log) > 0 && c.log[0]+c.period <= now {
			c.log = c.log[1:]
		}
		room = c.count - float64(len(c.log))
		if room < 1 {
			wait = c.log[int(-room)] + c.period - now
		}
		return wait, room
	case bucket, bucket5, bucket1:
		holds := c.count
		switch c.kind {
		case bucket5:
			holds = 5
		case bucket1:
			holds = 1
		}
		c.used, c.since = max(c.used-(now-c.since)*c.count/c.period, 0), now
		return max(c.used+1-holds, 0) * c.period / c.count, holds - c.used
	}
	c.roll(now)
	left := c.since + c.period - now
	room = c.count - c.used - math.Floor(c.before*left/c.period)
	switch {
	case room >= 1:
		return 0, room
	case c.used < c.count:
		return left - (c.count-c.used)/c.before*c.period + instant, room
	case c.kind == weighted || c.kind == counting:
		return left + (1-c.count/c.used)*c.period + instant, room
	}
	return left, room
}

// roll starts a new window if the last has ended.
func (c *counter) roll(now float64) {
	if now < c.since+c.period {
		return
	}
	c.before = 0
	if (c.kind == weighted || c.kind == counting) && now < c.since+2*c.period {
		c.before = c.used
	}
	c.since, c.used = math.Floor(now/c.period)*c.period, 0
	if c.kind == opening {
		c.since = now
	}
}

// instant is a step that outlasts any rounding of times.
const instant = 1e-5

// A node decides requests by its counters.
type node []*counter

func (n node) wait(now float64) (wait float64) {
	for _, c := range n {
		own, _ := c.wait(now)
		wait = max(wait, own)
	}
	return wait
}

func (n node) decide(now float64) (passed bool) {
	passed = n.wait(now) == 0
	for _, c := range n {
		if passed || c.kind == counting {
			c.used++
		}
		if passed && c.kind == sliding {
			c.log = append(c.log, now)
		}
	}
	return passed
}

// A server is the nodes of one job, and all else that happens to them.
type server struct {
	job     *job
	nodes   []node
	random  *rand.Rand
	passed  int
	rivalAt float64
}

func newServer(j *job) *server {
	s := &server{job: j, nodes: make([]node, 1), random: rand.New(rand.NewPCG(j.seed, 1)), rivalAt: math.Inf(1)}
	switch j.row {
	case twoNodes:
		s.nodes = make([]node, 2)
	case rival:
		s.rivalAt = j.start
	}
	for i := range s.nodes {
		for _, w := range j.limit.Windows {
			count := math.Ceil(float64(w.Count) / float64(len(s.nodes)))
			s.nodes[i] = append(s.nodes[i], &counter{kind: j.kind, count: count, period: w.Period.Seconds()})
		}
	}
	return s
}

// advance lets the other client send what is due.
func (s *server) advance(now float64) {
	for s.rivalAt <= now {
		s.nodes[0].decide(s.rivalAt)
		s.rivalAt += (3 + 2*s.random.Float64()) / s.job.rate()
	}
}

// arrive decides a request at one node.
func (s *server) arrive(now float64, n node) (passed bool) {
	s.advance(now)
	if s.job.row == strays && s.random.Float64() < 0.005 || !n.decide(now) {
		return false
	}
	s.passed++
	if s.passed != s.job.items/3 {
		return true
	}
	for _, c := range n {
		switch s.job.row {
		case halves:
			c.count = math.Ceil(c.count / 2)
		case doubles:
			c.count *= 2
		}
	}
	return true
}
