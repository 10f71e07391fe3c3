package learn

import (
	"math"
	"slices"
)

// A clue is the first or last refusal of a block. Those between say no more.
type clue struct {
	point
	// before is the index of the pass before it, and gap is how long after that pass it went.
	before int
	gap    int64
	// last means that it is its block's last refusal.
	last bool
	// weight fades with each later block.
	weight float64
}

// A trial holds candidates against the evidence.
type trial struct {
	*Limit
	// clues are newest first.
	clues []clue
	// answered counts the points of passes whose answers have come.
	answered int
	// longestGap is the longest gap of any clue.
	longestGap int64
	// marks are those of the rule on trial, after each pass.
	marks []int64
	// fits are the candidates that were kept, and best is the highest odds among them.
	fits []fit
	best float64
}

// fits returns the rules that are likely, given every answer so far.
func (l *Limit) fits() []fit {
	t := trial{Limit: l, marks: make([]int64, len(l.passes)), best: math.Inf(-1)}
	t.answered = l.passes.after(max(l.passedAt, l.block.first-1))
	t.gather()
	if len(t.clues) == 0 {
		return nil
	}
	if l.testedAt <= l.refusals.latest() {
		t.tryMean() // it says nothing of a test that has passed since
	}
	for _, r := range l.rules {
		t.tryBeside(r)
	}
	for _, f := range candidates() {
		t.try(f, t.clues)
	}
	return t.fits
}

// gather finds the clues of the latest blocks.
func (t *trial) gather() {
	for last, weight := len(t.refusals)-1, 1.0; last >= 0 && weight > early; weight *= 1 - early {
		first := last
		for first > 0 && t.passes.between(t.refusals[first-1].at+jitter, t.refusals[first].at) <= 0 {
			first--
		}
		for _, i := range slices.Compact([]int{last, first}) {
			p := t.refusals[i]
			if before := t.passes.after(p.at) - 1; before >= 0 {
				c := clue{p, before, p.at - t.passes[before].at, i == last, weight}
				t.clues, t.longestGap = append(t.clues, c), max(t.longestGap, c.gap)
			}
		}
		last = first - 1
	}
}

func (t *trial) hopeless(f *fit) bool { return f.odds < t.best-2*surprise }

func (t *trial) keep(f fit) {
	if !t.hopeless(&f) {
		t.fits, t.best = append(t.fits, f), max(t.best, f.odds)
	}
}

// tryMean keeps the mean rate between two blocks, at both of which the server was full. It predicts
// no block, so it wins only when the other candidates fail to predict one block in three.
func (t *trial) tryMean() {
	end := t.clues[0].at
	start := end
	tooShort := func() bool { return t.passes.between(start, end) < enough || end-start < growth*(t.longestGap+second) }
	for _, p := range slices.Backward(t.refusals) {
		// Where refusals come close together, all of them count. A pace that fell with each would fall without end.
		n := t.passes.between(p.at+jitter, start)
		if n >= enough && !tooShort() {
			break
		}
		if n > 0 {
			start = p.at
		}
	}
	isLong := func(c clue) bool { return c.last && c.gap > t.longestGap/growth }
	if tooShort() && t.longestGap > second && !slices.ContainsFunc(t.clues[1:], isLong) {
		// Until a second long block shows the rate, the first burst stands for a window's worth.
		start = min(start, max(t.startedAt, t.passes[0].at)-1)
	}
	start = max(start, t.startedAt-1) // a rest says nothing of the rate
	n := t.passes.between(start, end)
	if n <= 0 {
		return
	}
	f := candidate(mean, min(max((end-start)/n, 1), day), unusual*unusual)
	f.count, f.mark, f.explained = 1, t.passes.latest()+f.period, len(t.clues)
	f.odds += oddsOfPeriod(max(f.period, t.longestGap))
	for _, c := range t.clues {
		if c.last {
			f.odds -= c.weight * surprise / growth
		}
	}
	t.keep(f)
}

// tryBeside tries a second window on the clues that a known one does not explain.
func (t *trial) tryBeside(known rule) {
	if !known.kind.isWindow() || t.exceeds(known, t.passedAt) {
		return
	}
	known = t.replay(known)
	rest := slices.DeleteFunc(slices.Clone(t.clues), func(c clue) bool { return t.most(known, c) >= known.count })
	odds := 0.0
	if len(t.rules) == 1 {
		odds = math.Log(unusual*unusual) + oddsOfPeriod(known.period)
	}
	if len(t.rules) == 1 && (len(rest) == 0 || len(rest) > len(t.clues)-2) {
		return
	}
	for _, f := range roundWindows() {
		// The server must have refused for longer than the shorter window could.
		if short := min(f.period, known.period); max(f.period, known.period) > 2*growth*short && max(t.memory, t.longestGap) > 2*short {
			f.other, f.odds = known, f.odds+odds
			t.try(f, rest)
		}
	}
}

