package learn

import (
	"math"
	"slices"
	"sort"

	"github.com/thr/thr/throttle/internal/meter"
)

// A kind is a way in which a server may count.
type kind int64

const (
	sliding  kind = iota
	fixed         // starts afresh on the clock
	weighted      // fixed, plus the share of the window before that is within a period
	counting      // weighted, and refusals count too
	anchored      // counting, from the first request and not on the clock
)

// A window is a limit that a server may have.
type window struct {
	kind          kind
	count, period int64
}

func (w window) rate() float64 { return float64(w.count) / seconds(w.period) }

// doubt is how far the server's idea of when the window starts may be from ours.
func (w window) doubt() int64 { return jitter + int64(drift*float64(w.period)) }

// held returns how many of h's events up to end the window holds at now, if the server's clock is ahead by skew.
func (l *Limit) held(w window, h history, now, end, skew int64) float64 {
	if w.kind == sliding {
		return float64(h.between(now+skew-w.period, end))
	}
	start := now - (now+skew)%w.period
	if w.kind == anchored {
		start = now - (now+skew+w.period-l.startedAt%w.period)%w.period
	}
	// A clock that is ahead gives the window before less weight, so its doubtful events are left out too.
	before, weight := start-w.period+2*skew, float64(start+w.period-now)/float64(w.period)
	if w.kind == anchored {
		start, before = l.keepWhole(w, start), l.keepWhole(w, before)
	}
	n := float64(h.between(start, end))
	if w.kind != fixed {
		n += weight * float64(h.between(before, start))
	}
	return n
}

// keepWhole moves an edge to before the first request, if it is no later than doubt allows. That request opened the window.
func (l *Limit) keepWhole(w window, edge int64) int64 {
	if edge <= l.startedAt+w.doubt() {
		return l.startedAt - 1
	}
	return edge
}

// load returns the least and the most that w may hold at now, of the passes up to end.
func (l *Limit) load(w window, now, end int64) (least, most int64) {
	a, b := l.held(w, l.passes, now, end, w.doubt()), l.held(w, l.passes, now, end, -w.doubt())
	if w.kind >= counting {
		a += l.held(w, l.refusals, now, min(now, end)-1, w.doubt())
		b += l.held(w, l.refusals, now, min(now, end)-1, -w.doubt())
	}
	return int64(min(a, b)), int64(max(a, b))
}

// room returns how many more requests w surely takes at now.
func (l *Limit) room(w window, now int64) int64 {
	_, most := l.load(w, now, meter.MaxInstant)
	return w.count - most
}

// due returns when w has room, from now on.
func (l *Limit) due(w window, now int64) int64 {
	const step = meter.Millisecond
	steps := sort.Search(int((2*w.period+w.doubt())/step), func(i int) bool { return l.room(w, now+int64(i)*step) > 0 })
	return now + int64(steps)*step
}

// fit finds the count of a window that would have refused at those times, and
// passed all that passed since. Each refusal lowers the most that it can hold, and
// each pass raises the least.
func (l *Limit) fit(k kind, period int64, refusals history, since int64) (w window, fits bool) {
	w = window{kind: k, period: period}
	least, _ := l.load(w, l.passedAt, l.passedAt)
	least = max(least, 1)
	most := int64(math.MaxInt64)
	for i := len(refusals) - 1; i >= 0 && least <= most; i-- {
		_, held := l.load(w, refusals[i].at, refusals[i].at+jitter)
		most = min(most, held)
	}
	from, to := l.passes.after(min(since, refusals[0].at-period)), l.passes.after(max(l.passedAt, l.block.first-1))
	for i := to - 1; i >= from && least <= most; i-- {
		held, _ := l.load(w, l.passes[i].at, l.passes[i].at)
		least = max(least, held)
	}
	w.count = roundest(least, most)
	return w, least <= most
}

// roundest returns the number from least to most that people would most likely choose.
func roundest(least, most int64) int64 {
	for unit := int64(1e9); unit > 1; unit /= 10 {
		for _, step := range []int64{unit, unit / 2} {
			if n := (least + step - 1) / step * step; n <= most {
				return n
			}
		}
	}
	return least
}

// fitRound returns the shortest window of a round period that explains the refusals, if any does.
func (l *Limit) fitRound(refusals history) []window {
	for _, period := range roundPeriods {
		for k := range anchored + 1 {
			w, fits := l.fit(k, period, refusals, l.startedAt)
			if fits && w.count > 1 && l.plausible(w) {
				return []window{w}
			}
		}
	}
	return nil
}

// plausible reports whether the server has been seen to refuse for long enough to have w.
// An anchored window refuses for a whole period, and any other may be met just before it has room.
func (l *Limit) plausible(w window) bool {
	if w.kind == anchored {
		return w.period <= max(farOff*l.memory, second)
	}
	return w.period <= max(enough*l.memory, second)
}

// fitAny returns a sliding window of any period that explains every refusal, if one does.
// It errs on the short side, since a refusal costs less than waiting too long.
func (l *Limit) fitAny() []window {
	var fitting []window
	for period := second; period <= min(farOff*l.memory, day); period += period / rarely {
		if w, fits := l.fit(sliding, period, l.refusals, l.startedAt); fits && w.count > 1 {
			fitting = append(fitting, w)
		}
	}
	if len(fitting) == 0 {
		return nil
	}
	return []window{fitting[len(fitting)/waitGrowth]}
}

// fitOne returns a window that explains every refusal, if one does.
func (l *Limit) fitOne() []window {
	if len(l.refusals) == 0 || l.passedAt <= l.refusals[0].at+jitter {
		return nil // any long period fits until the server has been seen to recover
	}
	if round := l.fitRound(l.refusals); round != nil {
		return round
	}
	return l.fitAny()
}

// fitWindows returns one or two windows that explain every refusal, if any do.
func (l *Limit) fitWindows() []window {
	if one := l.fitOne(); one != nil {
		return one
	}
	return l.fitSecond()
}

// fitSecond returns the first window, and a longer one that explains the refusals which the first does not.
func (l *Limit) fitSecond() []window {
	if len(l.windows) == 0 {
		return nil
	}
	first := l.windows[0]
	rest := slices.DeleteFunc(slices.Clone(l.refusals), func(r point) bool {
		_, held := l.load(first, r.at, r.at+jitter)
		return held >= first.count
	})
	if len(rest) == 0 || l.memory < first.period || l.passedAt <= rest[0].at+jitter {
		return nil
	}
	if longer := l.fitRound(rest); longer != nil && longer[0].period > first.period {
		return []window{first, longer[0]}
	}
	return nil
}
