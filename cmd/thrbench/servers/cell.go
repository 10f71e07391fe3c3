//go:build linux

package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/thr/thr/cmd/thrbench/servers/model"
)

// A row is a kind of server.
type row struct {
	kind    model.Kind
	dialect model.Dialect
}

var rows = []row{
	{model.Sliding, model.Bare}, {model.Fixed, model.Bare}, {model.Bucket, model.Bare}, {model.Sliding, model.RetryAfter},
	{model.Sliding, model.GitHub}, {model.Bucket, model.OpenAI}, {model.AtOnce, model.Bare},
}

func (r row) String() string { return fmt.Sprintf("%s, %s", r.kind, r.dialect) }

// A twist is what a cell adds to its row.
type twist string

const (
	plain         twist = "plain"
	twoWindows    twist = "two windows"
	refusalsCount twist = "refusals count"
	halves        twist = "halves, then doubles"
	rival         twist = "another client"
	processes     twist = "16 processes"
	looseSpec     twist = "spec 3 times too high"
	rightSpec     twist = "a correct spec"
	tokens        twist = "requests and tokens"
	strays        twist = "stray 429s"
)

var twists = []twist{plain, twoWindows, refusalsCount, halves, rival, processes, looseSpec, tokens, strays}

func (t twist) suits(r row) bool {
	switch t {
	case tokens:
		return r.dialect == model.OpenAI
	case twoWindows:
		return r.kind != model.AtOnce && r.dialect != model.OpenAI
	case refusalsCount, rival:
		return r.kind != model.AtOnce
	}
	return true
}

// A cell is one run against one server.
type cell struct {
	row
	twist           twist
	count, period   float64
	latency, jitter float64
	length          float64 // of the run
	seed            uint64
}

func (c cell) String() string {
	limit := fmt.Sprintf("%g/%v", c.count, span(c.period))
	if c.kind == model.AtOnce {
		limit = fmt.Sprintf("%g", c.count)
	}
	return fmt.Sprintf("%s; %s; %s; latency %v", c.row, c.twist, limit, span(c.latency).Round(time.Millisecond))
}

func span(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

// sizes are the ranges that limits are drawn from, evenly in their logarithm.
var sizes = []struct{ least, most, period float64 }{{5, 200, 3600}, {10, 600, 60}, {5, 150, 10}, {5, 300, 1}}

// grid returns each row with each twist at each size, and each row at the two extremes.
func grid(seed uint64) (cells []cell) {
	random := rand.New(rand.NewPCG(seed, 0))
	between := func(least, most float64) float64 { return least * math.Pow(most/least, random.Float64()) }
	add := func(r row, t twist, count, period float64) {
		c := cell{row: r, twist: t, count: math.Round(count), period: period, latency: between(0.03, 0.3), jitter: 0.02, seed: random.Uint64()}
		if r.kind == model.AtOnce {
			c.count, c.latency = math.Round(between(2, 12)), between(0.1, 5)
			c.period = c.latency
		}
		c.length = c.period * max(100, 5000/c.count)
		cells = append(cells, c)
	}
	for _, r := range rows {
		for _, t := range twists {
			for _, size := range sizes {
				if t.suits(r) {
					add(r, t, between(size.least, size.most), size.period)
				}
			}
		}
		if r.kind != model.AtOnce {
			add(r, plain, 5, 3600)
			add(r, plain, 2000, 1)
		}
	}
	return cells
}

// minute returns a row as the command meets it: a minute at count a second, or 4 at once.
func minute(r row, count float64, seed uint64) cell {
	c := cell{row: r, twist: plain, count: count, period: 1, latency: 0.1, jitter: 0.02, length: 60, seed: seed}
	if r.kind == model.AtOnce {
		c.count, c.period = 4, c.latency
	}
	return c
}

// server returns the cell's server, for a run that begins at start.
func (c cell) server(start float64) *model.Server {
	s := &model.Server{Dialect: c.dialect, Random: rand.New(rand.NewPCG(c.seed, 1))}
	s.Limits = []*model.Limit{{Kind: c.kind, Count: c.count, Period: c.period}}
	switch c.twist {
	case twoWindows:
		// A tenth of the period allows a third of the count.
		s.Limits = append(s.Limits, &model.Limit{Kind: c.kind, Count: math.Ceil(c.count / 3), Period: c.period / 10})
	case tokens:
		// Either may be the tighter.
		count := math.Round(c.count * model.MeanTokens * (0.6 + 0.6*s.Random.Float64()))
		s.Limits = append(s.Limits, &model.Limit{Kind: c.kind, Count: count, Period: c.period, Tokens: true})
	case refusalsCount:
		s.RefusalsCount = true
	case halves:
		s.HalfFrom, s.HalfUntil = start+c.length/3, start+c.length*2/3
	case rival:
		s.Rival = 1.0 / 3
	case strays:
		s.Strays = 0.001
	}
	return s
}

// spec returns the limit that thr is told.
func (c cell) spec() string {
	switch {
	case c.twist == rightSpec && c.kind == model.AtOnce:
		return fmt.Sprintf("%g at once", c.count)
	case c.twist == rightSpec:
		return fmt.Sprintf("%g/%dms", c.count, int64(c.period*1000))
	case c.twist == looseSpec:
		return fmt.Sprintf("%g/%dms", 3*c.count, int64(c.period*1000))
	}
	return "unlimited"
}

// jobs is thr's default, or as many as the rate needs.
func (c cell) jobs() int { return max(16, int(1.5*c.count/c.period*(c.latency+c.jitter))) }

// A score is the share of the quota that was used, and the share of requests that were refused.
type score struct{ used, refused float64 }

func scoreOf(s *model.Server, from, until float64) score {
	return score{float64(s.Passed) / s.Quota(from, until), float64(s.Refused) / float64(max(s.Passed+s.Refused, 1))}
}

func (s score) String() string { return fmt.Sprintf("%.0f%%, %.1f%%", 100*s.used, 100*s.refused) }

// miss is how far a score is from its target, as a multiple of the allowance. Up to 1 meets it.
func (s score) miss(r row) float64 {
	unused := 0.10
	if r.kind == model.AtOnce {
		unused = 0.15
	}
	return max((1-s.used)/unused, s.refused/0.01)
}
