package throttle_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/filestore"
	"github.com/thr/thr/throttle/internal/ledger"
)

func TestADamagedKeyRefundsNothingWhoeverComesFirst(t *testing.T) {
	for name, first := range map[string]func(context.Context, *throttle.Limiter) error{
		"status": func(ctx context.Context, l *throttle.Limiter) error {
			_, err := l.Budget().KeyStatus(ctx, "k")
			return err
		},
		"a drop": func(ctx context.Context, l *throttle.Limiter) error { return l.NoteDropped(ctx, "k", 1) },
	} {
		synctest.Test(t, func(t *testing.T) {
			store := newSteppingStore()
			l := newLimiter(t, "2/1h", throttle.Options{Keyed: true, Budget: &throttle.Budget{Store: store}})
			require.Equal(t, 2, drain(t, l, throttle.Request{Key: "k"}))
			time.Sleep(time.Second)
			store.records[ledger.KeyID("k")] = []byte("junk")
			require.NoError(t, first(t.Context(), l))
			assert.False(t, l.AllowKey("k"), name)
		})
	}
}

// A watchedStore shows each transaction to a function, once it is decided.
type watchedStore struct {
	throttle.Store
	watch func(*throttle.Tx)
}

func (s watchedStore) Update(ctx context.Context, name string, keys []string, decide func(*throttle.Tx) error) error {
	return s.Store.Update(ctx, name, keys, func(tx *throttle.Tx) error {
		defer s.watch(tx)
		return decide(tx)
	})
}

// An expiringStore forgets a key when its record says that it may.
type expiringStore struct {
	*steppingStore
	until map[string]time.Time
}

func (s expiringStore) Update(ctx context.Context, name string, keys []string, decide func(*throttle.Tx) error) error {
	for key, until := range s.until {
		if !until.After(time.Now()) {
			delete(s.records, key)
		}
	}
	return s.steppingStore.Update(ctx, name, keys, func(tx *throttle.Tx) error {
		err := decide(tx)
		for i, key := range keys {
			if tx.Keys[i].Save {
				s.until[key] = tx.Keys[i].Expires
			}
		}
		return err
	})
}

func TestAKeyThatIsOnlyRefusedIsKeptWhileItHoldsSpending(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := expiringStore{newSteppingStore(), map[string]time.Time{}}
		l := newLimiter(t, "2/1h", throttle.Options{Keyed: true, Budget: &throttle.Budget{Store: store}})
		require.Equal(t, 2, drain(t, l, throttle.Request{Key: "k"}))
		time.Sleep(time.Second)
		store.records[ledger.KeyID("k")] = []byte("junk")
		for range 2 {
			assert.False(t, l.AllowKey("k"), "a damaged key")
			time.Sleep(time.Minute)
		}
	})
	synctest.Test(t, func(t *testing.T) {
		budget := &throttle.Budget{Store: expiringStore{newSteppingStore(), map[string]time.Time{}}, Keep: time.Hour}
		l := newLimiter(t, "2/1m", throttle.Options{Keyed: true, Budget: budget})
		require.Equal(t, 2, drain(t, l, throttle.Request{Key: "k"}))
		require.NoError(t, budget.Set(t.Context(), throttle.Limit{Spec: spec.MustParse("unlimited"), PerKey: spec.MustParse("2/7d")}))
		for range 2 {
			assert.False(t, l.AllowKey("k"), "a longer window has taken its spending over")
			time.Sleep(3 * spec.Day)
		}
	})
}

func TestStatusWritesNothingForALapsedGrant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newSteppingStore()
		l := newLimiter(t, "5/1h", throttle.Options{Budget: &throttle.Budget{Store: store}})
		grant := take(t, l, throttle.Request{Open: true}).Grant
		store.step(time.Minute)
		writes := store.writes
		assert.Empty(t, status(t, l.Budget()).Open)
		s, err := l.Budget().KeyStatus(t.Context(), "k")
		require.NoError(t, err)
		assert.Empty(t, s.Open)
		assert.Equal(t, writes, store.writes)
		require.NoError(t, grant.End(t.Context()))
		require.NoError(t, l.Budget().Flush(t.Context()))
	})
}

// A gatedStore makes each transaction wait for its gate.
type gatedStore struct {
	throttle.Store
	gate chan struct{}
}

func (s gatedStore) Update(ctx context.Context, name string, keys []string, decide func(*throttle.Tx) error) error {
	<-s.gate
	return s.Store.Update(ctx, name, keys, decide)
}

