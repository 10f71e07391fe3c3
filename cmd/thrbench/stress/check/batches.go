package check

import (
	"fmt"
	"slices"
	"time"
)

const (
	// ownError is thr's exit status when, among other things, its store fails.
	ownError = 125
	// WorkLeft is its status once a cap is spent.
	WorkLeft = 75
)

// Capped reports whether the budget has a window that never refills.
func (budget Budget) Capped() bool {
	return slices.ContainsFunc(budget.Windows, func(w Window) bool { return w.Period == 0 })
}

// leaves reports whether the batch was ended by the budget's cap.
func (budget Budget) leaves(b *Batch) bool {
	return budget.Capped() && len(b.Runs) > 0 && b.Runs[len(b.Runs)-1].Status == WorkLeft
}

func (b *Batch) itemProblems(left bool) (problems []string) {
	// Going backwards, an item that has been seen is one that was done again.
	done := map[string]bool{}
	for i, r := range slices.Backward(b.Runs) {
		repeats, allowed := 0, 0
		if r.Killed {
			allowed = b.Workers
		}
		own := map[string]bool{}
		for _, e := range r.Events {
			if e.Refunded {
				continue
			}
			switch {
			case !slices.Contains(b.Items, e.Item):
				problems = append(problems, fmt.Sprintf("unknown item: %s did %q", b.Name, e.Item))
			case own[e.Item]:
				problems = append(problems, fmt.Sprintf("item repeated: %s, run %d, did %q twice", b.Name, i, e.Item))
			case done[e.Item]:
				repeats++
			}
			own[e.Item], done[e.Item] = true, true
		}
		if repeats > allowed {
			problems = append(problems, fmt.Sprintf("item repeated: %s, run %d (status %d), left %d to be done again, with %d in flight at a kill",
				b.Name, i, r.Status, repeats, allowed))
		}
	}
	for _, item := range b.Items {
		if !left && !done[item] {
			problems = append(problems, fmt.Sprintf("item lost: %s never did %q", b.Name, item))
		}
	}
	return problems
}

func (h *History) runProblems(b *Batch, budget Budget) (problems []string) {
	for i, r := range b.Runs {
		if idle := r.longestIdle(); idle > h.Patience {
			problems = append(problems, fmt.Sprintf("stuck: %s, run %d, did nothing for %s", b.Name, i, idle.Round(time.Second)))
		}
		outage := slices.ContainsFunc(h.Outages, func(o Outage) bool { return o.Store == budget.Store && o.overlaps(r.Span) })
		if excused := r.Killed || r.Status == ownError && outage || r.Status == WorkLeft && budget.Capped(); r.Status != 0 && !excused {
			problems = append(problems, fmt.Sprintf("failed without cause: %s, run %d, exited with %d: %s", b.Name, i, r.Status, r.Stderr))
		}
	}
	if len(b.Runs) == 0 || b.Runs[len(b.Runs)-1].Status != 0 && !budget.leaves(b) {
		problems = append(problems, fmt.Sprintf("stuck: %s was unfinished at the end", b.Name))
	}
	return problems
}

// longestIdle does not count the time for which the process was stopped.
func (r *Run) longestIdle() time.Duration {
	var longest time.Duration
	from := r.From
	for _, e := range append(byTime(r.Events), Event{At: r.To}) {
		to := e.At
		idle := to.Sub(from)
		for _, stop := range r.Stops {
			if !stop.From.Before(from) && !stop.To.After(to) {
				idle -= stop.To.Sub(stop.From)
			}
		}
		longest, from = max(longest, idle), to
	}
	return longest
}
