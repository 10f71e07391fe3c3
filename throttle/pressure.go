package throttle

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

func (p *PressureScale) fields(w *wire.Wire) {
	w.Ints((*int64)(&p.Sample))
	for i := range p.Thresholds {
		w.Float(&p.Thresholds[i])
	}
}

// setPressureScale takes on what a caller states of the scale, and reports whether that changed it.
func (r *root) setPressureScale(p PressureScale, now int64) bool {
	p = PressureScale{cmp.Or(p.Thresholds, r.scale.Thresholds), cmp.Or(max(p.Sample, 0), r.scale.Sample)}
	if p.Sample != r.scale.Sample {
		r.gauge.end = min(r.gauge.end, now+int64(p.Sample))
	}
	changed := p != r.scale
	r.scale = p
	return changed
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

// paceOf returns the ideal rate of the longest window.
func paceOf(g meter.Ledger, rules *listing, now int64) pace {
	i := rules.longest(now)
	if i < 0 {
		return pace{}
	}
	c, r := &g[i], g[i].Rule
	amount, span := c.Pace(now)
	p := pace{amount, span, defaultSample(r.Window.Count, r.Period), c.UsedAt(now) >= r.Capacity}
	if r.Kind == meter.Burst {
		p.sample = max(meter.Scale(min(r.Window.Count, 10), r.Period, 1), meter.Second)
	}
	return p
}

// pace returns the ideal rate of the tightest quota that a server reported,
// or else of the longest window.
func (v *view) pace(scope Scope) pace {
	if p := v.root.servers.Pace(feedback.Scope(scope), v.at.Now); p.Span > 0 {
		return pace{p.Amount, p.Span, defaultSample(p.Limit, p.Period), p.Empty}
	}
	return paceOf(v.root.counters, &v.root.rules, v.at.Now)
}

func (v *view) keyPace() pace { return paceOf(v.key.counters, &v.root.keyRules, v.at.Now) }

// keyGauge starts afresh if the limit has been set during its sample.
func (v *view) keyGauge() *gauge {
	g := &v.key.detail().gauge
	if g.start < v.root.keyRules.setAt {
		*g = gauge{}
	}
	return g
}

// gauge counts an event towards the budget's pressure, and if asked its key's.
func (v *view) gauge(costs []Cost, ofKey bool) {
	r, now := v.root, v.at.Now
	if now >= r.gauge.end {
		r.gauge.roll(now, v.pace(Scope{}), &r.scale)
	}
	if len(costs) == 0 || !r.servers.Empty() && r.servers.Pace(feedback.Scope{}, now).Span > 0 {
		r.gauge.spent += costIn(costs, "") // a server's pace is in requests
	} else {
		r.gauge.spent += r.rules.paced(costs, now)
	}
	if ofKey && v.key != nil {
		g := v.keyGauge()
		g.roll(now, v.keyPace(), &r.scale)
		g.spent += r.keyRules.paced(costs, now)
	}
}

// paced returns the cost in the ticks of the longest window.
func (l *listing) paced(costs []Cost, now int64) int64 {
	if i := l.longest(now); i >= 0 {
		return costAt(l.rules[i], costs)
	}
	return costIn(costs, "")
}

// spentByOthers counts what a server says that other clients spent within span.
func (v *view) spentByOthers(n, span int64) {
	g := &v.root.gauge
	g.roll(v.at.Now, v.pace(Scope{}), &v.root.scale)
	// Use since a report long ago is only partly recent.
	sample := g.end - g.start
	g.spent += meter.Scale(max(n, 0), sample, max(span, sample))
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
	length := cmp.Or(int64(scale.Sample), p.sample, meter.Second)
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

func (g *gauge) shift(step int64) { g.start, g.end = g.start-step, g.end-step }

func (g *gauge) fields(w *wire.Wire) {
	w.Ints(&g.start, &g.end, &g.spent)
	g.level = Level(w.Small(int(g.level), int(Critical)))
}

// pressure returns the budget's level, and the key's.
func (v *view) pressure(scope Scope) (all, key Level) {
	r, now := v.root, v.at.Now
	all = r.gauge.read(now, v.pace(scope), &r.scale)
	if v.key != nil {
		key = v.keyGauge().read(now, v.keyPace(), &r.scale)
	}
	return all, key
}

func (v *view) checkPressure(result *verdict, scope Scope, yieldAt Level) {
	all, key := v.pressure(Scope{Host: scope.Host, Credential: scope.Credential, Route: scope.Route})
	if all >= yieldAt {
		result.holdBack(v.root.gauge.end, 0, Pressured, nil)
	}
	if key >= yieldAt && result.holdBack(v.key.gauge.end, 0, Pressured, nil) {
		result.local = true
	}
}
