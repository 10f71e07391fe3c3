package feedback

// places is how many requests a server is found to take at once.
//
// A server that counts running requests refuses those that set out in a larger
// crowd than it is used to, and no others. Once that has happened at one size
// twice in a row, a limit on the crowd replaces the learned rate. Now and then
// one more is tried, which such a server refuses at once. Any other refusal is
// a doubt, and enough doubts bring the rate back.
type places struct {
	// limit is zero if there is none. It is above proven during a trial.
	// With no limit, proven is the largest crowd that passes as a rule.
	limit, proven int64
	// progress counts the requests that passed in a crowd larger than proven,
	// or, between trials, with every place taken.
	progress int64
	// signs counts the blocks in a row that point to a limit, and then the failed trials.
	signs     int64
	doubts    int64
	changedAt int64
	// rate is the learned rate that the limit replaced.
	rate float64
}

const maxDoubts = 3

func (p *places) set(now, limit, proven int64) {
	p.limit, p.proven, p.progress, p.changedAt = limit, proven, 0, now
}

// suspect takes in a block that has closed while there is no limit. It points
// to one if it refused only a crowd that has seldom passed, and either the last
// block did too, or it is the first and refused next to nothing.
func (p *places) suspect(now int64, b *block, r *rate, first bool) {
	mild := first && float64(b.limited) <= 1+T.Mild*float64(b.crowd)
	again := b.crowd == p.proven+1 && float64(p.progress) < T.Usual && 4*p.progress < r.passed
	if p.proven, p.progress = b.crowd-1, 0; p.proven < 1 || !mild && !again {
		return
	}
	if p.signs++; p.signs > 0 {
		p.rate, p.signs, p.doubts, r.limit = r.limit, 0, 0, 0
		p.set(now, p.proven, p.proven)
	}
}

// refused takes in a refusal under the limit.
func (p *places) refused(now int64, f flight, r *rate) {
	switch trial := p.limit > p.proven; {
	case f.at < p.changedAt && f.crowd > p.limit:
		// It set out under the limit that has just been lowered.
	case f.at < p.changedAt:
		p.set(p.changedAt, p.limit-1, p.limit-1)
	case trial && float64(p.progress) <= T.Prompt*float64(p.limit)+1 && f.crowd > p.proven:
		p.signs, p.doubts = p.signs+1, max(p.doubts-1, 0)
		p.set(now, p.proven, p.proven)
	default:
		if p.doubts++; p.signs == 0 {
			p.doubts++
		}
		lower := min(p.limit-1, p.proven)
		p.signs = 0
		p.set(now, lower, lower)
	}
	if p.limit < 1 || p.doubts >= maxDoubts {
		r.limit, r.progress, r.confirmed = p.rate, 0, 0
		r.reached = max(r.reached, p.rate)
		*p = places{signs: -1}
	}
}

func (p *places) passed(now int64, f flight) {
	switch {
	case p.limit == 0:
		if f.crowd > p.proven {
			p.progress++
		}
		return
	case f.at < p.changedAt || f.crowd < p.limit:
		return
	}
	p.progress++
	more := p.limit + 1 + p.limit/8
	if p.limit > p.proven && p.progress >= 4*p.limit+4 {
		p.signs = 0
		p.set(now, more, p.limit)
	} else if p.limit == p.proven && p.progress >= doubled(2*p.limit+4, 2*p.signs, 250*(more-p.limit)) {
		p.set(now, more, p.limit)
	}
}
