package throttle

import (
	"cmp"
	"errors"
	"time"

	"github.com/thr/thr/throttle/internal/feedback"
)

// A Level says how fast a budget is being spent, against the rate it can sustain.
type Level uint8

// The levels, from best to worst.
const (
	OK Level = iota
	Good
	Concerning
	Warning
	Critical
)

// LevelNames lists the levels, in order.
func LevelNames() []string { return []string{"ok", "good", "concerning", "warning", "critical"} }

func (l Level) String() string { return LevelNames()[l] }

// ParseLevel reads a level's name, in any letter case.
func ParseLevel(name string) (Level, error) {
	i, err := indexOf("level", name, LevelNames())
	return Level(i), err
}

// A PressureScale sets how pressure is measured. A zero field leaves the
// budget's present setting, or the default.
type PressureScale struct {
	// Thresholds are the highest ratios of actual to ideal rate that count as
	// OK, Good, Concerning and Warning. The default is 0.5, 0.7, 0.9 and 1.2.
	Thresholds [4]float64
	// Sample is the span the rate is measured over. The default is the time
	// ten events take at the ideal rate, between a second and half the period.
	Sample time.Duration
}

func (p *PressureScale) validate() error {
	t := p.Thresholds
	if rising := 0 < t[0] && t[0] < t[1] && t[1] < t[2] && t[2] < t[3]; !rising && t != [4]float64{} {
		return errors.New("pressure thresholds must be above zero, and rise")
	}
	return nil
}

func (p *PressureScale) level(ratio float64) Level {
	for i, threshold := range cmp.Or(p.Thresholds, [4]float64{0.5, 0.7, 0.9, 1.2}) {
		if ratio <= threshold {
			return Level(i)
		}
	}
	return Critical
}

// A pace is the ideal rate: amount over span. A zero span means there is none.
type pace struct {
	amount, span int64
	sample       int64 // the default
	empty        bool
}

func defaultSample(count, period int64) int64 {
	return max(min(scale(10, period, max(count, 1)), period/2), second)
}

// paceOf returns the ideal rate of the ledger's longest window.
func paceOf(g *ledger, rules listing, current ruleSet, now int64) pace {
	i := rules.longest(now, current)
	if i < 0 {
		return pace{}
	}
	c := &g.counters[i]
	r := c.rule
	left := r.count - c.usedAt(now)
	p := pace{r.count, r.period, defaultSample(r.count, r.period), left <= 0}
	switch {
	case r.mode == Burst:
		p.amount, p.sample = 1, max(scale(min(r.count, 10), r.period, 1), second)
	case r.mode != Sliding && c.mark > now:
		p.amount, p.span = left, c.mark-now
	}
	return p
}

// pace returns the ideal rate of the tightest quota that a server reported,
// or else of the longest window.
func (v *view) pace(host string) pace {
	if p := v.root.servers.Pace(feedback.Scope{Host: host}, v.at.now); p.Span > 0 {
		return pace{p.Amount, p.Span, defaultSample(p.Limit, p.Period), p.Empty}
	}
	return paceOf(&v.root.ledger, v.root.rules, v.root.policy.own, v.at.now)
}

func (v *view) keyPace() pace {
	return paceOf(&v.key.ledger, v.root.keyRules, v.root.policy.keyOwn, v.at.now)
}

// spentByOthers counts what a server says that other clients spent within span.
func (v *view) spentByOthers(n, span int64) {
	g := &v.root.gauge
	g.roll(v.at.now, v.pace(""), &v.root.policy.pressure)
	// Use since a report long ago is only partly recent.
	sample := g.end - g.start
	g.spent += scale(max(n, 0), sample, max(span, sample))
}

// A gauge measures spending one sample at a time.
type gauge struct {
	start, end int64
	spent      int64
	level      Level // where the finished samples left it
}

// measured returns the level of the current sample alone.
func (g *gauge) measured(p pace, scale *PressureScale) Level {
	switch {
	case p.empty:
		return Critical
	case p.span == 0 || g.spent == 0:
		return OK
	}
	ideal := float64(p.amount) * float64(g.end-g.start) / float64(p.span)
	// With less than two events due in a sample, one alone says nothing.
	return scale.level(float64(g.spent) / max(ideal, 2))
}

// roll finishes the samples that ended by now. Each improves at most one level.
func (g *gauge) roll(now int64, p pace, scale *PressureScale) {
	if now < g.end {
		return
	}
	length := cmp.Or(int64(scale.Sample), p.sample, second)
	quiet := (now - g.end) / length
	level := max(int64(g.measured(p, scale)), int64(g.level)-1) - quiet
	start := g.end + quiet*length
	if level <= 0 && quiet > 0 || g.end == 0 {
		start = now
	}
	*g = gauge{start: start, end: start + length, level: Level(max(level, 0))}
}

func (g *gauge) read(now int64, p pace, scale *PressureScale) Level {
	g.roll(now, p, scale)
	return max(g.level, g.measured(p, scale))
}

// pressure returns the budget's level, and the key's.
func (v *view) pressure(host string) (all, key Level) {
	r, now := v.root, v.at.now
	all = r.gauge.read(now, v.pace(host), &r.policy.pressure)
	if k := v.key; k != nil {
		key = k.gauge.read(now, v.keyPace(), &r.policy.pressure)
	}
	return all, key
}

func (v *view) checkPressure(result *verdict, host string, yieldAt Level) {
	all, key := v.pressure(host)
	if all >= yieldAt {
		result.hold(v.root.gauge.end, 0, Pressured, nil)
	}
	if key >= yieldAt && result.hold(v.key.gauge.end, 0, Pressured, nil) {
		result.local = true
	}
}
