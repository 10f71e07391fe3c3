package throttle

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/thr/thr/throttle/internal/chance"
	"github.com/thr/thr/throttle/internal/ledger"
)

const (
	// outageTimeout is how long a store that has worked is waited for, and outagePoll how often it is tried.
	outageTimeout, outagePoll = time.Minute, 200 * time.Millisecond
	// maxBatch bounds the requests of one operation, and roughly the keys of one transaction.
	maxBatch = 128
)

// A queue lets operations that arrive during a transaction share the next: a group commit.
type queue struct {
	mu      sync.Mutex
	waiting []*operation
	// sender holds a token for as long as some goroutine is making a transaction.
	sender chan struct{}
	// reached means that the store has answered before.
	reached atomic.Bool
}

// An operation is one caller's part of a transaction.
type operation struct {
	access
	ctx  context.Context
	run  func(*ledger.Ledger) error
	err  error
	done chan struct{}
}

// updateStored repeats an operation while the store is away. A store that fails on
// first contact is an error at once; one that has answered is waited for.
func (b *Budget) updateStored(ctx context.Context, a access, run func(*ledger.Ledger) error) error {
	var giveUp time.Time
	for {
		err := b.await(b.enqueue(ctx, a, run))
		if errors.Is(err, ledger.ErrNeedsKey) && !a.keyed {
			a.keyed = true
			continue
		}
		if !errors.Is(err, ErrUnavailable) || !b.queue.reached.Load() || hasPassed(a.deadline) || hasPassed(giveUp) {
			return err
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(outageTimeout)
			b.warn(fmt.Sprintf("%v; waiting up to a minute for it", err))
		}
		sleep(ctx, outagePoll)
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

func hasPassed(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }

// enqueue adds an operation to the next transaction, but starts none.
func (b *Budget) enqueue(ctx context.Context, a access, run func(*ledger.Ledger) error) *operation {
	q, op := &b.queue, &operation{access: a, ctx: ctx, run: run, done: make(chan struct{})}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.sender == nil {
		q.sender = make(chan struct{}, 1)
	}
	q.waiting = append(q.waiting, op)
	return op
}

// await returns when an operation has been sent, by this goroutine or another.
func (b *Budget) await(op *operation) error {
	q, cancelled := &b.queue, op.ctx.Done()
	for {
		select {
		case <-op.done:
			return op.err
		case q.sender <- struct{}{}:
			b.sendUnlessDone(op)
			<-q.sender
		case <-cancelled:
			// An operation that has been sent may have been granted, so its outcome is waited for.
			if len(q.take(func(other *operation) bool { return other == op })) > 0 {
				return op.ctx.Err()
			}
			cancelled = nil
		}
	}
}

// Flush saves the ends of grants that held nothing back, which otherwise follow a moment
// later. A program that exits before that leaves them listed as running for 15 s.
func (b *Budget) Flush(ctx context.Context) error {
	b.queue.mu.Lock()
	idle := len(b.queue.waiting) == 0 && len(b.queue.sender) == 0
	b.queue.mu.Unlock()
	if idle {
		return nil
	}
	return b.await(b.enqueue(ctx, access{}, func(*ledger.Ledger) error { return nil }))
}

// take removes and returns the waiting operations that are wanted.
func (q *queue) take(wanted func(*operation) bool) (taken []*operation) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = slices.DeleteFunc(q.waiting, func(op *operation) bool {
		if !wanted(op) {
			return false
		}
		taken = append(taken, op)
		return true
	})
	return taken
}

// sendUnlessDone makes one transaction of the operations that have waited longest.
func (b *Budget) sendUnlessDone(own *operation) {
	select {
	case <-own.done:
		return
	default:
	}
	// A transaction on files never blocks, so other goroutines would not otherwise get to join it.
	runtime.Gosched()
	var keys []string
	batch := b.queue.take(func(op *operation) bool {
		// Questions that recent copies may answer go apart from the rest, which would make them wait for a trip.
		fits := len(keys) < maxBatch && (op.advisory == nil) == (own.advisory == nil)
		if fits && op.keyed {
			keys = append(keys, op.keys...)
		}
		return fits
	})
	ctx := own.ctx
	if len(batch) > 1 || batch[0] != own {
		ctx = context.WithoutCancel(ctx) // one caller must not fail the others
	}
	slices.Sort(keys)
	err := b.transact(ctx, batch, slices.Compact(keys))
	if errors.Is(err, ErrUnavailable) {
		// The waiting operations fail too, so that each does not wait for a timeout of its own.
		batch = append(batch, b.queue.take(func(*operation) bool { return true })...)
	}
	for _, op := range batch {
		if err != nil {
			op.err = err
		}
		close(op.done)
	}
}

// transact runs operations on the stored records, and saves what they change.
func (b *Budget) transact(ctx context.Context, batch []*operation, keys []string) error {
	ids := make([]string, len(keys))
	for i, key := range keys {
		ids[i] = ledger.KeyID(key)
	}
	var warning string
	err := b.Store.Update(ctx, b.Name, ids, func(tx *Tx) error {
		if err := b.open().Load(tx, keys, chance.Uint64()); err != nil {
			return fmt.Errorf("budget %q: %w", b.Name, err)
		}
		tx.Advisory = true
		for _, op := range batch {
			op.err = op.ctx.Err()
			if op.err == nil {
				op.err = op.run(b.begin(op.at))
			}
			tx.Advisory = tx.Advisory && op.advisory != nil && op.advisory()
		}
		warning = b.ledger.Save()
		return nil
	})
	if err == nil || errors.Is(err, ErrNotReady) {
		b.queue.reached.Store(true)
	}
	if err == nil && warning != "" {
		b.warn(fmt.Sprintf("budget %q %s", b.Name, warning))
	}
	return err
}
