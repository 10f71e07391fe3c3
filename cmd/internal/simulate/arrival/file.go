package arrival

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
)

const (
	// MaxDisorder is how many lines may come before one that is earlier than they are.
	MaxDisorder = 100_000
	// maxUnsettled is how many dates such as 1/2/2024 may wait for one that shows their order.
	maxUnsettled = 1_000_000
	// longestDate is more than a date takes, with its time and zone.
	longestDate = 80
)

// Files are arrivals written one to an item. Selectors see the whole item.
type Files struct {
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
	// Note is told of a last line that is left out.
	Note func(string)

	// The first line settles these.
	zone    *time.Location
	offsets bool
}

// All is the Source that merges the files in order of time.
func (f *Files) All(yield func(Arrival, error) bool) {
	type head struct {
		Arrival
		next func() (Arrival, error, bool)
	}
	var heads []*head
	// advance puts a file among the heads, unless it has ended.
	advance := func(h *head) error {
		a, err, more := h.next()
		h.Arrival = a
		if more {
			heads = append(heads, h)
		}
		return err
	}
	var err error
	for _, in := range f.Input.Apart() {
		next, stop := iter.Pull2((&reader{Files: f, in: in}).all)
		defer stop()
		err = cmp.Or(err, advance(&head{next: next}))
	}
	for err == nil && len(heads) > 0 {
		first := slices.MinFunc(heads, func(a, b *head) int { return cmp.Compare(a.At, b.At) })
		heads = slices.DeleteFunc(heads, func(h *head) bool { return h == first })
		if !yield(first.Arrival, nil) {
			return
		}
		err = advance(first)
	}
	if err != nil {
		yield(Arrival{}, err)
	}
}

// A reader puts one file's arrivals in order of time. Whenever it holds twice
// MaxDisorder, it sorts them and hands on the earlier half.
type reader struct {
	*Files
	in     *item.Input
	parser Parser
	yield  func(Arrival, error) bool

	held      []*dated
	released  int64 // the time of the last one handed on
	unsettled []*dated
	previous  string // the last item's stamp
}

// A dated arrival has its time still as text.
type dated struct {
	Arrival
	stamp string
}

var (
	errStopped = errors.New("no more arrivals are wanted")
	errCutTime = errors.New("its time lacks its end")
)

func (r *reader) all(yield func(Arrival, error) bool) {
	r.yield, r.parser.Near = yield, r.Start
	if !r.Chosen {
		r.parser.Near = r.Start.Add(yearlessSlack - 364*spec.Day) // a syslog is of the past year
	}
	format := item.Format{Comments: true, Kind: r.Kind}
	if r.Time != nil {
		format.Detect, format.Selectors = r.Time.IsJSON(), []*item.Selector{r.Time}
	}
	err := r.in.Read(format, r.take)
	if err == nil {
		err = r.settle()
	}
	if err == nil {
		err = r.release(len(r.held))
	}
	if err != nil && !errors.Is(err, errStopped) {
		yield(Arrival{}, err)
	}
}

func (r *reader) take(it item.Item) error {
	if strings.Trim(it.Text, `,;" `) == "" || strings.HasPrefix(it.Text, "-- ") {
		return nil // a spreadsheet's empty row, or a note of journalctl's
	}
	d, err := r.read(&it)
	if err == nil {
		err = r.date(d)
	}
	switch {
	case errors.Is(err, errTwoReadings) && len(r.unsettled) < maxUnsettled:
		d.stamp = strings.Clone(d.stamp[:min(len(d.stamp), longestDate)])
		r.unsettled = append(r.unsettled, d)
		return nil
	case it.Unended && r.previous != "" && (err != nil || r.cutsPrevious(d)):
		r.Note(fmt.Sprintf("%s of the arrivals is cut short, and is left out: %v", it.Where(), cmp.Or(err, errCutTime)))
		return nil
	case err != nil:
		return d.Locate(err)
	}
	r.previous, r.held = d.stamp, append(r.held, d)
	d.stamp = "" // or its whole line would stay in memory
	if r.parser.order != anyOrder {
		if err := r.settle(); err != nil {
			return err
		}
	}
	return r.release(len(r.held) / (2 * MaxDisorder) * MaxDisorder)
}

// cutsPrevious reports whether d is an earlier time only because it lacks its end, as 2024-09-2 does.
func (r *reader) cutsPrevious(d *dated) bool {
	return strings.HasPrefix(r.previous, d.stamp) && len(r.held) > 0 && d.At < r.held[len(r.held)-1].At
}

// settle reads the dates that waited for the order of day and month.
func (r *reader) settle() error {
	for _, d := range r.unsettled {
		if err := r.date(d); err != nil {
			return d.Locate(err)
		}
		r.held = append(r.held, d)
	}
	r.unsettled = nil
	return nil
}

// read picks out the item's key and costs, and the text that starts with its time.
func (r *reader) read(it *item.Item) (*dated, error) {
	d := &dated{Arrival: Arrival{File: it.File, Line: it.Line}}
	// A log may hold any bytes, as in the name of a browser.
	if it.Err != nil && (!errors.Is(it.Err, item.ErrNotText) || it.IsObject()) {
		return d, it.Err
	}
	stamp, found := it.Text, true
	if r.Time != nil {
		stamp, found = r.Time.Of(it)
	} else if it.IsObject() {
		return d, text.WithHint(errors.New("an object or a row has no time at its start"), "name the field that has it, as in --time json:timestamp")
	}
	if !found {
		return d, text.WithHint(fmt.Errorf("no time at %s", r.Time), "check the selector; for CSV, name the file .csv or give --input csv")
	}
	req, err := r.Pricer.Price(it)
	d.Key, d.Costs, d.stamp = req.Key, req.Costs, strings.TrimSpace(stamp)
	return d, err
}

// date sets the arrival's time and zone.
func (r *reader) date(d *dated) error {
	s, err := r.parser.Parse(d.stamp)
	switch {
	case err != nil:
		return err
	case int64(s.Offset) >= End-r.Start.UnixNano():
		return refuse("use a smaller offset, or an earlier --start", `"%s" is after 2159`, d.stamp)
	case s.IsOffset:
		s.Time = r.Start.Add(s.Offset)
	}
	if r.Chosen {
		r.zone = r.Start.Location()
	} else if r.zone == nil {
		r.zone, r.offsets = s.Time.Location(), s.IsOffset
	}
	d.At, d.Zone, r.parser.Near = s.Time.UnixNano(), r.zone, s.Time.In(r.Start.Location())
	switch {
	case s.IsOffset != r.offsets && !r.Chosen:
		return refuse("give --start, for the offsets to count from", `"%s" mixes offsets with timestamps`, d.stamp)
	case s.Time.Before(r.NotBefore):
		return refuse("use offsets such as 1500ms, or leave out --name", `"%s" is before the budget's present`, d.stamp)
	case d.At < r.released:
		return refuse("sort the file by time first", `"%s" is out of order by more than 100,000 lines`, d.stamp)
	}
	return nil
}

// release hands on the earliest n.
func (r *reader) release(n int) error {
	if n == 0 {
		return nil
	}
	slices.SortFunc(r.held, func(a, b *dated) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Line, b.Line)) })
	for _, d := range r.held[:n] {
		if !r.yield(d.Arrival, nil) {
			return errStopped
		}
	}
	r.released = r.held[n-1].At
	r.held = slices.Delete(r.held, 0, n)
	return nil
}
