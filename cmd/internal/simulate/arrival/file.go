package arrival

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// MaxDisorder is how many lines may come before one that is earlier than they are.
const MaxDisorder = 100_000

// A File is arrivals written one to a line. Selectors see the whole line.
type File struct {
	Input  *item.Input
	Pricer *item.Pricer
	// Time, if set, picks each item's time. Kind is what --input gave.
	Time *item.Selector
	Kind item.Kind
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
	r := reader{File: f, order: sorter{yield: yield}, near: f.Start}
	if !f.Chosen {
		r.near = f.Start.Add(yearlessSlack - 364*spec.Day) // a syslog is of the past year
	}
	if f.Pricer.Fixed() {
		var err error
		if r.costs, err = f.Pricer.AddCosts(nil, &item.Item{}); err != nil {
			return err
		}
	}
	err := f.Input.Read(item.Format{Comments: true, Kind: f.Kind, Detect: f.Time != nil && f.Time.OfBody()}, func(it item.Item) error {
		if it.Err == nil && digits(it.Text[:1]) == 0 && (strings.Trim(it.Text, `,;" `) == "" || strings.HasPrefix(it.Text, "-- ")) {
			return nil // a spreadsheet's empty row, or a note of journalctl's
		}
		a, err := r.arrival(&it)
		if err != nil {
			return fmt.Errorf("arrivals, %s: %w", it.Where(), err)
		}
		return r.order.add(a)
	})
	if err != nil {
		return err
	}
	return r.order.release(len(r.order.held))
}

type reader struct {
	File
	order sorter
	costs []throttle.Cost // if they are the same for every line
	key   []byte
	near  time.Time // the last line's time
	// The first line settles these.
	zone    *time.Location
	offsets bool
}

func (r *reader) arrival(it *item.Item) (a Arrival, err error) {
	if it.Err != nil {
		return a, it.Err
	}
	stamp, err := r.stamp(it)
	if err == nil {
		a.At, err = r.instant(stamp)
	}
	r.key = r.Pricer.AppendKey(r.key[:0], it)
	a.Zone, a.Line, a.Key, a.Costs = r.zone, it.Line, string(r.key), r.costs
	if r.costs == nil && err == nil {
		a.Costs, err = r.Pricer.AddCosts(nil, it)
	}
	return a, err
}

// stamp returns the text that starts with the item's time.
func (r *reader) stamp(it *item.Item) (string, error) {
	if r.Time == nil && it.IsObject() {
		return "", text.WithHint(errors.New("an object or a row has no time at its start"), "name the field that has it, as in --time json:timestamp")
	} else if r.Time == nil {
		return it.Text, nil
	}
	stamp, found := r.Time.Of(it)
	if !found {
		return "", text.WithHint(fmt.Errorf("no time at %s", r.Time), "check the selector; for CSV, name the file .csv or give --input csv")
	}
	return strings.TrimSpace(stamp), nil
}

func (r *reader) instant(line string) (int64, error) {
	s, err := Parse(line, r.near)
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
	r.near = s.Time.In(r.Start.Location())
	switch {
	case s.IsOffset != r.offsets && !r.Chosen:
		return 0, refuse("give --start, for the offsets to count from", `"%s" mixes offsets with timestamps`, line)
	case s.Time.Before(r.NotBefore):
		return 0, refuse("use offsets such as 1500ms, or leave out --name", `"%s" is before the budget's present`, line)
	case at < r.order.released:
		return 0, refuse("sort the file by time first", `"%s" is out of order by more than 100,000 lines`, line)
	}
	return at, nil
}

// A sorter puts arrivals in order of time. Whenever it holds twice MaxDisorder,
// it sorts them and hands on the earlier half.
type sorter struct {
	yield    func(*Arrival) error
	held     []Arrival
	shuffled bool
	released int64 // the time of the last one handed on
}

func (s *sorter) add(a Arrival) error {
	s.shuffled = s.shuffled || len(s.held) > 0 && a.At < s.held[len(s.held)-1].At
	if s.held = append(s.held, a); len(s.held) < 2*MaxDisorder {
		return nil
	}
	return s.release(MaxDisorder)
}

// release hands on the earliest n.
func (s *sorter) release(n int) error {
	if s.shuffled {
		slices.SortFunc(s.held, func(a, b Arrival) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Line, b.Line)) })
	}
	for i := range n {
		s.released = s.held[i].At
		if err := s.yield(&s.held[i]); err != nil {
			return err
		}
	}
	s.held, s.shuffled = slices.Delete(s.held, 0, n), false
	return nil
}
