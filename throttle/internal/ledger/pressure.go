package ledger

import (
	"cmp"
	"errors"
	"time"

	"github.com/thr/thr/throttle/internal/feedback"
	"github.com/thr/thr/throttle/internal/meter"
	"github.com/thr/thr/throttle/internal/wire"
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

func (l Level) String() string {
	return [...]string{"ok", "good", "concerning", "warning", "critical"}[l]
}

// A PressureScale sets how pressure is measured. A zero field means the default.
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

func (p *PressureScale) fields(w *wire.Wire) {
	w.Ints((*int64)(&p.Sample))
	for i := range p.Thresholds {
		w.Float(&p.Thresholds[i])
	}
}

// A pace is the ideal rate: amount over span. A zero span means there is none.
// Amounts here and in gauges are in the ticks of the longest window.
type pace struct {
	amount, span int64
	sample       int64 // the default
	empty        bool
}

func defaultSample(count, period int64) int64 {
	return max(min(meter.Scale(10, period, max(count, 1)), period/2), meter.Second)
}

// pace returns the ideal rate of the tightest quota that a server reported,
// or else of the longest window.
func (l *Ledger) pace(a *account, scope feedback.Scope) pace {
	now := l.at.Now
	if p := l.root.servers.Pace(scope, now); p.Span > 0 && !a.perKey {
		return pace{p.Amount, p.Span, defaultSample(p.Limit, p.Period), p.Empty}
	}
	r := l.rulesOf(a.perKey).longest(now)
	if r == nil || a.counters.Of(r.ID) == nil {
		return pace{}
	}
	c := a.counters.Of(r.ID)
	amount, span := meter.Pace(c, now)
	p := pace{amount, span, defaultSample(r.Window.Count, r.Period), c.UsedAt(now) >= r.Capacity}
	if r.Kind == meter.Burst {
		p.sample = max(meter.Scale(min(r.Window.Count, 10), r.Period, 1), meter.Second)
	}
	return p
}

// gaugeOf returns an account's gauge, in the sample that holds the present.
func (l *Ledger) gaugeOf(a *account, scope feedback.Scope) *gauge {
	g := &a.gauge
	if g.start < max(l.root.keyRules.setAt, a.rules.setAt) {
		*g = gauge{} // its sample was measured against an earlier limit
	}
	if l.at.Now >= g.end {
		g.roll(l.at.Now, l.pace(a, scope), &l.root.scale)
	}
	return g
}

// addPressure counts an event towards an account's pressure.
func (l *Ledger) addPressure(a *account, costs []Cost) {
	amount := CostIn(costs, "")
	// A server's pace is in requests.
	if len(costs) > 0 && (a.perKey || l.root.servers.Pace(feedback.Scope{}, l.at.Now).Span == 0) {
		if r := l.rulesOf(a.perKey).longest(l.at.Now); r != nil {
			amount = ticksIn(r, costs)
		}
	}
	l.gaugeOf(a, feedback.Scope{}).spent += amount
}

// spentByOthers counts what a server says that other clients spent within span.
func (l *Ledger) spentByOthers(n, span int64) {
	g := l.gaugeOf(&l.root.account, feedback.Scope{})
	// Use since a report long ago is only partly recent.
	sample := g.end - g.start
	g.spent += meter.Scale(max(n, 0), sample, max(span, sample))
}

// pressure returns an account's level.
func (l *Ledger) pressure(a *account, scope feedback.Scope) Level {
	g := l.gaugeOf(a, scope)
	return max(g.level, g.measured(l.pace(a, scope), &l.root.scale))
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
	length := cmp.Or(max(int64(scale.Sample), 0), p.sample, meter.Second)
	quiet := (now - g.end) / length
	level := max(int64(g.measured(p, scale)), int64(g.level)-1) - quiet
	start := g.end + quiet*length
	if level <= 0 && quiet > 0 || g.end == 0 {
		start = now
	}
	*g = gauge{start: start, end: start + length, level: Level(max(level, 0))}
}

func (g *gauge) fields(w *wire.Wire) {
	w.Ints(&g.start, &g.end, &g.spent)
	wire.Enum(w, &g.level, Critical)
}
