package pool

import (
	"context"
	"time"
)

// Next is what follows an attempt at a task. The zero value means nothing more.
type Next struct {
	Again bool
	After time.Duration
	// Far lets the last task of the lane go next, unless the lane stands for a key
	// or a cap. It tests whether a server fails all tasks, or only those at the front.
	Far bool
}

// Repeat drives the attempts of one task that is in no pool, and so has no
// worker to give up between them. Its error is ctx's, if that ends a wait.
func Repeat(ctx context.Context, attempt func() Next) error {
	for next := attempt(); next.Again; next = attempt() {
		select {
		case <-time.After(next.After):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
