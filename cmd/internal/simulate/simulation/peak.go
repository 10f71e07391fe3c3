package simulation

import (
	"cmp"
	"maps"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/thr/thr/cmd/internal/record"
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
	PerKey bool   `json:"per_key,omitempty"`
	Key    string `json:"key,omitempty"`
	Most   Amount `json:"peak"`
	// Rough means that close events were merged to bound memory, so that the
	// true figure may be slightly higher.
	Rough bool `json:"peak_is_rough,omitempty"`

	length  int64 // of a span, in nanoseconds
	ofItems bool  // each counts as 1, whatever it costs
	spans   map[string]*span
	sweepAt int
}

// An Amount is exact. In a sum, its millionths may add up past a whole one.
type Amount struct{ Whole, Millionths int64 }

func (a *Amount) add(other Amount, sign int64) {
	a.Whole += sign * other.Whole
	a.Millionths += sign * other.Millionths
}

// Float returns the amount roughly.
func (a Amount) Float() float64 { return float64(a.Whole) + float64(a.Millionths)/million }

func (a Amount) String() string {
	return humanize.Comma(a.Whole) + strings.TrimPrefix(throttle.Cost{Millionths: a.Millionths}.String(), "0")
}

// MarshalJSON writes a number.
func (a Amount) MarshalJSON() ([]byte, error) {
	return []byte(record.Number(throttle.Cost{Amount: a.Whole, Millionths: a.Millionths})), nil
}

// charged returns what the limiter charges for costs in a unit.
func charged(costs []throttle.Cost, unit string) Amount {
	for _, c := range costs {
		if c.Unit == unit && c.Millionths > 0 && spec.Fractional(unit) {
			return Amount{c.Amount, c.Millionths}
		}
	}
	return Amount{Whole: throttle.Request{Costs: costs}.Cost(unit)}
}

// An entry is what went at one instant.
type entry struct {
	at     int64
	amount Amount
}

// A span holds what went within the last period.
type span struct {
	entries []entry
	sum     Amount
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
		spent = Amount{Whole: 1}
	}
	s := p.spanOf(key, now)
	for len(s.entries) > 0 && s.entries[0].at <= now-p.length {
		s.sum.add(s.entries[0].amount, -1)
		s.entries = s.entries[1:]
	}
	// Merging dates an event early, so it can never show an excess that was not there.
	if last := len(s.entries) - 1; last >= 0 && (s.entries[last].at == now || last >= exactEntries && now-s.entries[last].at < p.length/exactEntries) {
		p.Rough = p.Rough || s.entries[last].at != now && p.length != arrival.End
		s.entries[last].amount.add(spent, 1)
	} else {
		s.entries = append(s.entries, entry{now, spent})
	}
	s.sum.add(spent, 1)
	sum := Amount{s.sum.Whole + s.sum.Millionths/million, s.sum.Millionths % million}
	if sum.Whole > p.Most.Whole || sum.Whole == p.Most.Whole && sum.Millionths > p.Most.Millionths {
		p.Most, p.Key = sum, key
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
