package throttle

import (
	"time"

	"github.com/thr/thr/throttle/internal/feedback"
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
	return feedback.Backoff(r.failures), r.within(r.failures, r.Failed)
}

// AfterRefusal reports whether to try again. The budget, once it has observed
// the refusal, does the waiting.
func (r *Retries) AfterRefusal(*Grant) bool {
	r.refusals++
	return r.within(r.refusals, r.Limited)
}

func (r *Retries) within(n, most int) bool {
	return n <= most && r.failures+r.refusals <= max(r.Failed, r.Limited)
}
