// Package arrival makes up or reads the instants at which simulated work turns up.
package arrival

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math"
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

// Locate adds the arrival's file and line to an error, if it has them.
func (a *Arrival) Locate(err error) error {
	if err == nil || a.Line == 0 {
		return err
	}
	return fmt.Errorf("arrivals, %s: %w", (&item.Item{File: a.File, Line: a.Line}).Where(), err)
}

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
	Seed    int
	// Request is what each asks for.
	Request throttle.Request
}

// Source returns the arrivals.
func (p Pattern) Source() (Source, error) {
	start, count := p.Start.UnixNano(), cmp.Or(p.Count, math.MaxInt64)
	expected := count
	if p.For > 0 && p.Every > 0 {
		expected = min(count, int64((p.For-1)/p.Every)+1)
	}
	switch {
	case expected > MaxCount:
		return nil, errTooMany
	case p.Every > 0 && expected-1 > (End-start-1)/int64(p.Every):
		return nil, errTooLate
	}
	return func(yield func(Arrival, error) bool) {
		a, random := p.first(), rand.New(rand.NewPCG(uint64(p.Seed), 0))
		for n := int64(0); n < count && (p.For == 0 || a.At-start < int64(p.For)); n++ {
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

func (p Pattern) first() Arrival {
	return Arrival{At: p.Start.UnixNano(), Zone: p.Start.Location(), Key: p.Request.Key, Costs: p.Request.Costs}
}

// Edge returns the worst case for a window that holds count requests and resets at
// boundary: one arrival at Start to open it, the rest of count just before the
// boundary, and count more from then on.
func (p Pattern) Edge(boundary time.Time, count int64) (Source, error) {
	opener, period := p.first(), boundary.Sub(p.Start)
	// Each crowd takes a tenth of the period, which is wide enough to see in a chart.
	p.Every, p.Count = max(period/10/time.Duration(count), 1), 2*count-1
	p.Start = boundary.Add(-min(p.Every*time.Duration(count-1), period))
	crowds, err := p.Source()
	return func(yield func(Arrival, error) bool) {
		if yield(opener, nil) {
			crowds(yield)
		}
	}, err
}
