// Package redisstore keeps budgets in Redis or Valkey, for many machines to
// share. Time comes from the server, and all rate arithmetic stays in Go.
//
// A record is a snapshot and a log of the changes since. Each process decides on
// its own copy, and appends the change on condition that what others have
// appended meanwhile fits in the room it saw. Callers therefore compete only
// for the last slots of a window, not for each write.
//
// The server must not evict keys: set maxmemory-policy to noeviction.
package redisstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/thr/thr/throttle"
)

// A Store is a throttle.Store on a server, a Sentinel group or a cluster.
type Store struct {
	address address
	hooks   []redis.Hook

	mu      sync.Mutex
	client  redis.UniversalClient
	retired []redis.UniversalClient
	budgets map[string]*budget
}

// Open returns the store at a redis://, rediss:// or unix:// URL, with the
// options of go-redis in its query. master_name selects Sentinel. Any node
// leads to its cluster, and addr names more. It connects on first use.
// Hooks see every command, as for tracing.
func Open(location string, hooks ...redis.Hook) (*Store, error) {
	a, err := parseAddress(location)
	if err != nil {
		return nil, err
	}
	client, err := a.newClient()
	if err != nil {
		return nil, fmt.Errorf("store %s: %w", a.shown, err)
	}
	for _, hook := range hooks {
		client.AddHook(hook)
	}
	return &Store{address: a, hooks: hooks, client: client, budgets: map[string]*budget{}}, nil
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

func (s *Store) budget(name string) *budget {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.budgets[name] == nil {
		s.budgets[name] = newBudget(s, name)
	}
	return s.budgets[name]
}

// Update implements throttle.Store.
func (s *Store) Update(ctx context.Context, name string, keys []string, decide func(*throttle.Tx) error) error {
	b := s.budget(name)
	select {
	case b.busy <- struct{}{}:
		defer func() { <-b.busy }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// A trip that is cut short leaves its outcome unknown. Timeouts bound it instead.
	return b.update(context.WithoutCancel(ctx), keys, decide)
}

// Risk says how the server's settings can lose spending. It is empty if
// they cannot, or if this user may not ask.
func (s *Store) Risk(ctx context.Context) string {
	var info string
	_ = s.do(func(client redis.UniversalClient) (err error) {
		info, err = client.Info(ctx).Result()
		return err
	})
	has := func(setting string) bool { return strings.Contains(info, "\n"+setting+"\r") }
	var risks []string
	if info != "" && !has("maxmemory:0") && !has("maxmemory_policy:noeviction") {
		risks = append(risks, "it may evict keys (set maxmemory-policy noeviction)")
	}
	if has("aof_enabled:0") {
		risks = append(risks, "a crash loses its latest writes (set appendonly yes)")
	}
	return strings.Join(risks, ", and ")
}

// do runs commands, on the cluster if the server turns out to be part of one.
func (s *Store) do(commands func(redis.UniversalClient) error) error {
	s.mu.Lock()
	client := s.client
	s.mu.Unlock()
	err := commands(client)
	if hasCode(err, "MOVED", "ASK") {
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
		for _, hook := range s.hooks {
			cluster.AddHook(hook)
		}
		s.retired, s.client = append(s.retired, s.client), cluster
	}
	return s.client, nil
}

// passingStates are the errors of a server that will soon take commands again.
var passingStates = []string{"LOADING", "READONLY", "CLUSTERDOWN", "TRYAGAIN", "MASTERDOWN", "BUSY", "NOREPLICAS", "OOM", "ERR max number of clients", "ASK", "MOVED"}

// explain names the store, and marks the failures that may pass.
func (s *Store) explain(err error) error {
	reply, isReply := errors.AsType[redis.Error](err)
	switch {
	case err == nil || errors.Is(err, context.Canceled):
		return err
	case !isReply:
		return fmt.Errorf("%w: %s: %w", throttle.ErrUnavailable, s, err)
	case hasCode(reply, "THRNEWER"):
		return fmt.Errorf("store %s: the budget was %w", s, throttle.ErrNewerFormat)
	case hasCode(reply, passingStates...):
		return fmt.Errorf("%w: %s: %w", throttle.ErrNotReady, s, err)
	}
	return fmt.Errorf("store %s: %w", s, err)
}

// hasCode looks inside the message too, as Redis before 7 wraps an error that a script meets.
func hasCode(err error, codes ...string) bool {
	return err != nil && slices.ContainsFunc(codes, func(code string) bool { return strings.Contains(" -"+err.Error(), " -"+code+" ") })
}
