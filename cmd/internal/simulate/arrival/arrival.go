// Package arrival makes up or reads the instants at which simulated work turns up.
package arrival

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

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
	Line  int64 // in the file, or 0
	Key   string
	Costs []throttle.Cost
}

// A Source calls yield with its arrivals in order of time, until yield returns
// an error. yield may keep the costs, but not the pointer.
type Source func(yield func(*Arrival) error) error

// refuse returns an error with a hint. It puts the user's value, made fit to show, into format.
func refuse(hint, format, value string) error {
	return text.WithHint(fmt.Errorf(format, text.Brief(value)), hint)
}

var (
	errTooLate = text.WithHint(errors.New("the arrivals would run past 2159, the last year that can be simulated"), "ask for fewer, or closer together")
	errTooMany = text.WithHint(errors.New("that is more than 1,000,000,000 arrivals"), "lengthen --every, or shorten --for")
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
	start := p.Start.UnixNano()
	if err := p.check(time.Duration(End - start)); err != nil {
		return nil, err
	}
	return func(yield func(*Arrival) error) error {
		random := rand.New(rand.NewPCG(p.Seed, 0))
		a := Arrival{At: start, Zone: p.Start.Location(), Key: req.Key, Costs: req.Costs}
		for n := int64(0); p.Count == 0 || n < p.Count; n++ {
			switch {
			case p.For > 0 && a.At-start >= int64(p.For):
				return nil
			case a.At >= End:
				return errTooLate
			}
			if err := yield(&a); err != nil {
				return err
			}
			gap := int64(p.Every)
			if p.Poisson {
				gap = int64(min(random.ExpFloat64()*float64(gap)+0.5, float64(End)))
			}
			a.At += min(gap, End-a.At)
		}
		return nil
	}, nil
}

func (p Pattern) check(room time.Duration) error {
	count := p.Count
	if p.For > 0 && p.Every > 0 {
		if fit := int64((p.For-1)/p.Every) + 1; count == 0 || fit < count {
			count = fit
		}
	}
	switch {
	case count == 0 || count > MaxCount:
		return errTooMany
	case p.Every > 0 && count-1 > int64((room-1)/p.Every):
		return errTooLate
	}
	return nil
}

// An Edge is the worst case for a window that resets: one arrival at Start to
// open it, the rest of its Count just before Boundary, and Count more from then on.
type Edge struct {
	Start, Boundary time.Time
	Count           int64
}

// Source returns the arrivals, each asking for req.
func (e Edge) Source(req throttle.Request) (Source, error) {
	if 2*e.Count > MaxCount {
		return nil, text.WithHint(errors.New("--edge would need more than 1,000,000,000 arrivals"), "use a smaller count, or a larger --cost")
	}
	// Each crowd takes a tenth of the period, which is wide enough to see in a chart.
	gap := max(int64(e.Boundary.Sub(e.Start))/10/e.Count, 0)
	boundary := e.Boundary.UnixNano()
	if boundary+gap*e.Count >= End {
		return nil, errTooLate
	}
	return func(yield func(*Arrival) error) error {
		a := Arrival{At: e.Start.UnixNano(), Zone: e.Start.Location(), Key: req.Key, Costs: req.Costs}
		err := yield(&a)
		for i := 1 - e.Count; i < e.Count && err == nil; i++ {
			if a.At = boundary + i*gap; i < 0 {
				a.At = min(a.At, boundary-1)
			}
			err = yield(&a)
		}
		return err
	}, nil
}
