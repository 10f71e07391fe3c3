package throttle

import (
	"encoding/binary"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/thr/thr/spec"
)

// logEntries is how many entries a full sliding log holds at most.
const logEntries = 1024

// A rule is a window together with the way it counts. Rules never change.
// Mode Even stands for the spacing alone; a Sliding rule goes with it.
type rule struct {
	window spec.Window
	mode   Mode
	margin int64

	count, period int64
	grain         int64  // a log entry takes in later events until it holds this much
	oneRefill     int64  // the commonest wait of a bucket
	definition    []byte // as stored
	id            uint64
	shape         uint64 // equal for rules that differ only in margin
}

func newRule(w spec.Window, mode Mode, margin int64) *rule {
	r := &rule{window: w, mode: mode, margin: margin, count: w.Count, period: int64(w.Period)}
	r.grain = (r.count + logEntries - 1) / logEntries
	if mode == Burst {
		r.oneRefill = r.refillTime(1)
	}
	r.definition = append(binary.AppendVarint([]byte{byte(mode)}, int64(len(w.String()))), w.String()...)
	r.shape = xxhash.Sum64(r.definition)
	r.definition = binary.AppendVarint(r.definition, margin)
	r.id = xxhash.Sum64(r.definition)
	return r
}

// rulesFor expands a spec into the rules that enforce it.
func rulesFor(s spec.Spec, mode Mode, margin func(spec.Window) time.Duration) []*rule {
	shortest := time.Duration(maxSpan)
	for _, w := range s.Windows {
		if w.Zone == nil {
			shortest = min(shortest, w.Period)
		}
	}
	var rules []*rule
	for _, w := range s.Windows {
		var slack int64
		if margin != nil {
			slack = min(max(int64(margin(w)), 0), int64(spec.MaxPeriod))
		}
		switch {
		case w.Zone != nil:
			rules = append(rules, newRule(w, Fixed, slack))
		case mode != Even:
			rules = append(rules, newRule(w, mode, slack))
		case w.Period == shortest:
			rules = append(rules, newRule(w, Sliding, slack), newRule(w, Even, 0))
		default:
			rules = append(rules, newRule(w, Sliding, slack))
		}
	}
	return rules
}

// hold is how long a sliding window keeps a slot.
func (r *rule) hold() int64 { return r.period + r.margin }

// span is the longest that an event can matter to the rule.
func (r *rule) span() int64 {
	switch {
	case r.mode == Burst:
		return scale(r.count, r.period, 1) + r.margin
	case r.window.Zone != nil:
		return r.hold() + int64(time.Hour) // for a change of daylight saving time
	}
	return r.hold()
}

// DefaultMargin is slack for the jitter between a grant and the arrival of its
// request: 5% of the period, at most a second, and at least 50 ms where the
// period was written as a second or more.
func DefaultMargin(w spec.Window) time.Duration {
	margin := min(w.Period/20, time.Second)
	if max(w.Period, w.Written) >= time.Second {
		margin = max(margin, 50*time.Millisecond)
	}
	return margin
}
