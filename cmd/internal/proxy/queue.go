package proxy

import (
	"context"
	"time"

	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

// queueGrace is how long past its deadline a request may wait for a worker.
const queueGrace = 100 * time.Millisecond

// A visit stands for one request in the pool. The work itself stays in the
// server's goroutine, which ReverseProxy needs in order to abort a response.
type visit struct {
	// turn delivers nil if the request may run.
	turn chan *refusal
	done chan struct{}
}

type task = pool.Task[visit]

// A refusal is why a request got no slot. err is the limiter's, if it could not decide.
type refusal struct {
	throttle.Decision
	reason pool.Reason
	err    error
}

func newPool(ctx context.Context, settings pool.Settings) *pool.Pool[visit] {
	settings.MaxWait = nil // it runs from arrival, so each request brings its own
	return pool.New(ctx, pool.Config[visit]{
		Settings: settings, Start: pool.Due, Independent: true,
		Run: func(t *task) pool.Next {
			t.Value.turn <- nil
			<-t.Value.done
			return pool.Next{}
		},
		NotRun: func(t *task, reason pool.Reason, d throttle.Decision) { t.Value.turn <- &refusal{d, reason, t.Err} },
	})
}

// await queues the task until its turn comes or ctx ends. Unless it is refused, the caller closes t.Value.done.
func (h *handler) await(ctx context.Context, t *task) (no *refusal) {
	t.Value = visit{make(chan *refusal, 1), make(chan struct{})}
	if err := h.pool.Submit(t); err != nil {
		return &refusal{err: err}
	}
	defer context.AfterFunc(ctx, func() {
		if h.pool.Withdraw(t) {
			t.Value.turn <- &refusal{}
		}
	})()
	no = <-t.Value.turn
	if no != nil && no.Wait == 0 && !no.Final && no.err == nil {
		// The request never reached the budget, which alone knows when to come back.
		t.Request.Deadline = time.Now()
		no.Decision, no.err = h.Pool.Limiter.Peek(context.WithoutCancel(ctx), t.Request)
	}
	return no
}
