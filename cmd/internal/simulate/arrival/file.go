package arrival

import (
	"fmt"
	"strings"
	"time"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/minheap"
	"github.com/thr/thr/throttle"
)

// MaxDisorder is how many lines may come before one that is earlier than they are.
const MaxDisorder = 100_000

// A File is arrivals written one to a line. Selectors see the whole line.
type File struct {
	Input  *item.Input
	Pricer *item.Pricer
	// Start is what offsets count from. Its zone is that of times without one.
	Start time.Time
	// Chosen means that the user gave Start. Times are then shown in its zone,
	// rather than in that of the first line.
	Chosen bool
	// NotBefore, if set, is the present of a stored budget.
	NotBefore time.Time
}

// Read is the file's Source.
func (f File) Read(yield func(*Arrival) error) error {
	r := reader{File: f, order: newSorter(yield)}
	if f.Pricer.Fixed() {
		var err error
		if r.costs, err = f.Pricer.AppendCosts(nil, ""); err != nil {
			return err
		}
	}
	err := f.Input.Read(item.Format{Comments: true}, func(it item.Item) error {
		if digits(it.Text[:1]) == 0 && strings.Trim(it.Text, `,;" `) == "" {
			return nil // a spreadsheet's empty row
		}
		a, err := r.arrival(&it)
		if err != nil {
			return fmt.Errorf("arrivals, %s: %w", it.Place(), err)
		}
		return r.order.add(a)
	})
	for err == nil && r.order.len() > 0 {
		err = r.order.release()
	}
	return err
}

type reader struct {
	File
	order *sorter
	costs []throttle.Cost // if they are the same for every line
	// The first line settles these.
	zone    *time.Location
	offsets bool
}

func (r *reader) arrival(it *item.Item) (a Arrival, err error) {
	if it.Err != nil {
		return a, it.Err
	}
	if a.At, err = r.instant(it.Text); err != nil {
		return a, err
	}
	a.Zone, a.Line, a.Key, a.Costs = r.zone, it.Line, r.Pricer.KeyOf(it.Text), r.costs
	if r.costs == nil {
		a.Costs, err = r.Pricer.AppendCosts(nil, it.Text)
	}
	return a, err
}

func (r *reader) instant(line string) (int64, error) {
	s, err := Parse(line, r.Start.Location())
	if err != nil {
		return 0, err
	}
	if s.IsOffset {
		if int64(s.Offset) >= End-r.Start.UnixNano() {
			return 0, refuse("use a smaller offset, or an earlier --start", `"%s" is after 2159`, line)
		}
		s.Time = r.Start.Add(s.Offset)
	}
	if r.zone == nil {
		if r.zone, r.offsets = s.Time.Location(), s.IsOffset; r.Chosen {
			r.zone = r.Start.Location()
		}
	}
	at := s.Time.UnixNano()
	switch {
	case s.IsOffset != r.offsets && !r.Chosen:
		return 0, refuse("give --start, for the offsets to count from", `"%s" mixes offsets with timestamps`, line)
	case s.Time.Before(r.NotBefore):
		return 0, refuse("use offsets such as 1500ms, or leave out --name", `"%s" is before the budget's present`, line)
	case at < r.order.released.At:
		return 0, refuse("sort the file by time first", `"%s" is out of order by more than 100,000 lines`, line)
	}
	return at, nil
}

// A sorter holds MaxDisorder arrivals back, to put them in order. Those that
// came in order, which is most, never touch the heap.
type sorter struct {
	yield      func(*Arrival) error
	ring       []Arrival
	head, held int
	newest     int64
	late       minheap.Heap[Arrival]
	released   Arrival
}

func newSorter(yield func(*Arrival) error) *sorter {
	return &sorter{yield: yield, ring: make([]Arrival, MaxDisorder+1), late: minheap.Heap[Arrival]{Less: earlier}}
}

func earlier(a, b Arrival) bool { return a.At < b.At || a.At == b.At && a.Line < b.Line }

func (s *sorter) len() int { return s.held + s.late.Len() }

func (s *sorter) add(a Arrival) error {
	if a.At < s.newest {
		s.late.Push(a)
	} else {
		s.ring[(s.head+s.held)%len(s.ring)], s.newest = a, a.At
		s.held++
	}
	if s.len() > MaxDisorder {
		return s.release()
	}
	return nil
}

func (s *sorter) release() error {
	if s.held == 0 || s.late.Len() > 0 && earlier(s.late.Min(), s.ring[s.head]) {
		s.released = s.late.Pop()
	} else {
		s.released = s.ring[s.head]
		s.head, s.held = (s.head+1)%len(s.ring), s.held-1
	}
	return s.yield(&s.released)
}
