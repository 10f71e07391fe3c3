package learn

import (
	"cmp"
	"math"
	"slices"
)

// revise adopts the likeliest rule near the median rate of those that fit, so that the next answers rule out half.
// It takes two refusals to believe in a limit at all.
func (l *Limit) revise() {
	fits := l.fits()
	recent := l.recentRate()
	rate := func(f fit) float64 { return cmp.Or(f.rate(), recent) }
	slices.SortStableFunc(fits, func(a, b fit) int { return cmp.Compare(rate(b), rate(a)) })
	var half, median float64
	for _, f := range fits {
		half += math.Exp(f.odds) / 2
	}
	for i := 0; i < len(fits) && half > 0; i++ {
		half, median = half-math.Exp(fits[i].odds), rate(fits[i])
	}
	fits = slices.DeleteFunc(fits, func(f fit) bool { return math.Abs(rate(f)/median-1) > 1.0/enough })
	if len(fits) == 0 {
		return
	}
	f := slices.MaxFunc(fits, func(a, b fit) int { return cmp.Compare(a.odds, b.odds) })
	switch {
	case f.explained < 2 && !l.Known():
	case f.other.count == 0:
		l.rules = []rule{f.rule}
	case f.period < f.other.period:
		l.rules = []rule{f.rule, f.other}
	default:
		l.rules = []rule{f.other, f.rule}
	}
}

// nextProbe returns the time that is most likely to be just after the block's end.
// Where no rule stands out, that makes each wait a few times the last.
func (l *Limit) nextProbe(now int64) int64 {
	b := &l.block
	lasted := max(now-b.first, jitter)
	if l.passes.after(b.first) == 0 {
		lasted = max(lasted, second/4) // nothing has passed, so nothing shows how fast the server is
	}
	unexplained := b.last + (growth-1)*lasted
	if l.refusals.latest() < b.last && l.suspects.latest() >= b.last {
		// If the suspects are refusals, a probe that passes will prove it.
		supposed := *l
		supposed.refusals = l.suspects
		return supposed.nextProbe(now)
	}
	if l.refusals.latest() < b.last {
		return unexplained
	}
	type end struct {
		at   int64
		odds float64
	}
	var ends []end
	for _, f := range l.fits() {
		e := end{unexplained, math.Exp(f.odds)}
		switch room, _ := l.check(f.rule, b.last); {
		case f.kind == mean:
			e.at = b.last + max(lasted, f.period/2)
		case room == 0 && f.explained > 0:
			_, due := l.check(f.rule, now)
			e.at = max(due, now+l.BlockedFor()/enough)
		}
		ends = append(ends, e)
	}
	slices.SortStableFunc(ends, func(a, b end) int { return cmp.Compare(a.at, b.at) })
	// A time scores the odds of every end up to it. An end counts for less, the longer before that time it is.
	since := l.passes.before(b.first) - 1
	probeAt, sum, most := unexplained, 0.0, 0.0
	for _, e := range ends {
		scale := math.Pow(seconds(e.at-since), 2)
		sum += e.odds * scale
		if sum/scale > most {
			probeAt, most = e.at, sum/scale
		}
	}
	// One more probe is cheap beside minutes of waiting, so a less likely rule gets one too.
	for _, e := range ends {
		if e.odds > most*unusual*unusual && e.at+minute < probeAt {
			probeAt = e.at
			break
		}
	}
	// A long period may have fitted by chance.
	return min(probeAt, now+(growth+1)*max(lasted, l.memory, second))
}

// recentGap returns the mean time between the latest passes, leaving out those before the last rest.
func (l *Limit) recentGap() int64 {
	if len(l.passes) == 0 {
		return 1
	}
	to := l.passes.latest()
	from := min(max(l.passes[max(len(l.passes)-enough, 0)].at, l.startedAt), to)
	return 1 + (to-from)/(l.passes.between(from, to)+1)
}

// recentRate stands for the rate of a limit on requests at once.
func (l *Limit) recentRate() float64 { return 1 / seconds(l.recentGap()) }
