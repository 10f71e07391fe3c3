// Package filestore keeps budgets in a folder, for the processes of one
// machine to share. It needs no daemon and no set-up.
//
// It relies on file locks, so the folder should be on a local file system.
package filestore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/thr/thr/throttle"
)

// A Store is a throttle.Store in a folder. The folder is made on first use,
// private to the user. If it is setgid, all that is made in it is open to its group.
type Store struct {
	dir string
	// idle is the budget that was used last, with its files still open.
	idle atomic.Pointer[budget]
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
	b := s.idle.Swap(nil)
	if b == nil || b.name != name {
		_ = b.close() // its writes have been made
		dir := s.folderOf(name)
		b = &budget{dir: dir, name: name, lock: lock{path: filepath.Join(dir, lockName)}, root: file{path: filepath.Join(dir, rootName)}, shards: map[string]*file{}}
	}
	created, err := b.update(ctx, keys, decide)
	if created {
		s.sweep(time.Now())
	}
	return errors.Join(err, s.idle.Swap(b).close())
}

// Keys implements throttle.Store.
func (s *Store) Keys(ctx context.Context, name string, visit func(key string, record []byte)) error {
	paths, err := shardsIn(s.folderOf(name))
	for _, path := range paths {
		shard, err := peek(path)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		for e := range entriesOf(shard.body) {
			visit(hex.EncodeToString(e.id()), e.record())
		}
	}
	return err
}

// Names implements throttle.Store.
func (s *Store) Names(context.Context) (names []string, err error) {
	folders, err := s.folders()
	for _, folder := range folders {
		root, unread := peek(filepath.Join(folder, rootName))
		err = errors.Join(err, explainDenial(unread)) // a budget that cannot be read must not hide the others
		if name := splitRoot(root.body).name; name != "" && root.expires > time.Now().UnixNano() {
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
func (s *Store) Close() error { return s.idle.Swap(nil).close() }
