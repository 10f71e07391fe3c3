package filestore

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/thr/thr/throttle"
)

// lockTimeout is far longer than any running process holds a lock.
const lockTimeout = 3 * time.Second

// A lock is a budget's lock file. The system releases it when its holder dies.
// It stays open between decisions: opening it would be half their cost.
type lock struct {
	path   string
	handle *os.File
}

func (l *lock) try() (locked bool, err error) {
	if l.handle == nil {
		if l.handle, err = openFile(l.path, os.O_RDWR); err != nil {
			return false, err
		}
	}
	if locked, err = tryLock(l.handle); err != nil {
		return false, &fs.PathError{Op: "lock", Path: l.path, Err: err}
	}
	return locked, nil
}

// acquire polls, because a blocking lock could not give up on a stopped holder.
func (l *lock) acquire(ctx context.Context) error {
	var waited time.Duration
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, 4*time.Millisecond) {
		locked, err := l.try()
		switch {
		case locked || err != nil:
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case waited > lockTimeout:
			return fmt.Errorf("%w: %s has been locked for %v; is another thr stopped (Ctrl-Z)?",
				throttle.ErrUnavailable, l.path, lockTimeout)
		}
		start := time.Now()
		time.Sleep(pause)
		// Time during which this process was stopped is not the holder's fault.
		waited += min(time.Since(start), 100*time.Millisecond)
	}
}

// check returns fs.ErrNotExist if the locked file is no longer at its path.
func (l *lock) check() error {
	held, err := l.handle.Stat()
	if err != nil {
		return err
	}
	named, err := os.Stat(l.path)
	if err == nil && !os.SameFile(held, named) {
		return fs.ErrNotExist
	}
	return err
}

func (l *lock) release() error { return unlock(l.handle) }

// close releases the lock too.
func (l *lock) close() error {
	handle := l.handle
	l.handle = nil
	if handle == nil {
		return nil
	}
	_ = unlock(handle) // a child between fork and exec would otherwise keep it
	return handle.Close()
}
