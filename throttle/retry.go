package throttle

import (
	"math/rand/v2"
	"time"
)

// Retries says how often one piece of work may be tried again, and counts the
// tries. Copy it for each piece.
type Retries struct {
	// Failed is the most retries after failures, and Limited the most after
	// refusals for rate. Together they never pass the greater of the two.
	Failed, Limited int

	failures, refusals int
}

// AfterFailure reports whether to try again, and how long to wait first.
func (r *Retries) AfterFailure() (wait time.Duration, again bool) {
	r.failures++
	return backoff(r.failures), r.within(r.failures, r.Failed)
}

// AfterRefusal reports whether to try again. The budget, once it has observed
// the refusal, does the waiting.
func (r *Retries) AfterRefusal() bool {
	r.refusals++
	return r.within(r.refusals, r.Limited)
}

func (r *Retries) within(n, most int) bool {
	return n <= most && r.failures+r.refusals <= max(r.Failed, r.Limited)
}

// backoff returns the wait after so many failures in a row: half a second,
// doubling up to a minute, plus up to a quarter of that at random.
func backoff(failures int) time.Duration {
	d := min(time.Second/2<<min(max(failures-1, 0), 8), time.Minute)
	return d + rand.N(d/4)
}
