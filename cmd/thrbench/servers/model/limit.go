// Package model holds rate-limited servers for thr to be measured against. It
// shares no code with thr. Times are in seconds since the Unix epoch.
package model

import "math"

// A Kind is a way to count requests.
type Kind string

// The kinds.
const (
	Sliding Kind = "sliding"
	Fixed   Kind = "fixed"
	Bucket  Kind = "bucket"
	AtOnce  Kind = "at once"
)

// A Limit is Count in each Period. Under AtOnce, Period is how long a request runs.
type Limit struct {
	Kind          Kind
	Count, Period float64
	// Tokens means that a request costs its tokens, rather than 1.
	Tokens bool

	log   []entry // Sliding and AtOnce
	used  float64
	since float64
}

type entry struct{ at, cost float64 }

// advance lets go of what no longer counts, for a limit scaled by scale.
func (l *Limit) advance(now, scale float64) {
	switch l.Kind {
	case Sliding, AtOnce:
		for len(l.log) > 0 && l.log[0].at+l.Period <= now {
			l.used, l.log = l.used-l.log[0].cost, l.log[1:]
		}
	case Fixed:
		if start := math.Floor(now/l.Period) * l.Period; start > l.since {
			l.used, l.since = 0, start
		}
	case Bucket:
		l.used, l.since = min(max(l.used-(now-l.since)*l.size(scale)/l.Period, 0), l.size(scale)), now
	}
}

func (l *Limit) size(scale float64) float64 { return math.Ceil(l.Count * scale) }

func (l *Limit) left(scale float64) float64 { return l.size(scale) - l.used }

func (l *Limit) spend(now, cost float64) {
	if l.used += cost; l.Kind == Sliding || l.Kind == AtOnce {
		l.log = append(l.log, entry{now, cost})
	}
}

// roomAt returns when cost will fit.
func (l *Limit) roomAt(now, cost, scale float64) float64 {
	short := cost - l.left(scale)
	switch {
	case short <= 0:
		return now
	case l.Kind == Fixed:
		return l.since + l.Period
	case l.Kind == Bucket:
		return now + short*l.Period/l.size(scale)
	}
	for _, e := range l.log {
		if short -= e.cost; short <= 0 {
			return e.at + l.Period
		}
	}
	return now + l.Period
}

// resetAt returns what such a server reports as its reset: when a bucket is
// full, a fixed window ends, or the oldest request leaves a sliding one.
func (l *Limit) resetAt(now, scale float64) float64 {
	switch {
	case l.Kind == Bucket:
		return now + l.used*l.Period/l.size(scale)
	case l.Kind == Fixed:
		return l.since + l.Period
	case len(l.log) > 0:
		return l.log[0].at + l.Period
	}
	return now
}
