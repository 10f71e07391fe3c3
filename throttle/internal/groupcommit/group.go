// Package groupcommit lets updates of one budget that arrive together share
// one trip to the store.
package groupcommit

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"

	"github.com/thr/thr/throttle"
)

const maxBatch = 128

// An Update is one caller's part of a batch.
type Update struct {
	Key string
	// Next is the caller's next update, which is saved along with this one or not at all.
	Next *Update

	ctx    context.Context
	decide func(*throttle.Tx) error
	tx     throttle.Tx
	err    error
	retry  bool
	// wake says true when the update is done, and false when it is to send.
	wake chan bool
}

// Apply decides on top of the updates before it, which left their root in
// shared and this key's record in key. It reports which of the two it changed,
// and may be called again.
func (u *Update) Apply(shared *throttle.Tx, key *throttle.Record) (rootChanged, keyChanged bool) {
	tx := &u.tx
	*tx = throttle.Tx{Now: shared.Now, Latest: shared.Latest, Root: shared.Root, Key: *key}
	tx.Root.Save, tx.Key.Save = false, false
	if u.err = u.ctx.Err(); u.err == nil {
		u.err = u.decide(tx)
	}
	if u.err != nil || !tx.Root.Save {
		return false, false
	}
	shared.Removed = tx.Removed
	if shared.Root, shared.Durable = tx.Root, shared.Durable || tx.Durable; tx.Key.Save {
		*key = tx.Key
	}
	return true, tx.Key.Save
}

// Retry puts the updates first in the next batch, where newcomers join them.
func Retry(updates []*Update) {
	for _, u := range updates {
		u.retry = true
	}
}

// Fail makes err the result of the updates.
func Fail(updates []*Update, err error) {
	for _, u := range updates {
		u.err = err
	}
}

// A Group sends one batch at a time. Set Send before the first use.
type Group struct {
	// Send applies and saves a batch, and calls Retry or Fail on what it could not save.
	Send func(context.Context, []*Update)

	// Gather, if set, is called before a batch is taken, and may wait for more updates to join it.
	Gather func()

	mu      sync.Mutex
	waiting []*Update
	busy    bool
	shared  bool // the last batch held several updates
}

// Do returns when the update has been sent, by this goroutine or another.
func (g *Group) Do(ctx context.Context, key string, decide func(*throttle.Tx) error) error {
	u := updates.Get().(*Update)
	defer updates.Put(u)
	*u = Update{Key: key, ctx: ctx, decide: decide}
	return g.do(u)
}

var updates = sync.Pool{New: func() any { return new(Update) }}

// DoEach is Do for an update of each key, linked by Next. There must be at least one.
func (g *Group) DoEach(ctx context.Context, keys []string, decide func(i int, tx *throttle.Tx)) error {
	var first *Update
	// The first looks at ctx for all, so that all are decided or none.
	rest := context.WithoutCancel(ctx)
	for i, key := range slices.Backward(keys) {
		first = &Update{Key: key, Next: first, ctx: rest, decide: func(tx *throttle.Tx) error {
			if first.err == nil {
				decide(i, tx)
			}
			return nil
		}}
	}
	first.ctx = ctx
	return g.do(first)
}

func (g *Group) do(u *Update) error {
	g.mu.Lock()
	g.waiting = append(g.waiting, u)
	if g.busy {
		u.wake = make(chan bool, 1)
		g.mu.Unlock()
		if g.await(u) {
			return u.err
		}
		g.mu.Lock()
	}
	defer g.mu.Unlock()
	g.busy = true
	for again := true; again; {
		batch, ctx := g.takeLocked(), u.ctx
		g.mu.Unlock()
		if len(batch) > 1 {
			ctx = context.WithoutCancel(ctx) // one caller must not fail the others
		}
		g.Send(ctx, batch)
		g.mu.Lock()
		again = u.retry
		g.finishLocked(batch, u)
	}
	if g.busy = len(g.waiting) > 0; g.busy {
		g.waiting[0].wake <- false
	}
	return u.err
}

// takeLocked returns the next batch. Its sender is first in it.
func (g *Group) takeLocked() []*Update {
	if g.Gather != nil {
		g.mu.Unlock()
		g.Gather()
		g.mu.Lock()
	}
	if g.shared {
		// Callers that were just answered are about to ask again, and can share this trip.
		g.mu.Unlock()
		runtime.Gosched()
		g.mu.Lock()
	}
	n := min(len(g.waiting), maxBatch)
	batch := g.waiting[:n:n]
	g.waiting, g.shared = g.waiting[n:], n > 1
	return batch
}

// finishLocked wakes the updates that are done, and queues the others again.
func (g *Group) finishLocked(batch []*Update, sender *Update) {
	if last := batch[len(batch)-1]; !last.retry && errors.Is(last.err, throttle.ErrUnavailable) {
		// Those behind have waited as long, and need not each find out in turn.
		Fail(g.waiting, last.err)
		batch, g.waiting = append(batch, g.waiting...), nil
	}
	var retried []*Update
	for _, u := range batch {
		switch {
		case u.retry:
			u.retry, retried = false, append(retried, u)
		case u != sender:
			u.wake <- true
		}
	}
	if retried != nil {
		g.waiting = append(retried, g.waiting...)
	}
}

// await reports whether u is done, rather than next to send.
func (g *Group) await(u *Update) bool {
	select {
	case done := <-u.wake:
		return done
	case <-u.ctx.Done():
	}
	g.mu.Lock()
	// An update that is on its way, or has been told to send, must see that through.
	i := slices.Index(g.waiting, u)
	leaves := i >= 0 && len(u.wake) == 0
	if leaves {
		g.waiting, u.err = slices.Delete(g.waiting, i, i+1), u.ctx.Err()
	}
	g.mu.Unlock()
	return leaves || <-u.wake
}
