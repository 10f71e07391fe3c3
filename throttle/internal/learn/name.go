package learn

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/thr/thr/spec"
)

// Spec returns the limit as a spec, or "" if none is known. For a bucket, burst is what it holds.
func (l *Limit) Spec() (text string, burst int64) {
	switch {
	case l.places.limit > 0:
		return fmt.Sprintf("%d at once", l.places.limit), 0
	case l.rate > 0:
		return roundRate(l.rate).String(), max(l.burst, 1)
	}
	var parts []string
	for _, w := range l.windows {
		parts = append(parts, w.String())
	}
	return strings.Join(parts, ","), 0
}

// roundRate returns the window with the roundest count whose rate agrees with a mean, which errs low.
func roundRate(mean float64) (best window) {
	fewest := int64(math.MaxInt64)
	for _, period := range []int64{second, minute, hour, day} {
		count := mean * seconds(period)
		least, most := int64(math.Ceil(count*under)), int64(count*agreement)
		n := roundest(least, most)
		digits := n
		for digits%10 == 0 {
			digits /= 10
		}
		// A short period with a small count is likelier than a long one with a count that happens to be round.
		if odd := digits * int64(len(strconv.FormatInt(n, 10))); least <= most && odd < fewest {
			best, fewest = window{count: n, period: period}, odd
		}
		if count >= rarely {
			break // a longer period would only add zeros
		}
	}
	if best.count == 0 {
		return window{count: 1, period: spanOf(1 / mean)}
	}
	return best
}

func (w window) String() string {
	return spec.Window{Count: w.count, Period: max(time.Duration(w.period).Round(time.Second), time.Second)}.String()
}
