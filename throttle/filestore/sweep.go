package filestore

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"
)

// sweepCount is how many budgets are looked at each time one is created. Dead
// ones therefore go faster than new ones come.
const sweepCount = 64

// sweep removes budgets that have expired. It is housekeeping, so whatever
// cannot be read, locked or removed is left for another time.
func (s *Store) sweep(now time.Time) {
	folders, _ := s.folders()
	rand.Shuffle(len(folders), func(i, j int) { folders[i], folders[j] = folders[j], folders[i] })
	var f file
	for _, dir := range folders[:min(len(folders), sweepCount)] {
		if !dead(&f, dir, now) {
			continue
		}
		l := lock{path: filepath.Join(dir, lockName)}
		if locked, _ := l.try(); locked && l.check() == nil && dead(&f, dir, now) {
			remove(dir, &l)
		}
		_ = l.close()
	}
}

// dead reports whether the budget in dir has expired. f lends its buffer.
func dead(f *file, dir string, now time.Time) bool {
	root := filepath.Join(dir, rootName)
	if f.peek(root) != nil {
		return false
	}
	if f.body != nil {
		return f.expires <= now.UnixNano()
	}
	// A crash while creating leaves a folder with no root. A damaged root stays.
	info, err := os.Stat(dir)
	_, rootErr := os.Lstat(root)
	return err == nil && rootErr != nil && now.Sub(info.ModTime()) > time.Hour
}

// remove takes the lock file last: once it is gone, others may start afresh.
func remove(dir string, held *lock) {
	paths, _ := listDir(dir, func(name string) bool { return name != lockName && !isNewHolder(dir, name) })
	for _, path := range paths {
		if os.Remove(path) != nil {
			return
		}
	}
	if os.Remove(held.path) != nil {
		// Windows removes a file only if nobody has it open, which is as good as the lock.
		_, _ = held.close(), os.Remove(held.path)
	}
	_ = os.Remove(dir)
}
