package throttle

import (
	"context"
	"time"

	"golang.org/x/sys/unix"
)

// sleepPrecisely leaves the last milliseconds to the kernel, since Go's timers
// wake up to a millisecond late. It may return early.
func sleepPrecisely(ctx context.Context, d time.Duration) error {
	const uninterruptible = 12 * time.Millisecond
	if d > uninterruptible {
		return sleep(ctx, d-uninterruptible/4)
	}
	span := unix.NsecToTimespec(int64(d))
	_ = unix.Nanosleep(&span, nil) // a signal only ends the sleep early
	return ctx.Err()
}
