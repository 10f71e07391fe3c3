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
	text := fmt.Sprint(w.Count)
	if w.Reserved > 0 {
		text += " in real costs"
	}
	switch {
	case w.Period == 0:
		return text + "/ever"
	case w.PerKey:
		return fmt.Sprintf("%s/%s for each key", text, w.Period)
	}
	return fmt.Sprintf("%s/%s", text, w.Period)
}

// settled is what an event counts for in the end.
func (w Window) settled(e Event) int {
	switch {
	case e.Refunded:
		return 0
	case w.Reserved > 0:
		return e.Cost
	}
	return 1
}

// charged is what an event counts for at its start.
func (w Window) charged(Event) int { return max(w.Reserved, 1) }

// Peak finds the span that holds the most of a budget's unexcused events, as they were settled.
func (h *History) Peak(budget string, w Window) Peak { return h.peak(budget, w, w.settled) }

func (h *History) peak(budget string, w Window, weight func(Event) int) Peak {
	byKey := map[string][]Event{}
	for _, b := range h.Batches {
		if b.Budget != budget {
			continue
		}
		key := ""
		if w.PerKey {
			key = b.Key
		}
		for _, r := range b.Runs {
			if w.Period == 0 { // being late excuses nothing here
				byKey[key] = append(byKey[key], r.Events...)
			} else {
				byKey[key] = append(byKey[key], r.unexcused(b.Workers, h.Grace)...)
			}
		}
	}
	var peak Peak
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		events := byTime(byKey[key])
		first, count := 0, 0
		for _, e := range events {
			for count += weight(e); w.Period > 0 && e.At.Sub(events[first].At) >= w.Period; first++ {
				count -= weight(events[first])
			}
			if count > peak.Count {
				peak = Peak{count, events[first].At, key}
			}
		}
	}
	return peak
}

func byTime(events []Event) []Event {
	return slices.SortedFunc(slices.Values(events), func(a, b Event) int { return a.At.Compare(b.At) })
}

// unexcused leaves out one start for each worker after each stop. A worker
// that is stopped between its grant and its work cannot help being late.
func (r *Run) unexcused(workers int, grace time.Duration) []Event {
	events := byTime(r.Events)
	for _, stop := range r.Stops {
		left := workers
		events = slices.DeleteFunc(events, func(e Event) bool {
			if left == 0 || e.At.Before(stop.To) || e.At.Sub(stop.To) > grace {
				return false
			}
			left--
			return true
		})
	}
	return events
}

func (h *History) windowProblems(b Budget) (problems []string) {
	for _, w := range b.Windows {
		switch peak := h.Peak(b.Name, w); {
		case peak.Count == 0:
			return []string{fmt.Sprintf("no work: %s was never spent from", b.Name)}
		case peak.Count > w.Count:
			problems = append(problems, fmt.Sprintf("window exceeded: %s allows %s, but had %d from %s (key %q)",
				b.Name, w, peak.Count, peak.From.Format(time.StampMicro), peak.Key))
		case (w.Reserved > 0 || w.Refunds) && h.peak(b.Name, w, w.charged).Count <= w.Count:
			problems = append(problems, fmt.Sprintf("nothing given back: %s never did more under %s than its reservations allow", b.Name, w))
		}
	}
	return problems
}

// Busiest finds the instant at which the most of a budget's work was running.
func (h *History) Busiest(budget string) Peak {
	var events, running []Event
	for _, b := range h.Batches {
		for _, r := range b.Runs {
			if b.Budget == budget {
				events = append(events, r.Events...)
			}
		}
	}
	var peak Peak
	for _, e := range byTime(events) {
		running = slices.DeleteFunc(append(running, e), func(other Event) bool { return !other.Until.After(e.At) })
		if len(running) > peak.Count {
			peak = Peak{Count: len(running), From: e.At}
		}
	}
	return peak
}

func (h *History) placeProblems(b Budget) []string {
	switch peak := h.Busiest(b.Name); {
	case b.AtOnce == 0:
	case peak.Count > b.AtOnce:
		return []string{fmt.Sprintf("too many at once: %s allows %d, but ran %d at %s", b.Name, b.AtOnce, peak.Count, peak.From.Format(time.StampMicro))}
	case peak.Count < b.AtOnce:
		return []string{fmt.Sprintf("places unused: %s allows %d at once, but never ran more than %d", b.Name, b.AtOnce, peak.Count)}
	}
	return nil
}
