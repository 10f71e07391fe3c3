package learn

import "github.com/thr/thr/throttle/internal/meter"

const (
	second = meter.Second
	minute = 60 * second
	hour   = 60 * minute
	day    = meter.Day
)

// roundPeriods are those that people choose, shortest first.
var roundPeriods = []int64{second, 10 * second, minute, 15 * minute, hour, day}

const (
	// jitter is how much the time to reach a server varies. Requests that go closer together may arrive in any order.
	jitter = 25 * meter.Millisecond
	// drift is the share of a period by which a server's count of it may be off, as after a slow first connection.
	drift = 0.005
	// waitGrowth multiplies the waits between probes. A dozen such waits span a day.
	// It multiplies the passes between tests too.
	waitGrowth = 3
	// enough passes give a mean that one more or less changes by only 5%.
	enough = 20
	// under is the share of the mean to send at. It leaves room for late timers.
	under = 0.98
	// agreement is the ratio within which two means are the same: twice the error of either.
	agreement = 1.1
	// rarely is once in so many requests. A lone refusal that is as rare is ignored, and
	// a test may waste that share of the time, which is no more than under gives up.
	rarely = 50
	// longestCalm is the most passes between tests, so that a lifted limit is noticed in a few hundred.
	longestCalm = 500
	// early is the share of its period by which a request tests a window. An error that is smaller costs little.
	early = 0.125
	// farOff is a ratio that a wait which ran too long cannot explain, since it is above waitGrowth.
	// A pace that is so far above its rate has no limit, and a pause so far above the usual is a rest.
	farOff = 4
	// maxPoints bounds a history, since every request rewrites the record.
	maxPoints = 256
)
