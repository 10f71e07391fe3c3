package simulation

import (
	"cmp"
	"maps"
	"math"
	"time"

	"github.com/thr/thr/cmd/internal/simulate/arrival"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// exactEntries is how many distinct instants of one span are kept apart.
const exactEntries = 1 << 17

const million = 1_000_000

// A Peak is the most of a unit that went in any half-open span of one length. It
// is measured from the events, and knows nothing of the limiter.
type Peak struct {
	Period Seconds `json:"period_seconds,omitempty"` // zero is the whole run
	Unit   string  `json:"unit,omitempty"`
	// PerKey means that each key is measured apart, and Key is the one that reached Most.
	PerKey bool    `json:"per_key,omitempty"`
	Key    string  `json:"key,omitempty"`
	Most   float64 `json:"peak"`
	// Rough means that close events were merged to bound memory, so that the
	// true figure may be slightly higher.
	Rough bool `json:"peak_is_rough,omitempty"`

	length  int64 // of a span, in nanoseconds
	ofItems bool  // each counts as 1, whatever it costs
	spans   map[string]*span
	sweepAt int
}

// exact rounds an amount to millionths, as costs are, so that the errors of floats
// never build up. Past a billion a float holds no millionths, but whole numbers stay exact.
func exact(amount float64) float64 {
	if amount > 1e9 {
		return amount
	}
	return math.Round(amount*million) / million
}

func amountOf(whole, millionths int64) float64 {
	return exact(float64(whole) + float64(millionths)/million)
}

// charged returns what the limiter charges for costs in a unit.
func charged(costs []throttle.Cost, unit string) float64 {
	for _, c := range costs {
		if c.Unit == unit && c.Millionths > 0 && spec.Fractional(unit) {
			return amountOf(c.Amount, c.Millionths)
		}
	}
	return float64(throttle.Request{Costs: costs}.Cost(unit))
}

// An entry is what went at one instant.
type entry struct {
	at     int64
	amount float64
}

// A span holds what went within the last period.
type span struct {
	entries []entry
	sum     float64
}

func newPeak(unit string, period time.Duration, perKey bool) *Peak {
	return &Peak{Period: Seconds(period), Unit: unit, PerKey: perKey, length: cmp.Or(int64(period), arrival.End), spans: map[string]*span{}}
}

func (p *Peak) add(e *Event) {
	key, now, spent := "", e.Decided, charged(e.Costs, p.Unit)
	if p.PerKey {
		key = e.Key
	}
	if p.ofItems {
		spent = 1
	}
	s := p.spanOf(key, now)
	for len(s.entries) > 0 && s.entries[0].at <= now-p.length {
		s.sum = exact(s.sum - s.entries[0].amount)
		s.entries = s.entries[1:]
	}
	// Merging dates an event early, so it can never show an excess that was not there.
	if last := len(s.entries) - 1; last >= 0 && (s.entries[last].at == now || last >= exactEntries && now-s.entries[last].at < p.length/exactEntries) {
		p.Rough = p.Rough || s.entries[last].at != now && p.length != arrival.End
		s.entries[last].amount = exact(s.entries[last].amount + spent)
	} else {
		s.entries = append(s.entries, entry{now, spent})
	}
	s.sum = exact(s.sum + spent)
	if s.sum > p.Most {
		p.Most, p.Key = s.sum, key
	}
}

// spanOf forgets idle keys whenever their number has doubled.
func (p *Peak) spanOf(key string, now int64) *span {
	if s := p.spans[key]; s != nil {
		return s
	}
	if len(p.spans) >= p.sweepAt {
		maps.DeleteFunc(p.spans, func(_ string, s *span) bool { return s.entries[len(s.entries)-1].at <= now-p.length })
		p.sweepAt = 2 * len(p.spans)
	}
	p.spans[key] = &span{}
	return p.spans[key]
}
