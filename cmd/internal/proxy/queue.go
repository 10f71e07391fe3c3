package proxy

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

const (
	// queueGrace is how long past its deadline a request may wait for a worker.
	queueGrace = 100 * time.Millisecond
	// noDeadline stands in for none: a refusal ends only the task that has a
	// deadline of its own, and otherwise its whole lane.
	noDeadline = 100 * 365 * 24 * time.Hour
)

// A visit is one request's place in the pool. The work itself stays in the
// server's goroutine, which ReverseProxy needs in order to abort a response.
type visit struct {
	turn chan turn
	done chan struct{}
}

type task = pool.Task[*visit]

// A turn is the pool's answer: go, or the reason not to.
type turn struct {
	run     bool
	reason  pool.Fate
	refusal throttle.Decision
}

// A queue gives requests their turns. A pool stops when the store fails, so
// the queue then starts another.
type queue struct {
	ctx      context.Context
	settings pool.Settings
	// failed is told why a pool stopped.
	failed func(error)

	mu      sync.Mutex
	current *pool.Pool[*visit]
	stopped bool
}

// running returns a pool that takes requests, unless the queue has been stopped.
func (q *queue) running() *pool.Pool[*visit] {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.current != nil && (q.stopped || !isClosed(q.current.Stopping())) {
		return q.current
	}
	settings := q.settings
	settings.MaxWait = nil // it runs from arrival, so each request brings its own
	p := pool.New(q.ctx, pool.Config[*visit]{
		Settings: settings, Start: pool.Due,
		Run: func(t *task) pool.Next {
			t.Value.turn <- turn{run: true}
			<-t.Value.done
			return pool.Next{}
		},
		NotRun: func(t *task, reason pool.Fate, d throttle.Decision) {
			t.Value.turn <- turn{reason: reason, refusal: d}
		},
	})
	go func() {
		<-p.Stopping()
		if err := p.Wait(); err != nil {
			q.failed(err)
		}
	}()
	q.current = p
	return p
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// stop turns away all that waits, and all that comes later.
func (q *queue) stop() {
	q.running()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.stopped = true
	q.current.Stop()
}

// await queues the task until its turn comes, its deadline passes or ctx ends.
// After a turn to run, the caller closes t.Value.done.
func (q *queue) await(ctx context.Context, t *task) (turn, error) {
	var timeUp <-chan time.Time
	if t.Request.Deadline.IsZero() {
		t.Request.Deadline = time.Now().Add(noDeadline)
	} else {
		timeUp = time.After(time.Until(t.Request.Deadline) + queueGrace)
	}
	t.Value = &visit{make(chan turn, 1), make(chan struct{})}
	p := q.running()
	if err := p.Submit(t); errors.Is(err, pool.ErrStopped) {
		return turn{reason: pool.Stopped}, nil
	} else if err != nil {
		return turn{}, err
	}
	select {
	case answer := <-t.Value.turn:
		return answer, nil
	case <-timeUp:
	case <-ctx.Done():
	}
	if !p.Withdraw(t) {
		return <-t.Value.turn, nil
	}
	if isClosed(p.Stopping()) {
		return turn{reason: pool.Stopped}, nil
	}
	return turn{reason: pool.Late}, nil
}
