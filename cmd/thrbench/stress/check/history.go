// Package check judges a stress run by the times at which work really happened.
// It imports nothing from thr, so that it cannot share a mistake with it.
package check

import "time"

// A History is all that was seen. Every time comes from one clock.
type History struct {
	Budgets []Budget
	Batches []*Batch
	// Outages are the spans in which a store had reason to fail.
	Outages []Outage
	// Grace is how soon after SIGCONT a late start must come to be excused.
	Grace time.Duration
	// Patience is the longest that a process may go without working or exiting.
	Patience time.Duration
}

// A Budget is a set of sliding windows on one store.
type Budget struct {
	Name, Store string
	Windows     []Window
	// AtOnce, if set, caps the work that runs at one instant.
	AtOnce int
}

// A Window allows Count events in any half-open span of Period, or without a
// Period in all. Refunded events do not count.
type Window struct {
	Count  int
	Period time.Duration
	PerKey bool
	// Reserved, if set, is what each event is charged until it is settled. The
	// window then counts real costs.
	Reserved int
	// Refunds means that some events are refunded.
	Refunds bool
}

// A Batch is a list of distinct items, run again and again until a run succeeds.
type Batch struct {
	Name, Budget, Key string
	Items             []string
	// Workers is how many items a run has in flight at once.
	Workers int
	Runs    []*Run
}

// A Run is one process.
type Run struct {
	Span
	Events []Event
	Stops  []Span
	// Killed means that it was sent SIGKILL and died of it. Status is then -1.
	Killed bool
	Status int
	Stderr string
}

// An Event is an item being worked on.
type Event struct {
	At   time.Time
	Item string
	// Until is the last instant at which the work is known to have held its place.
	Until time.Time
	// Cost is the real cost.
	Cost int
	// Refunded marks an attempt that failed, and left its item to be done.
	Refunded bool
}

// A Span includes both its ends.
type Span struct{ From, To time.Time }

func (s Span) overlaps(o Span) bool { return !s.From.After(o.To) && !o.From.After(s.To) }

// An Outage is a fault that was done to a store.
type Outage struct {
	Span
	Store string
}

// Problems returns a sentence for each promise that was broken.
func (h *History) Problems() []string {
	var problems []string
	for _, budget := range h.Budgets {
		problems = append(problems, h.windowProblems(budget)...)
		problems = append(problems, h.placeProblems(budget)...)
		for _, b := range h.Batches {
			if b.Budget == budget.Name {
				problems = append(problems, b.itemProblems(budget.leaves(b))...)
				problems = append(problems, h.runProblems(b, budget)...)
			}
		}
	}
	return problems
}
