// Package arrival makes up or reads the instants at which simulated work turns up.
package arrival

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
)

// End is the first instant that cannot be simulated, in Unix nanoseconds: the
// start of 2160, where the engine's clock is about to stop.
const End = 5_995_814_400 * int64(time.Second)

// MaxCount is the most arrivals that are made up for one run.
const MaxCount = 1_000_000_000

// An Arrival is one item asking for a slot.
type Arrival struct {
	At int64 // Unix nanoseconds
	// Zone is the one to show times in, and the same for a whole source.
	Zone  *time.Location
	File  string // empty unless there are several
	Line  int64  // 0 if the arrival is made up
	Key   string
	Costs []throttle.Cost
}

// Where names the arrival's file and line.
func (a *Arrival) Where() string { return (&item.Item{File: a.File, Line: a.Line}).Where() }

// A Source gives arrivals in order of time. An error is the last thing that it gives.
type Source = iter.Seq2[Arrival, error]

// refuse returns an error with a hint. It puts the user's value, made fit to show, into format.
func refuse(hint, format, value string) error {
	return text.WithHint(fmt.Errorf(format, text.Brief(value)), hint)
}

var (
	errTooLate = text.WithHint(errors.New("the arrivals would run past 2159, the last year that can be simulated"), "ask for fewer, or closer together")
	errTooMany = text.WithHint(errors.New("that is more than 1,000,000,000 arrivals"), "lengthen --every or shorten --for; with --edge, use a larger --cost")
)

// A Pattern is arrivals at a steady mean pace, the first at Start.
type Pattern struct {
	Start time.Time
	// Every is the gap. Zero means all at once.
	Every time.Duration
	// Count and For end the arrivals, whichever comes first. Zero is no end.
	Count int64
	For   time.Duration
	// Poisson draws the gaps at random from Seed, with Every as their mean.
	Poisson bool
	Seed    uint64
}

// Source returns the arrivals, each asking for req.
func (p Pattern) Source(req throttle.Request) (Source, error) {
	start, count := p.Start.UnixNano(), p.Count
	if p.For > 0 && p.Every > 0 {
		if fit := int64((p.For-1)/p.Every) + 1; count == 0 || fit < count {
			count = fit
		}
	}
	switch {
	case count == 0 || count > MaxCount:
		return nil, errTooMany
	case p.Every > 0 && count-1 > (End-start-1)/int64(p.Every):
		return nil, errTooLate
	}
	return func(yield func(Arrival, error) bool) {
		random := rand.New(rand.NewPCG(p.Seed, 0))
		a := Arrival{At: start, Zone: p.Start.Location(), Key: req.Key, Costs: req.Costs}
		for n := int64(0); (p.Count == 0 || n < p.Count) && (p.For == 0 || a.At-start < int64(p.For)); n++ {
			if a.At >= End {
				yield(a, errTooLate)
				return
			}
			if !yield(a, nil) {
				return
			}
			gap := int64(p.Every)
			if p.Poisson {
				gap = int64(min(random.ExpFloat64()*float64(gap)+0.5, float64(End)))
			}
			a.At += min(gap, End-a.At)
		}
	}, nil
}

// Edge returns the worst case for a window that holds count requests and resets at
// boundary: one arrival at start to open it, the rest of count just before the
// boundary, and count more from then on.
func Edge(start, boundary time.Time, count int64, req throttle.Request) (Source, error) {
	// Each crowd takes a tenth of the period, which is wide enough to see in a chart.
	gap := max(boundary.Sub(start)/10/time.Duration(count), 1)
	crowdStart := boundary.Add(-gap * time.Duration(count-1))
	if crowdStart.Before(start) {
		crowdStart = start
	}
	crowds, err := Pattern{Start: crowdStart, Every: gap, Count: 2*count - 1}.Source(req)
	return func(yield func(Arrival, error) bool) {
		if yield(Arrival{At: start.UnixNano(), Zone: start.Location(), Key: req.Key, Costs: req.Costs}, nil) {
			crowds(yield)
		}
	}, err
}
