package feedback

// places is how many requests a server is found to take at once.
//
// A first refusal among other running requests is put down to crowding: the
// limit is the crowd, less those that were refused. Now and then one more is
// tried. A server that counts running requests refuses that trial at once, and
// nothing else. Any other refusal is a doubt, and enough doubts leave the
// server to the learned rate.
type places struct {
	// limit is zero if there is none. It is above proven during a trial.
	limit, proven int64
	// progress counts the requests that passed with every place taken.
	progress int64
	// failures counts the trials in a row that were refused.
	failures  int64
	doubts    int64
	changedAt int64
}

const maxDoubts = 3

func (p *places) set(now, limit, proven int64) {
	p.limit, p.proven, p.progress, p.changedAt = limit, proven, 0, now
	if limit < 1 || p.doubts >= maxDoubts {
		*p = places{doubts: maxDoubts}
	}
}

func (p *places) refused(now int64, f flight) {
	switch trial := p.limit > p.proven; {
	case p.doubts >= maxDoubts:
	case p.limit == 0 && f.crowd < 2:
	case p.limit == 0:
		p.set(now, f.crowd-1, f.crowd-1)
	case f.at < p.changedAt && p.failures > 0 && f.crowd > p.limit:
		// It belongs to the trial that has just failed.
	case f.at < p.changedAt:
		p.set(p.changedAt, p.limit-1, p.limit-1)
	case trial && p.progress <= p.limit/2+1 && f.crowd > p.proven:
		p.failures, p.doubts = p.failures+1, max(p.doubts-1, 0)
		p.set(now, p.proven, p.proven)
	default:
		if p.doubts++; p.failures == 0 {
			p.doubts++
		}
		lower := min(p.limit-1, p.proven)
		p.failures = 0
		p.set(now, lower, lower)
	}
}

func (p *places) passed(now int64, f flight) {
	if p.limit == 0 || f.at < p.changedAt || f.crowd < p.limit {
		return
	}
	p.progress++
	more := p.limit + 1 + p.limit/8
	if p.limit > p.proven && p.progress >= 4*p.limit+4 {
		p.failures = 0
		p.set(now, more, p.limit)
	} else if p.limit == p.proven && p.progress >= doubled(2*p.limit+4, 2*p.failures, 400*(more-p.limit)) {
		p.set(now, more, p.limit)
	}
}
