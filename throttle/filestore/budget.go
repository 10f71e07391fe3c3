package filestore

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/thr/thr/throttle"
)

const (
	folderSuffix = ".budget"
	rootName     = "root"
	lockName     = "lock"

	// trustFor is how long open files are used without checking that they are
	// still the budget's. A sweep removes nothing written so recently.
	trustFor = 100 * time.Millisecond
	// A sweep may remove a new folder at any step, but not maxCreations times in a row.
	maxCreations = 8
)

// A budget is one folder of the store, for one goroutine at a time.
type budget struct {
	dir, name string
	lock      lock
	root      file
	checkedAt time.Time        // when the files were last known to be in place, and live
	shards    map[string]*file // those of the transaction at hand, by their digits
	spare     []byte           // the memory of an earlier shard, for the next
}

// update makes a transaction. It reports whether it had to create the budget.
func (b *budget) update(ctx context.Context, keys []string, decide func(*throttle.Tx) error) (created bool, err error) {
	for tries := 0; ; tries++ {
		lockErr := b.acquire(ctx)
		if lockErr == nil {
			break
		}
		missing := errors.Is(lockErr, fs.ErrNotExist)
		if !missing && !errors.Is(lockErr, fs.ErrPermission) && !errors.Is(lockErr, syscall.EROFS) || tries > maxCreations {
			return false, lockErr
		}
		// Only saving needs a folder, and a lock that can be taken.
		tx, _, err := b.decide(keys, os.O_RDONLY, decide)
		err = errors.Join(err, b.closeShards(), b.root.close())
		switch {
		case err != nil || !tx.Root.Save:
			return false, explainDenial(err)
		case !missing:
			return false, explainDenial(lockErr)
		}
		if err := createBudget(b.dir); err != nil && (!errors.Is(err, fs.ErrNotExist) || tries == maxCreations) {
			return false, err
		}
		created = true
	}
	sync, err := b.updateLocked(keys, decide)
	err = errors.Join(err, b.lock.release())
	if sync && err == nil {
		err = b.sync() // others need not wait for the disk
	}
	return created, errors.Join(err, b.closeShards())
}

// ErrDenied marks a budget that belongs to another user.
var ErrDenied = errors.New("the budget is not open to this user")

func explainDenial(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w: %w", ErrDenied, err)
	}
	return err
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

// decide reads the records, with files that it opens in the given way, and calls decide on them.
func (b *budget) decide(keys []string, flag int, decide func(*throttle.Tx) error) (tx *throttle.Tx, root rootBody, err error) {
	err = b.root.read(flag)
	root = splitRoot(b.root.body)
	tx = &throttle.Tx{Root: throttle.Record{Data: root.record, LostAt: b.root.lostAt}, Keys: make([]throttle.Record, len(keys)), Locks: holders(b.dir)}
	for i := 0; err == nil && i < len(keys); i++ {
		tx.Keys[i], err = b.readKey(keys[i], flag)
	}
	if err != nil {
		return tx, root, err
	}
	// Time read before the lock would date events early.
	tx.Now = time.Now()
	tx.Latest = tx.Now
	return tx, root, decide(tx)
}

func (b *budget) updateLocked(keys []string, decide func(*throttle.Tx) error) (sync bool, err error) {
	reopened, now := b.root.handle == nil, time.Now()
	tx, root, err := b.decide(keys, os.O_RDWR, decide)
	if err != nil || !tx.Root.Save {
		return false, err
	}
	if reopened {
		b.checkedAt = now
	}
	at := now.UnixNano()
	if tx.Removed || root.keysExpire != 0 && root.keysExpire <= at && !b.hasDamagedShard() {
		if err := errors.Join(b.closeShards(), removeShards(b.dir)); err != nil {
			return false, err
		}
		root.keysExpire = 0
	}
	for _, key := range tx.Keys {
		if key.Save {
			root.keysExpire = max(root.keysExpire, key.Expires.UnixNano())
		}
	}
	if age := at - root.syncedAt; tx.Durable && (age < 0 || age >= int64(time.Second)) {
		sync, root.syncedAt = true, at
	}
	root.name, root.record = b.name, tx.Root.Data
	if tx.Unlisted {
		root.name = ""
	}
	err = b.root.write(root.encode(), max(tx.Root.Expires.UnixNano(), root.keysExpire))
	for i := 0; err == nil && i < len(keys); i++ {
		if tx.Keys[i].Save {
			err = b.writeKey(keys[i], tx.Keys[i], at)
		}
	}
	return sync, err
}

// sync makes the open files last through a power cut, and their names too.
func (b *budget) sync() error {
	err := b.root.handle.Sync()
	for _, shard := range b.shards {
		if shard.handle != nil {
			err = errors.Join(err, shard.handle.Sync())
		}
	}
	for _, dir := range [...]string{b.dir, filepath.Dir(b.dir)} {
		// Not every system can sync a folder.
		if folder, err := os.Open(dir); err == nil {
			_, _ = folder.Sync(), folder.Close()
		}
	}
	return err
}

func (b *budget) close() error {
	if b == nil {
		return nil
	}
	return errors.Join(b.root.close(), b.lock.close())
}

// A rootBody is what the root file holds.
type rootBody struct {
	syncedAt   int64
	keysExpire int64 // when the last key stops mattering
	name       string
	record     []byte
}

func (r rootBody) encode() []byte {
	body := byteOrder.AppendUint64(byteOrder.AppendUint64(nil, uint64(r.syncedAt)), uint64(r.keysExpire))
	return slices.Concat(binary.AppendUvarint(body, uint64(len(r.name))), []byte(r.name), r.record)
}

func splitRoot(body []byte) rootBody {
	if body == nil {
		return rootBody{}
	}
	length, n := binary.Uvarint(body[min(16, len(body)):])
	if n <= 0 || length > uint64(len(body)-16-n) {
		return rootBody{record: []byte{}} // which the ledger finds damaged
	}
	rest := body[16+n:]
	return rootBody{
		syncedAt: int64(byteOrder.Uint64(body)), keysExpire: int64(byteOrder.Uint64(body[8:])),
		name: string(rest[:length]), record: rest[length:],
	}
}
