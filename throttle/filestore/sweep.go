package filestore

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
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
	for _, dir := range folders[:min(len(folders), sweepCount)] {
		if !dead(dir, now) {
			continue
		}
		l := lock{path: filepath.Join(dir, lockName)}
		if locked, _ := l.try(); locked && l.check() == nil && dead(dir, now) {
			remove(dir, &l)
		}
		_ = l.close()
	}
}

// dead reports whether the budget in dir has expired.
func dead(dir string, now time.Time) bool {
	root, err := peek(filepath.Join(dir, rootName))
	if err != nil || !root.lostAt.IsZero() {
		return false // a damaged root stays
	}
	if root.body != nil {
		return root.expires <= now.UnixNano()
	}
	return isOld(dir, now) // a crash while creating leaves a folder with no root
}

// isOld reports whether a file or folder is too old to be one that a process is about to put on record.
func isOld(path string, now time.Time) bool {
	info, err := os.Stat(path)
	return err == nil && now.Sub(info.ModTime()) > time.Hour
}

// remove takes the lock file last: once it is gone, others may start afresh.
func remove(dir string, held *lock) {
	paths, _ := listDir(dir, func(name string) bool {
		return name != lockName && (!strings.HasPrefix(name, holderPrefix) || isOld(filepath.Join(dir, name), time.Now()))
	})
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
