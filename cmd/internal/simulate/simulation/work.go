package simulation

import (
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool/lanes"
)

// A job is an item that holds a place. All run equally long, so they end in the order they began.
type job struct {
	ends  int64
	key   string
	grant *throttle.Grant
	entry *lanes.Entry[waiter] // nil without a queue
}

func (r *Run) nextEnd() int64 {
	if len(r.running) == 0 {
		return lanes.Never
	}
	return r.running[0].ends
}

// endWork frees the places of the work that has finished by now.
func (r *Run) endWork() {
	for r.nextEnd() <= r.now {
		j := r.running[0]
		r.Timeline.reach(j.ends - 1)
		r.running, r.endsByKey[j.key] = r.running[1:], r.endsByKey[j.key][1:]
		if len(r.endsByKey[j.key]) == 0 {
			delete(r.endsByKey, j.key)
		}
		if j.entry != nil {
			r.queue.End(j.entry)
		}
		r.fail(j.grant.End(r.ctx))
	}
}
