package simulation

import (
	"time"

	"github.com/thr/thr/cmd/internal/simulate/arrival"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// exactEntries is how many distinct instants of one span are kept apart.
const exactEntries = 1 << 17

const million = 1_000_000

// forever is longer than any simulation.
const forever = time.Duration(arrival.End)

// A Peak is the most of a unit that went in any half-open span of one length. It
// is measured from the events, and knows nothing of the limiter.
type Peak struct {
	Most   throttle.Cost
	Period time.Duration
	// PerKey means that each key is measured apart, and Key is the one that reached Most.
	PerKey bool
	Key    string
	// Rough means that close events were merged to bound memory, so that the
	// true figure may be slightly higher.
	Rough bool

	ofItems bool // each counts as 1, whatever it costs
	all     span
	keys    map[string]*span
	sweepAt int
}

// An amount's millionths may add up past a whole one.
type amount struct{ whole, millionths int64 }

func (a *amount) add(other amount, sign int64) {
	a.whole, a.millionths = a.whole+sign*other.whole, a.millionths+sign*other.millionths
}

// An entry is what went at one instant.
type entry struct {
	at int64
	amount
}

// A span holds, from head on, what went within the last period.
type span struct {
	entries []entry
	head    int
	sum     amount
}

func newPeak(unit string, period time.Duration, perKey bool) *Peak {
	return &Peak{Most: throttle.Cost{Unit: unit}, Period: period, PerKey: perKey, keys: map[string]*span{}}
}

func (p *Peak) add(e *Event) {
	s, now, period := &p.all, e.Decided, int64(p.Period)
	if p.PerKey {
		s = p.spanOf(e.Key, now)
	}
	for s.head < len(s.entries) && s.entries[s.head].at <= now-period {
		s.sum.add(s.entries[s.head].amount, -1)
		s.head++
	}
	live := len(s.entries) - s.head
	if s.head > live {
		s.entries, s.head = s.entries[:copy(s.entries, s.entries[s.head:])], 0
	}
	spent, last := amountIn(e.Costs, p.Most.Unit), len(s.entries)-1
	if p.ofItems {
		spent = amount{whole: 1}
	}
	// Merging dates an event early, so it can never show an excess that was not there.
	if live > 0 && (s.entries[last].at == now || live >= exactEntries && now-s.entries[last].at < period/exactEntries) {
		p.Rough = p.Rough || s.entries[last].at != now && p.Period != forever
		s.entries[last].add(spent, 1)
	} else {
		s.entries = append(s.entries, entry{now, spent})
	}
	s.sum.add(spent, 1)
	whole, millionths := s.sum.whole+s.sum.millionths/million, s.sum.millionths%million
	if whole > p.Most.Amount || whole == p.Most.Amount && millionths > p.Most.Millionths {
		if p.Most.Amount, p.Most.Millionths = whole, millionths; p.PerKey {
			p.Key = e.Key
		}
	}
}

// amountIn returns what the limiter charges for costs in a unit.
func amountIn(costs []throttle.Cost, unit string) amount {
	for _, c := range costs {
		if c.Unit == unit && c.Millionths > 0 && spec.Fractional(unit) {
			return amount{c.Amount, c.Millionths}
		}
	}
	return amount{whole: throttle.Request{Costs: costs}.Cost(unit)}
}

// spanOf forgets idle keys whenever their number has doubled.
func (p *Peak) spanOf(key string, now int64) *span {
	if s := p.keys[key]; s != nil {
		return s
	}
	if len(p.keys) >= p.sweepAt {
		for key, s := range p.keys {
			if s.entries[len(s.entries)-1].at <= now-int64(p.Period) {
				delete(p.keys, key)
			}
		}
		p.sweepAt = max(2*len(p.keys), 1024)
	}
	s := &span{}
	p.keys[key] = s
	return s
}
