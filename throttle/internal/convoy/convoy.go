// Package convoy lets updates of one budget that arrive together share one
// trip to the store.
package convoy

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

	ctx    context.Context
	decide func(*throttle.Tx) error
	tx     throttle.Tx
	err    error
	// wake says true when the update is done, and false when it is to send.
	wake chan bool
}

// Apply decides on top of the updates before it, which left their root in
// shared and this key's record in key. It may be called again.
func (u *Update) Apply(shared *throttle.Tx, key *throttle.Record) {
	tx := &u.tx
	*tx = throttle.Tx{Now: shared.Now, Latest: shared.Latest, Root: shared.Root, Key: *key}
	tx.Root.Save, tx.Key.Save = false, false
	if u.err = u.ctx.Err(); u.err == nil {
		u.err = u.decide(tx)
	}
	if u.err != nil || !tx.Root.Save {
		return
	}
	if shared.Root, shared.Durable = tx.Root, shared.Durable || tx.Durable; tx.Key.Save {
		*key = tx.Key
	}
}

// Fail makes err the result of the updates.
func Fail(updates []*Update, err error) {
	for _, u := range updates {
		u.err = err
	}
}

// A Convoy sends one batch at a time. Set Send before the first use.
type Convoy struct {
	// Send applies and saves a batch, and calls Fail on what it could not save.
	Send func(context.Context, []*Update)

	mu      sync.Mutex
	waiting []*Update
	busy    bool
	company bool // the last batch held several updates
}

// Do returns when the update has been sent, by this goroutine or another.
func (c *Convoy) Do(ctx context.Context, key string, decide func(*throttle.Tx) error) error {
	u := &Update{Key: key, ctx: ctx, decide: decide}
	batch := c.board(u)
	if batch == nil {
		return u.err
	}
	if len(batch) > 1 {
		ctx = context.WithoutCancel(ctx) // one caller must not fail the others
	}
	c.Send(ctx, batch)

	c.mu.Lock()
	defer c.mu.Unlock()
	if err := batch[len(batch)-1].err; errors.Is(err, throttle.ErrUnavailable) {
		// Those behind have waited as long, and need not each find out in turn.
		Fail(c.waiting, err)
		batch, c.waiting = append(batch, c.waiting...), nil
	}
	for _, other := range batch {
		if other != u {
			other.wake <- true
		}
	}
	if c.busy = len(c.waiting) > 0; c.busy {
		c.waiting[0].wake <- false
	}
	return u.err
}

// board returns the batch that u is to send, or nil once another has sent u.
func (c *Convoy) board(u *Update) []*Update {
	c.mu.Lock()
	c.waiting = append(c.waiting, u)
	if c.busy {
		u.wake = make(chan bool, 1)
		c.mu.Unlock()
		if c.await(u) {
			return nil
		}
		c.mu.Lock()
	}
	if c.busy = true; c.company {
		// Those just answered are about to ask again, and can share this trip.
		c.mu.Unlock()
		runtime.Gosched()
		c.mu.Lock()
	}
	defer c.mu.Unlock()
	n := min(len(c.waiting), maxBatch)
	batch := c.waiting[:n:n]
	c.waiting, c.company = c.waiting[n:], n > 1
	return batch
}

// await reports whether u is done, rather than next to send.
func (c *Convoy) await(u *Update) bool {
	select {
	case done := <-u.wake:
		return done
	case <-u.ctx.Done():
	}
	c.mu.Lock()
	// One that is on its way, or has been told to send, must see that through.
	i := slices.Index(c.waiting, u)
	leaves := i >= 0 && len(u.wake) == 0
	if leaves {
		c.waiting, u.err = slices.Delete(c.waiting, i, i+1), u.ctx.Err()
	}
	c.mu.Unlock()
	return leaves || <-u.wake
}
