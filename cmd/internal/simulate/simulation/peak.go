package simulation

import (
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// exactMarks is how many distinct instants of one span are kept apart.
const exactMarks = 1 << 17

// A Peak is the most that went in any half-open span of a window's period. It
// is measured from the events, and knows nothing of the limiter.
type Peak struct {
	Most int64
	// Key is the one that reached Most, if each is measured apart.
	Key string
	// Rough means that close events were merged to bound memory, so that the
	// true figure may be slightly higher.
	Rough bool

	unit    string
	period  int64
	all     span
	keys    map[string]*span
	sweepAt int
}

type mark struct{ at, amount int64 }

// A span holds, from head on, what went within the last period.
type span struct {
	marks []mark
	head  int
	sum   int64
}

func newPeak(w spec.Window, perKey bool) *Peak {
	p := &Peak{unit: w.Unit, period: int64(w.Period)}
	if perKey {
		p.keys = map[string]*span{}
	}
	return p
}

func (p *Peak) add(e *Event) {
	s, now := &p.all, e.Decided
	if p.keys != nil {
		s = p.spanOf(e.Key, now)
	}
	for s.head < len(s.marks) && s.marks[s.head].at <= now-p.period {
		s.sum -= s.marks[s.head].amount
		s.head++
	}
	live := len(s.marks) - s.head
	if s.head > live {
		s.marks, s.head = s.marks[:copy(s.marks, s.marks[s.head:])], 0
	}
	amount, last := throttle.Request{Costs: e.Costs}.Cost(p.unit), len(s.marks)-1
	// Merging dates an event early, so it can never show an excess that was not there.
	if live > 0 && (s.marks[last].at == now || live >= exactMarks && now-s.marks[last].at < p.period/exactMarks) {
		p.Rough = p.Rough || s.marks[last].at != now
		s.marks[last].amount += amount
	} else {
		s.marks = append(s.marks, mark{now, amount})
	}
	if s.sum += amount; s.sum > p.Most {
		if p.Most = s.sum; p.keys != nil {
			p.Key = e.Key
		}
	}
}

// spanOf forgets idle keys whenever their number has doubled.
func (p *Peak) spanOf(key string, now int64) *span {
	if s := p.keys[key]; s != nil {
		return s
	}
	if len(p.keys) >= p.sweepAt {
		for key, s := range p.keys {
			if s.marks[len(s.marks)-1].at <= now-p.period {
				delete(p.keys, key)
			}
		}
		p.sweepAt = max(2*len(p.keys), 1024)
	}
	s := &span{}
	p.keys[key] = s
	return s
}
