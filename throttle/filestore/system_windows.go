package filestore

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

func openFile(path string, flag int) (*os.File, error) { return os.OpenFile(path, flag, 0) }

func tryLock(f *os.File) (bool, error) {
	err := windows.LockFileEx(windows.Handle(f.Fd()), windows.LOCKFILE_EXCLUSIVE_LOCK|windows.LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &windows.Overlapped{})
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return false, nil
	}
	return err == nil, err
}

func unlock(f *os.File) error {
	return windows.UnlockFileEx(windows.Handle(f.Fd()), 0, 1, 0, &windows.Overlapped{})
}

func readAt(f *os.File, buffer []byte) (int, error) { return f.ReadAt(buffer, 0) }

func ownerToKeep(string) (uid, gid int, ok bool) { return 0, 0, false }
