package feedback

import "cmp"

// unclearTime is how long a piece of work may be the only one refused, when
// those that passed went at the same moment, before it is blamed.
const unclearTime = 2 * minute

// longestAside is the most that work stands aside once its server has recovered, unless it alone is refused.
const longestAside = second

// A Refusal is how things stood at the server when a request was refused.
type Refusal struct {
	Granted, Heard int64
	// Stated is the wait that the server asked for, and Until is when the next request may go.
	Stated, Until int64
	// PassedAt is the latest grant that passed, and Missed counts those that did not.
	PassedAt, Missed int64
	// FollowedAt is the latest grant whose pass was followed by another.
	FollowedAt int64
	Overloaded bool
	// Crowded means that too many were running, which is no fault of the work.
	Crowded      bool
	LongestBlock int64
}

// Patience tells work that a server refuses from a server that refuses all
// work. It follows one piece through its refusals.
type Patience struct {
	first, last Refusal
	refusals    int64
	// Counted is how many refusals may have been the work's own fault.
	Counted int
	// overtaken counts the times that other work passed between two of its refusals.
	overtaken int
	// accompanied means that other work passed while it was being refused.
	accompanied bool
	// shared counts the times in a row that other work was refused between two of its refusals.
	shared int64
}

// Refused takes in a refusal, and reports whether the work itself is to
// blame. With nothing known of the refusal, it is.
func (p *Patience) Refused(r *Refusal) (blamed bool) {
	if r == nil {
		p.Counted++
		return true
	}
	if r.Crowded {
		return false
	}
	last := p.last
	p.last, p.refusals = *r, p.refusals+1
	if p.refusals == 1 {
		p.first = *r
		p.Counted++
		return false
	}
	// Work that set out just after it may have arrived first, but hardly two in turn.
	overtaken := r.PassedAt >= last.Heard || r.FollowedAt > last.Granted && r.PassedAt-last.Granted > 5*millisecond
	alone := r.Missed-last.Missed <= 1
	if overtaken {
		p.overtaken++
	}
	p.shared++
	if alone {
		p.shared = 0
	}
	p.accompanied = p.accompanied || r.PassedAt >= last.Granted
	if overtaken || alone && p.accompanied || p.overtaken > 1 {
		p.Counted++
	}
	// The server may be in a block like one that it has come out of before.
	beyond := r.Heard - p.first.Heard - 2*r.LongestBlock
	switch {
	case overtaken:
		return true
	case p.overtaken > 0:
		return beyond > 0 && (alone || p.overtaken > 1)
	}
	return p.accompanied && alone && beyond > unclearTime
}

// Aside returns how long the work should stand aside, so that other work is the
// next probe. If it may be the only work, every other wait and any long one is
// left to the limiter, which announces it and holds it against deadlines.
func (p *Patience) Aside() int64 {
	wait := max(p.last.Until-p.last.Heard, 0) + answerPoll
	switch {
	case p.refusals < 2:
		return 0
	case p.overtaken > 0 && wait < minute:
		return max(wait, doubled(min(cmp.Or(p.last.Stated, second), second/2), p.refusals-2, minute))
	case p.shared > 0 && !p.last.Overloaded:
		// Others that were refused stand aside too, so a little longer lets untried work have a probe.
		return wait + min(doubled(wait, 2*p.shared, 64*wait)-wait, longestAside)
	case p.refusals%2 == 0 && wait < minute:
		return wait
	}
	return 0
}
