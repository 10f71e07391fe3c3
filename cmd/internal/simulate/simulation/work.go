package simulation

import (
	"context"

	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool/lanes"
)

// work is the items that hold places. All run equally long, so they end in the order they began.
type work struct {
	running []job
	ends    map[string][]int64 // of each key's jobs
}

type job struct {
	ends  int64
	key   string
	grant *throttle.Grant
	entry *lanes.Entry[waiter] // nil without a queue
}

func (w *work) begin(j job) {
	if w.ends == nil {
		w.ends = map[string][]int64{}
	}
	w.running, w.ends[j.key] = append(w.running, j), append(w.ends[j.key], j.ends)
}

func (w *work) nextEnd() int64 {
	if len(w.running) == 0 {
		return lanes.Never
	}
	return w.running[0].ends
}

// freedAt returns when the place that d refused comes free.
func (w *work) freedAt(key string, d *throttle.Decision) int64 {
	if ends := w.ends[key]; d.Local && len(ends) > 0 {
		return ends[0]
	}
	return w.nextEnd()
}

// endWork frees the places of the work that has finished by now.
func (r *Run) endWork(ctx context.Context) error {
	for w := &r.work; w.nextEnd() <= r.now; {
		j := w.running[0]
		if err := r.Timeline.reach(ctx, j.ends-1); err != nil {
			return err
		}
		w.running, w.ends[j.key] = w.running[1:], w.ends[j.key][1:]
		if len(w.ends[j.key]) == 0 {
			delete(w.ends, j.key)
		}
		if j.entry != nil {
			r.queue.End(j.entry)
		}
		if err := j.grant.End(ctx); err != nil {
			return err
		}
	}
	return nil
}
