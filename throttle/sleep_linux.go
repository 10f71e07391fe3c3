package throttle

import (
	"context"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A kernelTimer is a timerfd. Go's own timers wake up to a millisecond late, and
// a thread that blocks in nanosleep keeps the runtime's monitor busy.
type kernelTimer struct {
	fd   int // file.Fd would make reads block
	file *os.File
}

var kernelTimers sync.Pool

// sleepPrecisely may return early from a long sleep, for its caller to sleep the rest.
func sleepPrecisely(ctx context.Context, d time.Duration) error {
	const uninterruptible = 12 * time.Millisecond
	if d > uninterruptible {
		return sleep(ctx, d-uninterruptible*3/4)
	}
	// Waking takes an uneven time, so the last hundredth is spent awake.
	end := time.Now().Add(d)
	if sleepInKernel(d-d/100) != nil {
		return sleep(ctx, d)
	}
	for time.Now().Before(end) {
		continue
	}
	return ctx.Err()
}

func sleepInKernel(d time.Duration) error {
	t, _ := kernelTimers.Get().(*kernelTimer)
	if t == nil {
		fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
		if err != nil {
			return err
		}
		t = &kernelTimer{fd, os.NewFile(uintptr(fd), "timer")}
	}
	defer kernelTimers.Put(t)
	// Zero would disarm the timer.
	if err := unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(max(int64(d), 1))}, nil); err != nil {
		return err
	}
	var expirations [8]byte
	_, err := t.file.Read(expirations[:])
	return err
}