func TestTakeEachFindsItsKeysWhenATransactionHasOnlySome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := gatedStore{newSteppingStore(), make(chan struct{})}
		budget := &throttle.Budget{Store: store}
		// The second limiter does not know yet that the budget has a limit for each key.
		keyed := newLimiter(t, "5/1h", throttle.Options{Keyed: true, Budget: budget})
		unaware := newLimiter(t, "5/1h", throttle.Options{Budget: budget})
		var wg sync.WaitGroup
		for _, call := range []func(){
			func() {
				assert.NoError(t, budget.Set(t.Context(), throttle.Limit{Spec: spec.MustParse("unlimited"), PerKey: spec.MustParse("5/1h")}))
			},
			func() { assert.True(t, keyed.AllowKey("a")) },
			func() {
				decisions, err := unaware.TakeEach(t.Context(), []throttle.Request{{Key: "a"}, {Key: "b"}}, nil)
				assert.NoError(t, err)
				assert.NotEmpty(t, decisions)
			},
		} {
			wg.Go(call)
			synctest.Wait()
		}
		close(store.gate)
		wg.Wait()
	})
}

func TestAStoreKeepsTheKeysOfABudgetThatIsBegunAgainAtOnce(t *testing.T) {
	var book ledger.Ledger
	tx := &throttle.Tx{Now: epoch, Latest: epoch}
	require.NoError(t, book.Load(tx, nil, 1))
	book.Begin(nil)
	book.Pause(0)
	require.NoError(t, book.Remove())
	book.Pause(0)
	book.Save()
	assert.False(t, tx.Removed)
}

func TestASmallBucketsMarginComesFromTheTimeItTakesToFill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		brought := newLimiter(t, "400/1m", throttle.Options{Burst: 1, Margin: throttle.DefaultMargin})
		budget := &throttle.Budget{}
		require.NoError(t, budget.Set(t.Context(), throttle.Limit{Spec: spec.MustParse("400/1m"), Burst: 1}))
		set, err := throttle.New(spec.Spec{}, throttle.Options{Budget: budget, Margin: throttle.DefaultMargin})
		require.NoError(t, err)
		const gap, margin = 150 * time.Millisecond, 50 * time.Millisecond
		for _, l := range []*throttle.Limiter{brought, set} {
			require.True(t, l.Allow())
			assert.Equal(t, gap+margin, take(t, l, throttle.Request{}).Wait)
			assert.Equal(t, gap+margin, time.Until(status(t, l.Budget()).NextAt))
		}
	})
}

func TestRemoveKeepsNoGrantWhoseHolderHasDied(t *testing.T) {
	store := filestore.New(t.TempDir())
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	budget := &throttle.Budget{Store: store, Name: "a"}
	grant := take(t, newLimiter(t, "1 at once", throttle.Options{Budget: budget}), throttle.Request{Open: true}).Grant
	require.NoError(t, grant.Lock().Close())

	var expires time.Time
	budget.Store = watchedStore{store, func(tx *throttle.Tx) { expires = tx.Root.Expires }}
	require.NoError(t, budget.Remove(t.Context()))
	assert.WithinDuration(t, time.Now().Add(ledger.RestoreWithin), expires, time.Hour)
}

func TestStatusKeepsTheCallersMarginWhenALimitIsSetAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, "1/1m", throttle.Options{})
		require.True(t, l.Allow())
		set(t, l.Budget(), "1/1m")
		assert.Equal(t, take(t, l, throttle.Request{}).RetryAt(), status(t, l.Budget()).NextAt)
	})
}

func TestAGrantGoesStaleByItsKeysOwnLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newSteppingStore()
		l := newLimiter(t, "100/1d", throttle.Options{Budget: &throttle.Budget{Store: store}})
		setKey(t, l.Budget(), "quick", "5/1s")
		store.delay = 2 * time.Second
		assert.True(t, l.AllowKey("other"))
		_, err := l.TakeEach(t.Context(), []throttle.Request{{Key: "other"}, {Key: "quick"}}, nil)
		assert.ErrorIs(t, err, throttle.ErrUnavailable)
	})
}

func TestAPeekTakesNoWriteAlong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newSteppingStore()
		l := newLimiter(t, "9/1h", throttle.Options{Budget: &throttle.Budget{Store: store}})
		require.NoError(t, take(t, l, throttle.Request{Open: true}).Grant.End(t.Context()))
		_, err := l.Peek(t.Context(), throttle.Request{})
		require.NoError(t, err)
		assert.Equal(t, 1, store.writes, "the end waits for a transaction that needs a trip anyway")
		require.NoError(t, l.Budget().Flush(t.Context()))
		assert.Equal(t, 2, store.writes)
	})
}
