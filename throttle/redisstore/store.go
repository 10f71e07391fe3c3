// Package redisstore keeps budgets in Redis or Valkey, for many machines to
// share. Time comes from the server, and all rate arithmetic stays in Go.
//
// The server must not evict keys: set maxmemory-policy to noeviction.
package redisstore

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/internal/groupcommit"
)

// A Store is a throttle.Store on a server, a Sentinel group or a cluster.
type Store struct {
	address address

	mu      sync.Mutex
	client  redis.UniversalClient
	retired []redis.UniversalClient
	budgets map[string]*budget
}

// Open returns the store at a redis://, rediss:// or unix:// URL, with the
// options of go-redis in its query. master_name selects Sentinel. Any node
// leads to its cluster, and addr names more. It connects on first use.
func Open(location string) (*Store, error) {
	a, err := parseAddress(location)
	if err != nil {
		return nil, err
	}
	client, err := a.newClient()
	if err != nil {
		return nil, fmt.Errorf("store %s: %w", a.shown, err)
	}
	return &Store{address: a, client: client, budgets: map[string]*budget{}}, nil
}

func (s *Store) String() string { return s.address.shown }

// Close closes the connections.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.client.Close()
	for _, client := range s.retired {
		err = errors.Join(err, client.Close())
	}
	return err
}

// prefixOf holds a hash tag, which keeps a budget's keys on one node.
func prefixOf(name string) string {
	sum := sha256.Sum256([]byte(name))
	return "thr:{" + hex.EncodeToString(sum[:10]) + "}:"
}

const (
	rootSuffix = "root"
	keyInfix   = "key:"
)

// Update implements throttle.Store.
func (s *Store) Update(ctx context.Context, name, key string, decide func(*throttle.Tx) error) error {
	s.mu.Lock()
	b := s.budgets[name]
	if b == nil {
		b = &budget{store: s, name: name, prefix: prefixOf(name), id: newID()}
		b.group.Send = func(ctx context.Context, batch []*groupcommit.Update) {
			if err := b.send(ctx, batch); err != nil {
				groupcommit.Fail(batch, err)
			}
		}
		s.budgets[name] = b
	}
	s.mu.Unlock()
	return b.group.Do(ctx, key, decide)
}

// do runs commands, on the cluster if the server turns out to be part of one.
func (s *Store) do(commands func(redis.UniversalClient) error) error {
	s.mu.Lock()
	client := s.client
	s.mu.Unlock()
	err := commands(client)
	if _, moved := redis.IsMovedError(err); moved {
		if client, err = s.joinCluster(); err == nil {
			err = commands(client)
		}
	}
	return s.explain(err)
}

func (s *Store) joinCluster() (redis.UniversalClient, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, joined := s.client.(*redis.ClusterClient); !joined {
		cluster, err := s.address.clusterClient()
		if err != nil {
			return nil, err
		}
		s.retired, s.client = append(s.retired, s.client), cluster
	}
	return s.client, nil
}

// explain names the store, and marks the failures that may pass.
func (s *Store) explain(err error) error {
	var reply redis.Error
	switch {
	case err == nil || errors.Is(err, context.Canceled):
		return err
	case !errors.As(err, &reply), redis.IsLoadingError(err), redis.IsReadOnlyError(err), redis.IsClusterDownError(err),
		redis.IsTryAgainError(err), redis.IsMasterDownError(err), redis.HasErrorPrefix(err, "BUSY"):
		return fmt.Errorf("%w: %s: %w", throttle.ErrUnavailable, s, err)
	}
	return fmt.Errorf("store %s: %w", s, err)
}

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
			if cursor = next; err != nil || cursor == 0 {
				return err
			}
		}
	}
	return s.do(func(client redis.UniversalClient) (err error) {
		if single, ok := client.(*redis.Client); ok {
			// A node answers SCAN for itself alone, without pointing to the rest.
			if !strings.Contains(single.Info(ctx, "cluster").Val(), "cluster_enabled:1") {
				return node(ctx, single)
			}
			if client, err = s.joinCluster(); err != nil {
				return err
			}
		}
		return client.(*redis.ClusterClient).ForEachMaster(ctx, node)
	})
}

// Keys implements throttle.Store.
func (s *Store) Keys(ctx context.Context, name string, visit func(record []byte)) error {
	return s.scan(ctx, prefixOf(name)+keyInfix+"*", func(client redis.Cmdable, keys []string) error {
		records, err := client.MGet(ctx, keys...).Result()
		for _, record := range records {
			if text, ok := record.(string); ok {
				visit([]byte(text))
			}
		}
		return err
	})
}

// Names implements throttle.Store.
func (s *Store) Names(ctx context.Context) ([]string, error) {
	var names []string
	err := s.scan(ctx, "thr:{*}:"+rootSuffix, func(client redis.Cmdable, keys []string) error {
		for _, key := range keys {
			switch name, err := client.HGet(ctx, key, "name").Result(); {
			case err == nil:
				names = append(names, name)
			case !errors.Is(err, redis.Nil):
				return err
			}
		}
		return nil
	})
	return names, err
}
