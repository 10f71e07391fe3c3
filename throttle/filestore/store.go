// Package filestore keeps budgets in a folder, for the processes of one
// machine to share. It needs no daemon and no set-up.
//
// It relies on file locks, so the folder should be on a local file system.
package filestore

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/thr/thr/throttle"
)

// maxIdle is how many budgets keep their two files open between transactions.
const maxIdle = 8

// A Store is a throttle.Store in a folder. The folder is made on first use,
// private to the user. If it is setgid, all that is made in it is open to its group.
type Store struct {
	dir  string
	mu   sync.Mutex
	idle []*budget // longest unused first
}

// New returns the store in dir. It touches nothing until it is used.
func New(dir string) *Store { return &Store{dir: dir} }

func (s *Store) String() string { return s.dir }

// folderOf is readable where the name allows. The hash tells apart names that
// a file system would not, and keeps any name inside the store.
func (s *Store) folderOf(name string) string {
	slug := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToLower(name))
	sum := sha256.Sum256([]byte(name))
	return filepath.Join(s.dir, slug[:min(len(slug), 40)]+"-"+hex.EncodeToString(sum[:10])+folderSuffix)
}

// Update implements throttle.Store.
func (s *Store) Update(ctx context.Context, name string, keys []string, decide func(*throttle.Tx) error) error {
	b := s.takeBudget(name)
	created, err := b.update(ctx, keys, decide)
	if created {
		s.sweep(time.Now())
	}
	return errors.Join(err, s.putBudget(b))
}

// takeBudget returns a budget for the caller's use alone, with its files still open if it was used lately.
func (s *Store) takeBudget(name string) *budget {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.idle, func(b *budget) bool { return b.name == name }); i >= 0 {
		b := s.idle[i]
		s.idle = slices.Delete(s.idle, i, i+1)
		return b
	}
	dir := s.folderOf(name)
	return &budget{dir: dir, name: name, lock: lock{path: filepath.Join(dir, lockName)}}
}

func (s *Store) putBudget(b *budget) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, b)
	return s.closeIdleLocked(maxIdle)
}

// closeIdleLocked closes the budgets that were used longest ago, and keeps so many.
func (s *Store) closeIdleLocked(keep int) (err error) {
	for ; len(s.idle) > keep; s.idle = slices.Delete(s.idle, 0, 1) {
		err = errors.Join(err, s.idle[0].close())
	}
	return err
}

// Keys implements throttle.Store.
func (s *Store) Keys(ctx context.Context, name string, visit func(key string, record []byte)) error {
	paths, err := shardsIn(s.folderOf(name))
	var shard file
	for i := 0; err == nil && i < len(paths); i++ {
		err = errors.Join(ctx.Err(), shard.peek(paths[i]))
		for e := range entriesOf(shard.body) {
			visit(hex.EncodeToString(e[:len(keyID{})]), e.record())
		}
	}
	return err
}

// Names implements throttle.Store.
func (s *Store) Names(context.Context) ([]string, error) {
	folders, err := s.folders()
	var names []string
	var f file
	now := time.Now().UnixNano()
	for _, folder := range folders {
		// A budget that cannot be read must not hide the others.
		if unread := f.peek(filepath.Join(folder, rootName)); unread != nil {
			err = errors.Join(err, explainDenial(unread))
		} else if name := splitRoot(f.body).name; name != "" && f.expires > now {
			names = append(names, name)
		}
	}
	return names, err
}

func (s *Store) folders() ([]string, error) {
	return listDir(s.dir, func(name string) bool { return strings.HasSuffix(name, folderSuffix) })
}

func listDir(dir string, wanted func(name string) bool) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list store: %w", err)
	}
	var paths []string
	for _, e := range entries {
		if wanted(e.Name()) {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	return paths, nil
}

// Close closes the files that the store has open.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closeIdleLocked(0)
}
