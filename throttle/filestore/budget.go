package filestore

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/internal/groupcommit"
)

const (
	folderSuffix = ".budget"
	rootName     = "root"
	lockName     = "lock"

	// trustFor is how long open files are used without checking that they are
	// still the budget's. A sweep removes nothing written so recently.
	trustFor    = 100 * time.Millisecond
	gatherEvery = 32
)

// A budget is one folder of the store.
type budget struct {
	dir, name string
	group     groupcommit.Group
	// alone counts the batches since one held several updates. Only the group's sender uses it.
	alone int

	mu        sync.Mutex // a file lock does not exclude goroutines
	lock      lock
	root      file
	shard     file
	checkedAt time.Time // when the files were last known to be in place, and live
	tx        throttle.Tx
	body      []byte
}

func newBudget(dir, name string) *budget {
	return &budget{dir: dir, name: name, alone: gatherEvery, lock: lock{path: filepath.Join(dir, lockName)}}
}

// gather yields while goroutines share trips, and now and then to see if they
// would. A trip to a file never blocks, so they would not otherwise meet.
func (b *budget) gather() {
	if b.alone++; b.alone < gatherEvery || b.alone%gatherEvery == 0 {
		runtime.Gosched()
	}
}

// update applies a batch that has one key. It reports whether it had to create the budget.
func (b *budget) update(ctx context.Context, batch []*groupcommit.Update) (created bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for tries := 0; ; tries++ {
		err := b.acquire(ctx)
		if err == nil {
			break
		}
		// A sweep may remove the folder at any step, but not again and again.
		if !errors.Is(err, fs.ErrNotExist) || tries == 8 {
			return false, err
		}
		// Create the budget's folder only if the update saves something.
		if _, err := os.Stat(filepath.Join(b.dir, rootName)); err != nil {
			now := time.Now()
			if !apply(batch, &throttle.Tx{Now: now, Latest: now}) {
				return false, nil
			}
		}
		if err := createBudget(b.dir); err != nil && (!errors.Is(err, fs.ErrNotExist) || tries == 7) {
			return false, err
		}
		created = true
	}
	sync, err := b.decideLocked(batch)
	err = errors.Join(err, b.lock.release())
	// Others need not wait for the disk.
	if sync && err == nil {
		err = errors.Join(b.root.sync(), b.shard.sync())
	}
	return created, errors.Join(err, b.shard.close())
}

// apply reports whether there is anything to save.
func apply(batch []*groupcommit.Update, tx *throttle.Tx) bool {
	for _, u := range batch {
		u.Apply(tx, &tx.Key)
	}
	return tx.Root.Save
}

// acquire takes the lock, and makes sure that it and the open root are the
// ones that the paths name.
func (b *budget) acquire(ctx context.Context) error {
	if err := b.lock.acquire(ctx); err != nil {
		return err
	}
	if b.root.handle != nil && time.Since(b.checkedAt) < trustFor {
		return nil
	}
	if err := errors.Join(b.lock.check(), b.root.close()); err != nil {
		return errors.Join(err, b.lock.close())
	}
	return nil
}

func (b *budget) decideLocked(batch []*groupcommit.Update) (sync bool, err error) {
	reopened := b.root.handle == nil
	if reopened {
		if err := b.root.open(filepath.Join(b.dir, rootName), os.O_RDWR); err != nil {
			return false, err
		}
	}
	if err := b.root.read(); err != nil {
		return false, err
	}
	root := splitRoot(b.root.body)
	tx := &b.tx
	*tx = throttle.Tx{Root: throttle.Record{Data: root.record, LostAt: b.root.lostAt}}
	var id keyID
	if key := batch[0].Key; key != "" {
		if id, tx.Key, err = b.readKey(key); err != nil {
			return false, err
		}
	}
	// Time read before the lock would date events early.
	tx.Now = time.Now()
	tx.Latest = tx.Now
	if !apply(batch, tx) {
		return false, nil
	}
	if reopened {
		b.checkedAt = tx.Now
	}
	if tx.Removed {
		b.checkedAt = time.Time{} // a sweep may take the folder at once
	}
	return b.saveLocked(root, id)
}

func (b *budget) saveLocked(root rootBody, id keyID) (sync bool, err error) {
	tx := &b.tx
	now := tx.Now.UnixNano()
	if tx.Removed {
		tx.Root.Expires = tx.Now
	}
	if tx.Removed || root.keysExpire != 0 && root.keysExpire <= now && b.shard.lostAt.IsZero() {
		if err := errors.Join(b.shard.close(), removeShards(b.dir)); err != nil {
			return false, err
		}
		root.keysExpire = 0
	}
	if tx.Key.Save {
		root.keysExpire = max(root.keysExpire, tx.Key.Expires.UnixNano())
	}
	if age := now - root.syncedAt; tx.Durable && (age < 0 || age >= int64(time.Second)) {
		sync, root.syncedAt = true, now
	}
	root.name, root.record = b.name, tx.Root.Data
	b.body = root.appendTo(b.body[:0])
	if err := b.root.write(b.body, max(tx.Root.Expires.UnixNano(), root.keysExpire)); err != nil || !tx.Key.Save {
		return sync, err
	}
	return sync, b.writeKey(id, tx.Key, now)
}

// A rootBody is what the root file holds.
type rootBody struct {
	syncedAt   int64
	keysExpire int64 // when the last key stops mattering
	name       string
	record     []byte
}

func (r rootBody) appendTo(body []byte) []byte {
	body = byteOrder.AppendUint64(body, uint64(r.syncedAt))
	body = byteOrder.AppendUint64(body, uint64(r.keysExpire))
	body = append(binary.AppendUvarint(body, uint64(len(r.name))), r.name...)
	return append(body, r.record...)
}

func splitRoot(body []byte) rootBody {
	if body == nil {
		return rootBody{}
	}
	length, n := binary.Uvarint(body[min(16, len(body)):])
	if n <= 0 || length > uint64(len(body)-16-n) {
		return rootBody{record: []byte{}} // which the engine finds damaged
	}
	rest := body[16+n:]
	return rootBody{
		syncedAt: int64(byteOrder.Uint64(body)), keysExpire: int64(byteOrder.Uint64(body[8:])),
		name: string(rest[:length]), record: rest[length:],
	}
}
