package filestore

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
)

// ErrCreate marks a store whose folder cannot be made or written to.
var ErrCreate = errors.New("cannot create a budget")

// sharedByGroup reports whether what is made in dir is for dir's group too.
func sharedByGroup(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && info.Mode()&fs.ModeSetgid != 0 && info.Mode()&0o020 != 0
}

// createFile makes a new file, with the mode that its folder calls for.
func createFile(path string) (*os.File, error) {
	handle, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if uid, gid, ok := ownerToKeep(filepath.Dir(path)); ok {
		_ = handle.Chown(uid, gid) // where root may not, the file still serves root
	}
	if !sharedByGroup(filepath.Dir(path)) {
		return handle, nil
	}
	if err := handle.Chmod(0o660); err != nil {
		return nil, errors.Join(err, handle.Close())
	}
	return handle, nil
}

func createDir(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(parent); errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err := createDir(parent); err != nil {
			return err
		}
	}
	switch err := os.Mkdir(dir, 0o700); {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	}
	if uid, gid, ok := ownerToKeep(parent); ok {
		_ = os.Lchown(dir, uid, gid)
	}
	if !sharedByGroup(parent) {
		return nil
	}
	return os.Chmod(dir, 0o770|fs.ModeSetgid)
}

func createLock(dir string) error {
	handle, err := createFile(filepath.Join(dir, lockName))
	switch {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	}
	return handle.Close()
}

// createBudget makes a budget's folder and lock. A new folder is moved into
// place complete, so that another user never meets it before it is opened to them.
func createBudget(dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return createLock(dir)
	}
	draft := dir + "." + strconv.FormatUint(rand.Uint64(), 36) + folderSuffix
	err := createDir(draft)
	if err == nil {
		err = createLock(draft)
	}
	if err == nil {
		if err = os.Rename(draft, dir); err == nil {
			return nil
		}
		if _, statErr := os.Stat(dir); statErr == nil {
			err = nil // another process was first
		}
	}
	_ = os.RemoveAll(draft)
	var failed *fs.PathError
	if errors.As(err, &failed) {
		return fmt.Errorf("%w in %s: %w", ErrCreate, filepath.Dir(dir), failed.Err)
	}
	return err
}
