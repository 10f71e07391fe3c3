package filestore

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/thr/thr/throttle"
)

// lockPatience is far longer than any running process holds a lock.
const lockPatience = 3 * time.Second

// A lock is a budget's lock file. The system releases it when its holder dies.
type lock struct{ file *flock.Flock }

func newLock(path string) lock {
	// O_NONBLOCK means nothing for a file, but saves Go four system calls.
	return lock{flock.New(path, flock.SetFlag(os.O_RDWR|syscall.O_NONBLOCK))}
}

// acquire polls, because a blocking lock could not give up on a stopped holder.
func (l lock) acquire(ctx context.Context) error {
	var waited time.Duration
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, 4*time.Millisecond) {
		locked, err := l.file.TryLock()
		switch {
		case err != nil:
			return fmt.Errorf("lock budget: %w", err)
		case locked:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case waited > lockPatience:
			return fmt.Errorf("%w: %s has been locked for %v; is another thr stopped (Ctrl-Z)?",
				throttle.ErrUnavailable, l.file.Path(), lockPatience)
		}
		start := time.Now()
		time.Sleep(pause)
		// Time during which this process was stopped is not the holder's fault.
		waited += min(time.Since(start), 100*time.Millisecond)
	}
}

// check returns fs.ErrNotExist if the locked file is no longer at its path.
func (l lock) check() error {
	held, err := l.file.Stat()
	if err != nil {
		return err
	}
	named, err := os.Stat(l.file.Path())
	if err == nil && !os.SameFile(held, named) {
		return fs.ErrNotExist
	}
	return err
}

func (l lock) release() error { return l.file.Unlock() }
