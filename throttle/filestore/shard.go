package filestore

import (
	"encoding/hex"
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
func (b *budget) shardLostAt() int64 {
	switch {
	case !b.shard.lostAt.IsZero():
		return min(b.shard.lostAt.UnixNano(), time.Now().UnixNano())
	case len(b.shard.body) >= shardHeader:
		return int64(byteOrder.Uint64(b.shard.body))
	}
	return 0
}

func (b *budget) readKey(key string) (id keyID, record throttle.Record, err error) {
	if n, err := hex.Decode(id[:], []byte(key[:min(len(key), 32)])); err != nil || n != len(id) {
		return id, record, fmt.Errorf("key %q is not 32 hex digits", key)
	}
	if err := b.shard.open(b.dir+string(filepath.Separator)+shardPrefix+key[:3], os.O_RDWR); err != nil {
		return id, record, err
	}
	if err := b.shard.read(); err != nil {
		return id, record, err
	}
	for e := range entriesOf(b.shard.body) {
		if e.id() == id {
			return id, throttle.Record{Data: e.record()}, nil
		}
	}
	if lostAt := b.shardLostAt(); lostAt != 0 {
		record.LostAt = time.Unix(0, lostAt)
	}
	return id, record, nil
}

// writeKey rewrites the key's shard, without the keys that have expired.
func (b *budget) writeKey(id keyID, record throttle.Record, now int64) error {
	expires := record.Expires.UnixNano()
	body := append(byteOrder.AppendUint64(b.body[:0], uint64(b.shardLostAt())), id[:]...)
	body = byteOrder.AppendUint32(byteOrder.AppendUint64(body, uint64(expires)), uint32(len(record.Data)))
	body = append(body, record.Data...)
	for e := range entriesOf(b.shard.body) {
		if e.expires() > now && e.id() != id {
			body, expires = append(body, e...), max(expires, e.expires())
		}
	}
	b.body = body
	return b.shard.write(body, expires)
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
