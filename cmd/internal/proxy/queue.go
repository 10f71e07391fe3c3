package proxy

import (
	"context"
	"errors"
	"time"

	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

// queueGrace is how long past its deadline a request may wait for a worker.
const queueGrace = 100 * time.Millisecond

// A visit stands for one request in the pool. The work itself stays in the
// server's goroutine, which ReverseProxy needs in order to abort a response.
type visit struct {
	turn chan turn
	done chan struct{}
}

type task = pool.Task[*visit]

// A turn is what the pool decides for a request: to run it, or the reason not to.
type turn struct {
	run     bool
	reason  pool.Reason
	refusal throttle.Decision
	// err is the limiter's, if it could not decide.
	err error
}

func newPool(ctx context.Context, settings pool.Settings) *pool.Pool[*visit] {
	settings.MaxWait = nil // it runs from arrival, so each request brings its own
	return pool.New(ctx, pool.Config[*visit]{
		Settings: settings, Start: pool.Due, Independent: true,
		Run: func(t *task) pool.Next {
			t.Value.turn <- turn{run: true}
			<-t.Value.done
			return pool.Next{}
		},
		NotRun: func(t *task, reason pool.Reason, d throttle.Decision) {
			t.Value.turn <- turn{reason: reason, refusal: d, err: t.Err}
		},
	})
}

// await queues the task until its turn comes or ctx ends.
// After a turn to run, the caller closes t.Value.done.
func (h *handler) await(ctx context.Context, t *task) turn {
	t.Value = &visit{make(chan turn, 1), make(chan struct{})}
	err := h.pool.Submit(t)
	if errors.Is(err, pool.ErrStopped) {
		return turn{reason: pool.Stopped}
	}
	if err != nil {
		return turn{err: err}
	}
	select {
	case got := <-t.Value.turn:
		return got
	case <-ctx.Done():
	}
	if h.pool.Withdraw(t) {
		return turn{reason: pool.Late}
	}
	return <-t.Value.turn
}