// try finds a candidate's count, and keeps it if it is likely.
func (t *trial) try(f fit, clues []clue) {
	f.odds += oddsOfPeriod(f.period)
	inUse := slices.ContainsFunc(t.rules, func(r rule) bool { return f.kind == r.kind && f.period == r.period })
	if inUse && (f.other.count > 0) == (len(t.rules) > 1) {
		f.odds += math.Log(1 + float64(t.testAfter)/enough) // it has explained what the history no longer holds
	}
	for _, c := range clues {
		if c.last && c.gap > 2*f.period {
			f.odds -= c.weight * (surprise + math.Log(float64(c.gap)/float64(f.period))) // it cannot refuse for so long
		}
	}
	if t.hopeless(&f) {
		return
	}
	f.rule = t.replay(f.rule)
	t.count(&f, clues)
	switch {
	case f.kind == even && f.count > 1:
		return
	case f.other.count > 0 && (f.period < f.other.period) != (f.rate() > f.other.rate()):
		return // one of the two windows would never bind
	case f.kind == even:
		f.mark += f.period / rarely
	case f.kind == bucket:
		f.count, f.mark = max(f.count, 2), f.mark+f.period/2 // half a request stays unspent, against jitter
		f.odds += oddsOfPeriod(f.count*second) / 2
	}
	t.keep(f)
}

// count goes back through the answers. Each pass raises the least that f can hold, and each refusal lowers the most. Where
// the two cross, the limit would have had to change: that is a surprise, and the count is the one that has held since.
func (t *trial) count(f *fit, clues []clue) {
	least, most, explained, weight := int64(1), int64(math.MaxInt64), 0, 1.0
	settle := func() {
		if f.count > 0 {
			return
		}
		f.count, f.explained = least, explained
		if explained > 0 && (f.kind.isWindow() || f.kind == atOnce) {
			f.count = roundest(least, most)
		}
		if explained > 0 && f.kind == atOnce {
			f.count = most
		}
	}
	change := func() {
		settle()
		f.odds -= weight * surprise
		least, most = 1, math.MaxInt64
	}
	for i := t.answered - 1; i >= 0 && !t.hopeless(f); i-- {
		for ; len(clues) > 0 && clues[0].before >= i; clues = clues[1:] {
			c := clues[0]
			atMost := t.most(f.rule, c)
			weight = c.weight
			if atMost < least {
				change()
				if c.last && c.before+1 < t.answered {
					least = max(t.least(f.rule, c.before+1), 1) // the pass that ended the block
				}
			}
			if atMost < least {
				f.odds -= weight * surprise / 2
			} else {
				most, explained = min(most, atMost), explained+1
			}
		}
		atLeast := t.least(f.rule, i)
		if atLeast > most {
			change()
		}
		if f.kind == atOnce && atLeast == most {
			// It passed only if another was on its way back, which is likelier in a larger crowd.
			f.odds -= weight * surprise / float64(most*enough/2)
		}
		least = max(least, atLeast)
	}
	settle()
}

// replay feeds every pass to r, noting its mark after each, and returns r as it stands now.
func (t *trial) replay(r rule) rule {
	if r.kind == opening || r.kind == anchored {
		r.mark = 0
	}
	total := t.passes[0].total - 1
	for i, p := range t.passes {
		t.take(&r, p.at, p.total-total)
		t.marks[i], total = r.mark, p.total
	}
	return r
}

// least returns the smallest count that would have let the pass at index i through.
func (t *trial) least(r rule, i int) int64 {
	p := t.passes[i]
	r.mark = t.marks[i]
	switch r.kind {
	case atOnce:
		return p.crowd - 1 // a request holds no place on its way back
	case bucket:
		return max((r.mark-p.at-r.leeway())/r.period+1, 2)
	case even:
		// Jitter lets some requests pass at a gap at which others are refused.
		gap := t.passes.gap(i)
		lucky := t.longestGap-min(jitter, t.longestGap/growth) < gap && gap < t.longestGap+t.longestGap/enough
		if gap < r.period && !lucky {
			return 2
		}
		return 1
	}
	return t.held(r, p.at, p.total, r.leeway())
}

// most returns the largest count that would have brought a refusal.
func (t *trial) most(r rule, c clue) int64 {
	r.mark = t.marks[c.before]
	switch r.kind {
	case atOnce:
		return c.crowd - 1
	case bucket, even:
		if r.mark-c.at > r.period {
			r.mark += min(jitter, r.period/growth) // it may have arrived early
		}
		return (r.mark - c.at + r.period - 1) / r.period
	}
	return t.held(r, c.at, t.passes.through(c.at+jitter), -r.leeway())
}
