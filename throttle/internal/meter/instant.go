// Package meter is the rate arithmetic: rules, and the counters that hold
// their state. It takes the time as an argument, and touches nothing else.
package meter

import (
	"math/bits"
	"time"
)

// Instants are nanoseconds since the Unix epoch. The two bounds keep any
// instant plus any span inside an int64.
const (
	MaxInstant = int64(6e18) // the year 2160
	MaxSpan    = int64(3e18)

	Millisecond = int64(time.Millisecond)
	Second      = int64(time.Second)
	Day         = 24 * int64(time.Hour)
)

// Instant returns t as an instant, within the bounds.
func Instant(t time.Time) int64 {
	return min(max(t.Unix(), 0), MaxInstant/Second)*Second + int64(t.Nanosecond())
}

// Time is the reverse of Instant.
func Time(instant int64) time.Time { return time.Unix(0, instant) }

// Scale returns a*b/c rounded up, and at most MaxSpan.
func Scale(a, b, c int64) int64 {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	if hi >= uint64(c) {
		return MaxSpan
	}
	q, rem := bits.Div64(hi, lo, uint64(c))
	return int64(min(q, uint64(MaxSpan)) + min(rem, 1))
}

// A Moment is when a decision happens. A remote store knows that only within
// a range: old events expire by Now, and the new one is dated Late.
type Moment struct{ Now, Late int64 }
