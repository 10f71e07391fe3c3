//go:build unix

package filestore

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// openFile keeps the file away from Go's poller, which costs five system calls
// and does nothing for files.
func openFile(path string, flag int) (*os.File, error) {
	for {
		switch fd, err := unix.Open(path, flag|unix.O_CLOEXEC, 0); {
		case err == nil:
			return os.NewFile(uintptr(fd), path), nil
		case !errors.Is(err, unix.EINTR):
			return nil, &os.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

func tryLock(f *os.File) (bool, error) {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, unix.EINTR) {
		return false, nil
	}
	return err == nil, err
}

func unlock(f *os.File) error { return unix.Flock(int(f.Fd()), unix.LOCK_UN) }

// readAt reads from the start of a file in one system call, where ReadAt
// would make a second to find the end.
func readAt(f *os.File, buffer []byte) (int, error) { return unix.Pread(int(f.Fd()), buffer, 0) }

// ownerToKeep returns dir's owner, if root is about to make something in it.
// What root left to itself in a user's home would lock that user out.
func ownerToKeep(dir string) (uid, gid int, ok bool) {
	var info unix.Stat_t
	if os.Geteuid() != 0 || unix.Stat(dir, &info) != nil {
		return 0, 0, false
	}
	return int(info.Uid), int(info.Gid), info.Uid != 0
}
