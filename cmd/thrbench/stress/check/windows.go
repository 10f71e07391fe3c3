package check

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// A Peak is the fullest span of a window.
type Peak struct {
	Count int
	From  time.Time
	Key   string
}

func (w Window) String() string {
	if w.PerKey {
		return fmt.Sprintf("%d/%s for each key", w.Count, w.Period)
	}
	return fmt.Sprintf("%d/%s", w.Count, w.Period)
}

// Peak finds the span that holds the most of a budget's unexcused events.
func (h *History) Peak(budget string, w Window) Peak {
	byKey := map[string][]time.Time{}
	for _, b := range h.Batches {
		if b.Budget != budget {
			continue
		}
		key := ""
		if w.PerKey {
			key = b.Key
		}
		for _, r := range b.Runs {
			byKey[key] = append(byKey[key], r.unexcused(b.Workers, h.Grace)...)
		}
	}
	var peak Peak
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		times := byKey[key]
		slices.SortFunc(times, time.Time.Compare)
		first := 0
		for last, at := range times {
			for at.Sub(times[first]) >= w.Period {
				first++
			}
			if count := last - first + 1; count > peak.Count {
				peak = Peak{count, times[first], key}
			}
		}
	}
	return peak
}

func (r *Run) times() []time.Time {
	var times []time.Time
	for _, e := range r.Events {
		times = append(times, e.At)
	}
	slices.SortFunc(times, time.Time.Compare)
	return times
}

// unexcused leaves out one start for each worker after each stop. A worker
// that is stopped between its grant and its work cannot help being late.
func (r *Run) unexcused(workers int, grace time.Duration) []time.Time {
	times := r.times()
	for _, stop := range r.Stops {
		left := workers
		times = slices.DeleteFunc(times, func(at time.Time) bool {
			if left == 0 || at.Before(stop.To) || at.Sub(stop.To) > grace {
				return false
			}
			left--
			return true
		})
	}
	return times
}

func (h *History) windowProblems(b Budget) (problems []string) {
	for _, w := range b.Windows {
		switch peak := h.Peak(b.Name, w); {
		case peak.Count == 0:
			return []string{fmt.Sprintf("no work: %s was never spent from", b.Name)}
		case peak.Count > w.Count:
			problems = append(problems, fmt.Sprintf("window exceeded: %s allows %s, but had %d from %s (key %q)",
				b.Name, w, peak.Count, peak.From.Format(time.StampMicro), peak.Key))
		}
	}
	return problems
}
