package learn

import "github.com/thr/thr/throttle/internal/meter"

const (
	second = meter.Second
	minute = 60 * second
	hour   = 60 * minute
	day    = meter.Day
)

// roundPeriods and roundCounts are those that people choose. A count may have more zeros.
var (
	roundPeriods = []int64{second, 10 * second, minute, 5 * minute, 15 * minute, hour, day}
	roundCounts  = []int64{1, 2, 3, 4, 5, 6, 8, 12, 15, 25}
)

const (
	// jitter is how much the time to reach a server varies. Requests that go closer together may arrive in any order.
	jitter = 25 * meter.Millisecond
	// drift is the share of a period by which a server's count of it may be off, as after a slow first connection.
	drift = 0.005
	// growth multiplies a guess that has proved too small. A dozen such steps reach from a second to a day.
	growth = 3
	// enough is how many passes give a mean that one pass more or less changes by only 5%.
	enough = 20
	// rarely stands for once in fifty: a margin or a test may waste at most 2%.
	rarely = 50
	// longestUntested is the most requests between tests, so that a lifted limit is noticed in a few hundred.
	longestUntested = 500
	// early is how early a test goes, as a share of the period. A smaller error in the period costs little.
	early = 0.125
	// unusual is the odds of a kind of rule against the next simpler kind.
	unusual = 1.0 / 3
	// surprise is how unlikely it is that a limit changes between two blocks, as a logarithm: about 1 in 150.
	surprise = 5.0
	// maxPoints bounds a history, since every request rewrites the record.
	maxPoints = 256
)
