package learn

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/thr/thr/spec"
)

// Spec returns the limit as a spec, or "" if none is known. For a bucket, burst is what it holds.
func (l *Limit) Spec() (text string, burst int64) {
	var parts []string
	for _, r := range l.rules {
		parts = append(parts, r.String())
	}
	if r := l.longest(); r.kind == bucket || r.kind == even || r.kind == mean {
		burst = r.count
	}
	return strings.Join(parts, ","), burst
}

func (r rule) String() string {
	switch r.kind {
	case atOnce:
		return fmt.Sprintf("%d at once", r.count)
	case bucket, even, mean:
		r = roundRate(r.rate())
	}
	return spec.Window{Count: r.count, Period: max(time.Duration(r.period).Round(time.Second), time.Second)}.String()
}

// roundRate returns the nearest round rate, if that is within the error of a mean. Otherwise
// it returns the rate over the shortest period that gives it two digits.
func roundRate(rate float64) (best rule) {
	for _, period := range []int64{day, hour, minute, second} {
		if n := int64(rate * seconds(period)); n >= 10 || best.count == 0 {
			best = rule{count: max(n, 1), period: period}
		}
	}
	nearest := 1.0 / enough
	for _, r := range roundRates() {
		if off := math.Abs(math.Log(r.rate() / rate)); off < nearest-drift {
			best, nearest = r, off
		}
	}
	return best
}
