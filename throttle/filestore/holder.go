package filestore

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/thr/thr/throttle/internal/ledger"
)

// A grant that holds a place keeps a file of its own locked. The system frees
// the lock when the last process that has the file is gone.

const holderPrefix = "holder-"

// holders are the locks of the budget in a folder.
type holders string

func (dir holders) pathOf(id uint64) string {
	return filepath.Join(string(dir), holderPrefix+strconv.FormatUint(id, 16))
}

// Lock returns a locked file that stands for one grant.
func (dir holders) Lock(id uint64) (ledger.Lock, error) {
	path := dir.pathOf(id)
	f, err := createFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = createBudget(string(dir)); err == nil {
			f, err = createFile(path)
		}
	}
	if err != nil {
		return nil, err
	}
	// Nobody else knows the file until the grant is on record.
	if _, err := tryLock(f); err != nil {
		holder{f}.Unlock()
		return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return holder{f}, nil
}

// A holder is the locked file of one grant.
type holder struct{ file *os.File }

func (h holder) File() *os.File { return h.file }

// Unlock frees a grant's lock, even if other processes have inherited it.
// A file that cannot be removed goes with its budget.
func (h holder) Unlock() {
	_ = unlock(h.file)
	_ = h.file.Close()
	_ = os.Remove(h.file.Name())
}

// Locked reports whether any process has a grant's lock. In doubt, it has.
func (dir holders) Locked(id uint64) bool {
	f, err := openFile(dir.pathOf(id), os.O_RDWR)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	if free, _ := tryLock(f); free {
		holder{f}.Unlock()
		return false
	}
	_ = f.Close() // nothing was written
	return true
}
