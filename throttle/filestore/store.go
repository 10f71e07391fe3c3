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
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/internal/groupcommit"
)

// A Store is a throttle.Store in a folder. The folder is made on first use,
// private to the user. If it is setgid, all that is made in it is open to its group.
type Store struct {
	dir     string
	mu      sync.Mutex
	budgets map[string]*budget
}

// New returns the store in dir. It touches nothing until it is used.
func New(dir string) *Store { return &Store{dir: dir, budgets: map[string]*budget{}} }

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
func (s *Store) Update(ctx context.Context, name, key string, decide func(*throttle.Tx) error) error {
	s.mu.Lock()
	b := s.budgets[name]
	if b == nil {
		b = newBudget(s.folderOf(name), name)
		b.group.Send = func(ctx context.Context, batch []*groupcommit.Update) { s.send(ctx, b, batch) }
		b.group.Gather = b.gather
		s.budgets[name] = b
	}
	s.mu.Unlock()
	return b.group.Do(ctx, key, decide)
}

// send makes one update of each run of equal keys.
func (s *Store) send(ctx context.Context, b *budget, batch []*groupcommit.Update) {
	if len(batch) > 1 && batch[0].Key == batch[1].Key {
		b.alone = 0
	}
	for len(batch) > 0 {
		n := 1
		for n < len(batch) && batch[n].Key == batch[0].Key {
			n++
		}
		created, err := b.update(ctx, batch[:n])
		if errors.Is(err, throttle.ErrUnavailable) {
			n = len(batch) // the rest would each wait for the same lock
		}
		if err != nil {
			groupcommit.Fail(batch[:n], err)
		}
		if batch = batch[n:]; created {
			s.sweep(time.Now())
		}
	}
}

// Keys implements throttle.Store.
func (s *Store) Keys(ctx context.Context, name string, visit func(record []byte)) error {
	paths, err := shardsIn(s.folderOf(name))
	if err != nil {
		return err
	}
	// Most of the time goes to system calls, so several goroutines read and take turns to visit.
	var readers errgroup.Group
	var visiting sync.Mutex
	for share := range slices.Chunk(paths, len(paths)/min(runtime.GOMAXPROCS(0), 4)+1) {
		readers.Go(func() error { return visitShards(ctx, share, &visiting, visit) })
	}
	return readers.Wait()
}

// visitShards visits the records in the shards at paths, each while it holds visiting.
func visitShards(ctx context.Context, paths []string, visiting *sync.Mutex, visit func(record []byte)) error {
	var f file
	joined := make([]byte, shardHeader) // many shards as one, so that turns are few
	for group := range slices.Chunk(paths, 64) {
		joined = joined[:shardHeader]
		for _, path := range group {
			if err := errors.Join(ctx.Err(), f.peek(path)); err != nil {
				return err
			}
			joined = append(joined, f.body[min(shardHeader, len(f.body)):]...)
		}
		visiting.Lock()
		for e := range entriesOf(joined) {
			visit(e.record())
		}
		visiting.Unlock()
	}
	return nil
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
			err = errors.Join(err, unread)
		} else if f.body != nil && f.expires > now {
			names = append(names, splitRoot(f.body).name)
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
	var err error
	for _, b := range s.budgets {
		b.mu.Lock()
		err = errors.Join(err, b.root.close(), b.lock.close())
		b.mu.Unlock()
	}
	return err
}
