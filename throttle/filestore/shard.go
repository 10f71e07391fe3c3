package filestore

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/thr/thr/throttle"
)

// A budget's keys are spread over 4,096 shards by their first digits. A shard's
// body is when it was last found damaged, or zero, and then its entries.
const (
	shardPrefix = "keys-"
	shardHeader = 8
)

type keyID [16]byte

// An entry is a key's id, its expiry, its record's length and the record.
type entry []byte

const entryHeader = 16 + 8 + 4

func (e entry) id() keyID      { return keyID(e) }
func (e entry) expires() int64 { return int64(byteOrder.Uint64(e[16:])) }
func (e entry) record() []byte { return e[entryHeader:] }

func entriesOf(body []byte) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		for rest := body[min(shardHeader, len(body)):]; len(rest) >= entryHeader; {
			end := min(entryHeader+int64(byteOrder.Uint32(rest[24:])), int64(len(rest)))
			if !yield(rest[:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}

// shardLostAt outlasts the repair, since any key of the shard may have been lost.
func shardLostAt(shard *file) int64 {
	switch {
	case !shard.lostAt.IsZero():
		return min(shard.lostAt.UnixNano(), time.Now().UnixNano())
	case len(shard.body) >= shardHeader:
		return int64(byteOrder.Uint64(shard.body))
	}
	return 0
}

func (b *budget) hasDamagedShard() bool {
	return slices.ContainsFunc(b.shards, func(shard *file) bool { return !shard.lostAt.IsZero() })
}

// shardOf returns a key's id and its shard, which it reads unless the transaction has it already.
func (b *budget) shardOf(key string, flag int) (id keyID, shard *file, err error) {
	if n, err := hex.Decode(id[:], []byte(key[:min(len(key), 32)])); err != nil || n != len(id) {
		return id, nil, fmt.Errorf("key %q is not 32 hex digits", key)
	}
	path := b.dir + string(filepath.Separator) + shardPrefix + key[:3]
	if i := slices.IndexFunc(b.shards, func(shard *file) bool { return shard.path == path }); i >= 0 {
		return id, b.shards[i], nil
	}
	n := len(b.shards)
	b.shards = slices.Grow(b.shards, 1)[:n+1]
	shard = cmp.Or(b.shards[n], &file{})
	b.shards[n] = shard
	if err := shard.open(path, flag); err != nil {
		return id, nil, err
	}
	return id, shard, shard.read()
}

func (b *budget) closeShards() (err error) {
	for _, shard := range b.shards {
		err = errors.Join(err, shard.close())
	}
	b.shards = b.shards[:0]
	return err
}

func (b *budget) readKey(key string, flag int) (record throttle.Record, err error) {
	id, shard, err := b.shardOf(key, flag)
	if err != nil {
		return record, err
	}
	for e := range entriesOf(shard.body) {
		if e.id() == id {
			return throttle.Record{Data: e.record()}, nil
		}
	}
	if lostAt := shardLostAt(shard); lostAt != 0 {
		record.LostAt = time.Unix(0, lostAt)
	}
	return record, nil
}

// writeKey rewrites the key's shard, without the keys that have expired.
func (b *budget) writeKey(key string, record throttle.Record, now int64) error {
	id, shard, err := b.shardOf(key, os.O_RDWR)
	if err != nil {
		return err
	}
	expires := record.Expires.UnixNano()
	body := append(byteOrder.AppendUint64(b.body[:0], uint64(shardLostAt(shard))), id[:]...)
	body = byteOrder.AppendUint32(byteOrder.AppendUint64(body, uint64(expires)), uint32(len(record.Data)))
	body = append(body, record.Data...)
	for e := range entriesOf(shard.body) {
		if e.expires() > now && e.id() != id {
			body, expires = append(body, e...), max(expires, e.expires())
		}
	}
	b.body = body
	return shard.write(body, expires)
}

func shardsIn(dir string) ([]string, error) {
	return listDir(dir, func(name string) bool { return strings.HasPrefix(name, shardPrefix) && filepath.Ext(name) == "" })
}

func removeShards(dir string) error {
	paths, err := shardsIn(dir)
	for _, path := range paths {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return err
}
