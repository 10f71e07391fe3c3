package feedback

// places is how many requests a server is found to take at once.
//
// A server that counts running requests refuses those that set out in a larger
// crowd than it takes, and no others. When a block looks like that, a limit on
// the crowd replaces the learned rate. Now and then one more is tried, which
// such a server refuses at once. Any other refusal is a doubt, and enough
// doubts bring the rate back.
type places struct {
	// limit is zero if there is none. It is above proven during a trial. With no
	// limit, proven is one less than the crowd that was last refused.
	limit, proven int64
	// progress counts the requests that passed with every place taken, or with
	// no limit, in a crowd above proven.
	progress int64
	// failures counts the trials in a row that were refused.
	failures int64
	// doubts also counts, with no limit, the signs of one that are still to be ignored.
	doubts    int64
	changedAt int64
}

const maxDoubts = 3

func (p *places) set(now, limit, proven int64) {
	p.limit, p.proven, p.progress, p.changedAt = limit, proven, 0, now
}

// suspect takes in a block that has closed while there is no limit, and reports
// whether to set one. A first block points to a limit if it refused next to
// nothing, or came with the first crowd. A later one does if it refused the
// same crowd as the last, and that has seldom passed since.
func (p *places) suspect(now int64, b *block, passed int64, first bool) bool {
	crowd := float64(b.crowd)
	sign := first && (float64(b.limited) <= 1+mildShare*crowd || float64(passed) < suddenCrowds*crowd) ||
		b.crowd == p.proven+1 && p.progress < seldom && 4*p.progress < passed
	if p.proven, p.progress = b.crowd-1, 0; p.proven < 1 || !sign {
		return false
	}
	if p.doubts > 0 {
		p.doubts--
		return false
	}
	p.set(now, p.proven, p.proven)
	return true
}

// refused takes in a refusal under the limit. If that ends the limit, it
// returns how many requests were passing at once.
func (p *places) refused(now int64, f flight, b *block) (passing float64) {
	switch trial := p.limit > p.proven; {
	case p.failures == 0 && b.limited >= 2:
		p.doubts = maxDoubts
	case f.at <= p.changedAt && f.crowd > p.limit && (p.doubts == 0 || f.at == p.changedAt):
		// It set out under the limit that has just been lowered.
	case f.at < p.changedAt:
		p.set(p.changedAt, p.limit-1, p.limit-1)
	case trial && (p.failures > 0 && p.progress <= lateRounds*p.limit || float64(p.progress) <= promptRounds*float64(p.limit)+1) && f.crowd > p.proven:
		if p.failures++; p.failures > 2 {
			p.doubts = max(p.doubts-1, 0)
		}
		p.set(now, p.proven, p.proven)
	default:
		if p.doubts++; !trial {
			if p.failures == 0 && b.open() {
				p.doubts++
			}
			p.failures, p.proven = min(p.failures, 1), p.proven-1
		}
		p.set(now, p.proven, p.proven)
	}
	if p.limit > 0 && p.doubts < maxDoubts {
		return 0
	}
	passing, *p = max(float64(p.proven), 0.5), places{doubts: 1}
	return passing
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
	if p.limit > p.proven && p.progress >= trialRounds*(p.limit+1) {
		// A server that has refused trials twice is still believed to count running requests.
		p.failures = min(p.failures/2, 1)
		p.set(now, p.limit+1+p.limit/8, p.limit)
	} else if p.limit == p.proven && p.progress >= doubled(2*p.limit+4, 2*p.failures, longestTrialGap) {
		p.set(now, p.limit+1, p.limit)
	}
}
