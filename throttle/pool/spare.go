package pool

import (
	"slices"
	"time"

	"github.com/thr/thr/throttle"
)

// spareLife is how long tasks start on the room that one answer stated.
const spareLife = 10 * time.Millisecond

// A spare is room that a Peek stated beyond the task that it was about. Like tasks
// start on it without a question, which would take a sixth of a quick HTTP request's
// time. They still take their own slots, so stale room passes no limit.
type spare struct {
	like        throttle.Request
	left, until int64
}

func (s *spare) take(req *throttle.Request, now int64) bool {
	s.left--
	return s.left >= 0 && now < s.until && req.Key == s.like.Key && req.Scope == s.like.Scope && slices.Equal(req.Costs, s.like.Costs)
}
