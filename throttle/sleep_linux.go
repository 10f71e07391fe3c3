package throttle

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// sleepPrecisely may return early from a long sleep, for its caller to sleep the rest.
func sleepPrecisely(ctx context.Context, d time.Duration) {
	const uninterruptible = 12 * time.Millisecond
	if d > uninterruptible {
		sleep(ctx, d-uninterruptible*3/4)
		return
	}
	// Waking takes an uneven time, so the last hundredth is spent awake.
	end := time.Now().Add(d)
	if err := sleepInKernel(d - d/100); err != nil {
		sleep(ctx, d)
	}
	for time.Now().Before(end) && ctx.Err() == nil {
		continue
	}
}

// sleepInKernel sleeps on a timerfd. Go's own timers wake up to a millisecond late,
// and a thread that blocks in nanosleep keeps the runtime's monitor busy.
func sleepInKernel(d time.Duration) error {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return err
	}
	timer := os.NewFile(uintptr(fd), "timer")
	// Zero would disarm the timer.
	err = unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(max(int64(d), 1))}, nil)
	if err == nil {
		_, err = timer.Read(make([]byte, 8))
	}
	return errors.Join(err, timer.Close())
}
