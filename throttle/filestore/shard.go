package filestore

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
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

// An entry is a key's id, its expiry, its record's length and the record.
type entry []byte

const idSize, entryHeader = 16, 16 + 8 + 4

func (e entry) id() []byte     { return e[:idSize] }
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
	for _, shard := range b.shards {
		if !shard.lostAt.IsZero() {
			return true
		}
	}
	return false
}

// shardOf returns a key's id and its shard, which it reads unless the transaction has it already.
func (b *budget) shardOf(key string, flag int) (id []byte, shard *file, err error) {
	id, err = hex.DecodeString(key)
	if err != nil || len(id) != idSize {
		return nil, nil, fmt.Errorf("key %q is not 32 hex digits", key)
	}
	digits := key[:3]
	if b.shards[digits] == nil {
		b.shards[digits] = &file{path: filepath.Join(b.dir, shardPrefix+digits), content: b.spare}
		b.spare = nil
		err = b.shards[digits].read(flag)
	}
	return id, b.shards[digits], err
}

func (b *budget) closeShards() (err error) {
	for _, shard := range b.shards {
		err, b.spare = errors.Join(err, shard.close()), shard.content[:0]
	}
	clear(b.shards)
	return err
}

func (b *budget) readKey(key string, flag int) (record throttle.Record, err error) {
	id, shard, err := b.shardOf(key, flag)
	if err != nil {
		return record, err
	}
	for e := range entriesOf(shard.body) {
		if bytes.Equal(e.id(), id) {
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
	body := append(byteOrder.AppendUint64(make([]byte, 0, len(shard.body)), uint64(shardLostAt(shard))), id...)
	body = byteOrder.AppendUint32(byteOrder.AppendUint64(body, uint64(expires)), uint32(len(record.Data)))
	body = append(body, record.Data...)
	for e := range entriesOf(shard.body) {
		if e.expires() > now && !bytes.Equal(e.id(), id) {
			body, expires = append(body, e...), max(expires, e.expires())
		}
	}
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
