package redisstore

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/internal/ledger"
)

// scan calls visit with batches of the keys that match, from every node.
func (s *Store) scan(ctx context.Context, pattern string, visit func(redis.Cmdable, []string) error) error {
	var mu sync.Mutex
	seen := map[string]bool{} // SCAN may repeat a key
	node := func(ctx context.Context, client *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		for cursor := uint64(0); ; {
			keys, next, err := client.Scan(ctx, cursor, pattern, 4096).Result()
			keys = slices.DeleteFunc(keys, func(key string) (repeated bool) {
				repeated, seen[key] = seen[key], true
				return repeated
			})
			if err == nil && len(keys) > 0 {
				err = visit(client, keys)
			}
			if err != nil || next == 0 {
				return err
			}
			cursor = next
		}
	}
	return s.do(func(client redis.UniversalClient) (err error) {
		if single, ok := client.(*redis.Client); ok {
			// A node answers SCAN for itself alone, without pointing to the rest. It gives
			// itself away by refusing keys of two slots, which needs no further permission.
			switch err := single.MGet(ctx, "thr:{a}:none", "thr:{b}:none").Err(); {
			case err == nil:
				return node(ctx, single)
			case !hasCode(err, "CROSSSLOT", "MOVED", "ASK"):
				return err
			}
			if client, err = s.joinCluster(); err != nil {
				return err
			}
		}
		return client.(*redis.ClusterClient).ForEachMaster(ctx, node)
	})
}

// Keys implements throttle.Store.
func (s *Store) Keys(ctx context.Context, name string, visit func(key string, record []byte)) error {
	var root []byte
	err := s.Update(ctx, name, nil, func(tx *throttle.Tx) error {
		root = tx.Root.Data
		return nil
	})
	if err != nil {
		return err
	}
	var foldErr error
	prefix := prefixOf(name) + keyInfix
	err = s.scan(ctx, prefix+"*", func(client redis.Cmdable, keys []string) error {
		values, err := client.MGet(ctx, keys...).Result()
		for i, value := range values {
			text, found := value.(string)
			record, log, live := parseRecord([]byte(text))
			if len(log) > 0 && foldErr == nil {
				record, foldErr = ledger.Fold(root, record, log)
			}
			if found && live && foldErr == nil {
				visit(strings.TrimPrefix(keys[i], prefix), record)
			}
		}
		return err
	})
	return errors.Join(err, foldErr)
}

// dropScript deletes key records, as long as the root has the given version.
const dropScript = `
if redis.call('GETRANGE', KEYS[1], 20, 27) == ARGV[1] then
  for i = 2, #KEYS do
    redis.call('PEXPIRE', KEYS[i], 0)
  end
end
return 0`

// dropKeys deletes the keys of a budget that has just been removed. They are void
// already, but some would never expire.
func (b *budget) dropKeys(ctx context.Context) error {
	return b.store.scan(ctx, b.prefix+keyInfix+"*", func(client redis.Cmdable, keys []string) error {
		return client.Eval(ctx, dropScript, append([]string{b.root.key}, keys...), appendNumbers(nil, b.root.version)).Err()
	})
}

// Names implements throttle.Store.
func (s *Store) Names(ctx context.Context) ([]string, error) {
	var names []string
	err := s.scan(ctx, "thr:{*}:"+indexSuffix, func(client redis.Cmdable, keys []string) error {
		for _, key := range keys {
			switch name, err := client.HGet(ctx, key, "name").Result(); {
			case err != nil && !errors.Is(err, redis.Nil):
				return err
			case name != "":
				names = append(names, name)
			}
		}
		return nil
	})
	return names, err
}
