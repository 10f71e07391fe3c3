package throttle_test

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

var epoch = time.Date(2024, 9, 24, 10, 0, 0, 0, time.UTC)

func newLimiter(t require.TestingT, text string, o throttle.Options) *throttle.Limiter {
	l, err := throttle.New(spec.MustParse(text), o)
	require.NoError(t, err)
	return l
}

func take(t *testing.T, l *throttle.Limiter, req throttle.Request) throttle.Decision {
	t.Helper()
	d, err := l.Take(t.Context(), req)
	require.NoError(t, err)
	return d
}

// drain takes slots until one is refused, and returns how many it got.
func drain(t *testing.T, l *throttle.Limiter, req throttle.Request) int {
	t.Helper()
	for n := range 100_000 {
		if !take(t, l, req).Allowed {
			return n
		}
	}
	return 100_000
}

func status(t *testing.T, b *throttle.Budget) throttle.Status {
	t.Helper()
	s, err := b.Status(t.Context(), 5)
	require.NoError(t, err)
	return s
}

func events(n int64) []throttle.Cost { return []throttle.Cost{{Amount: n}} }

// A steppingStore keeps one budget's records in memory, on a clock that the
// test can set forwards and back.
type steppingStore struct {
	mu      sync.Mutex
	offset  time.Duration
	delay   time.Duration // between deciding and answering
	expires time.Time     // of the root
	records map[string][]byte
	writes  int
}

func newSteppingStore() *steppingStore { return &steppingStore{records: map[string][]byte{}} }

func (s *steppingStore) step(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.offset += d
}

func (s *steppingStore) Update(_ context.Context, _ string, keys []string, decide func(*throttle.Tx) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now().Add(s.offset)
	tx := throttle.Tx{Now: now, Latest: now, Root: throttle.Record{Data: s.records["root"]}}
	for _, key := range keys {
		tx.Keys = append(tx.Keys, throttle.Record{Data: s.records[key]})
	}
	if err := decide(&tx); err != nil {
		return err
	}
	if tx.Root.Save {
		s.records["root"], s.expires = tx.Root.Data, tx.Root.Expires
		s.writes++
	}
	for i, key := range keys {
		if tx.Keys[i].Save {
			s.records[key] = tx.Keys[i].Data
		}
	}
	time.Sleep(s.delay)
	return nil
}

func (s *steppingStore) Keys(_ context.Context, _ string, visit func(string, []byte)) error {
	for _, key := range slices.Sorted(maps.Keys(s.records)) {
		if key != "root" {
			visit(key, s.records[key])
		}
	}
	return nil
}

func (s *steppingStore) Names(context.Context) ([]string, error) { return nil, nil }
func (s *steppingStore) String() string                          { return "test store" }
func (s *steppingStore) Close() error                            { return nil }

func (s *steppingStore) record(key string) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.records[key]
}

// A cutStore is a store that its process may lose touch with.
type cutStore struct {
	throttle.Store
	cut atomic.Bool
}

func (s *cutStore) Update(ctx context.Context, name string, keys []string, decide func(*throttle.Tx) error) error {
	if s.cut.Load() {
		return throttle.ErrUnavailable
	}
	return s.Store.Update(ctx, name, keys, decide)
}
