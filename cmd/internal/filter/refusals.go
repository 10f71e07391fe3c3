package filter

import (
	"context"
	"math"
	"time"

	"github.com/thr/thr/throttle"
)

// maxRefusals bounds memory. Forgetting a refusal only costs a question to the limiter.
const maxRefusals = 1 << 17

// refusals lets a flood of lines be dropped without a question for each.
type refusals struct {
	ofKey map[string]refusal
	// probe is the first request that was refused, and revision the budget's at the time.
	probe    throttle.Request
	revision int64
	// These are wall times in nanoseconds. now is that of the batch.
	now, checkedAt int64
}

type refusal struct {
	until int64
	count func()
}

// drop counts a line of the key as dropped, and reports true, if the key is still refused.
func (rs *refusals) drop(key string) bool {
	r := rs.ofKey[key]
	if rs.now >= r.until {
		return false
	}
	r.count()
	return true
}

// dropRefused counts a line that d has refused. If the key's later lines are sure
// to cost the same, they are refused until the same time.
func (f *filter) dropRefused(req throttle.Request, d *throttle.Decision) {
	rs := &f.refusals
	r := refusal{until: rs.now + int64(d.Wait), count: f.Progress.DropCounter(req.Key, d.Cause)}
	r.count()
	if !f.prices.Fixed() {
		return
	}
	if d.Final {
		r.until = math.MaxInt64
	}
	if rs.ofKey == nil || len(rs.ofKey) >= maxRefusals {
		*rs = refusals{ofKey: map[string]refusal{}, probe: req, revision: d.Revision, now: rs.now, checkedAt: rs.now}
	}
	rs.ofKey[req.Key] = r
}

// refresh reads the clock. Now and then it also asks whether a reset, a new limit
// or a refund may have shortened the refusals, and forgets them if so.
func (rs *refusals) refresh(ctx context.Context, l *throttle.Limiter) {
	rs.now = time.Now().UnixNano()
	if rs.ofKey == nil || time.Duration(rs.now-rs.checkedAt).Abs() < throttle.Recheck {
		return
	}
	rs.checkedAt = rs.now
	// An error comes again when the next line is asked about.
	if d, err := l.Peek(ctx, rs.probe); err != nil || d.Revision != rs.revision {
		rs.ofKey = nil
	}
}
