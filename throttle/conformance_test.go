package throttle_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/filestore"
	"github.com/thr/thr/throttle/redisstore"
	"github.com/thr/thr/throttle/redisstore/redistest"
)

// An opener returns a budget as another process would open it.
type opener func(name string) *throttle.Budget

func onEveryStore(t *testing.T, test func(t *testing.T, open opener)) {
	t.Parallel()
	stored := func(t *testing.T, newStore func() throttle.Store) {
		test(t, func(name string) *throttle.Budget {
			store := newStore()
			t.Cleanup(func() { assert.NoError(t, store.Close()) })
			return &throttle.Budget{Store: store, Name: name, Label: func(key string) string { return key }}
		})
	}
	t.Run("memory", func(t *testing.T) {
		t.Parallel()
		budgets := map[string]*throttle.Budget{}
		test(t, func(name string) *throttle.Budget {
			if budgets[name] == nil {
				budgets[name] = &throttle.Budget{}
			}
			return budgets[name]
		})
	})
	t.Run("files", func(t *testing.T) {
		t.Parallel()
		dir := t.TempDir()
		stored(t, func() throttle.Store { return filestore.New(dir) })
	})
	t.Run("redis", func(t *testing.T) {
		t.Parallel()
		server := redistest.Start(t)
		stored(t, func() throttle.Store {
			store, err := redisstore.Open(server.URL())
			require.NoError(t, err)
			return store
		})
	})
}

func TestRacersOnAnEmptyStoreGetExactlyTheLimit(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		for _, mode := range []throttle.Mode{throttle.Sliding, throttle.Burst, throttle.Interval} {
			var won atomic.Int32
			var wg sync.WaitGroup
			for range 10 {
				l := newLimiter(t, "60/1h", throttle.Options{Mode: mode, Keyed: mode == throttle.Burst, Budget: open(mode.String())})
				for range 20 {
					wg.Go(func() {
						d, err := l.Take(t.Context(), throttle.Request{Key: "k"})
						if assert.NoError(t, err) && d.Allowed {
							won.Add(1)
						}
					})
				}
			}
			wg.Wait()
			assert.EqualValues(t, 60, won.Load(), mode)
		}
	})
}

func TestEveryModeRefillsAtTheStatedTime(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		for mode := range throttle.Bucket + 1 {
			l := newLimiter(t, "1/100ms", throttle.Options{Mode: mode, Budget: open(mode.String())})
			start := time.Now()
			for range 4 {
				require.NoError(t, l.Wait(t.Context()), mode)
			}
			assert.GreaterOrEqual(t, time.Since(start), 200*time.Millisecond, mode)
		}
	})
}

func TestDifferentSpecsShareOneName(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		strict := newLimiter(t, "5/1h", throttle.Options{Budget: open("api")})
		loose := newLimiter(t, "8/1h", throttle.Options{Budget: open("api")})
		require.True(t, strict.Allow() && loose.Allow() && strict.Allow())
		assert.Equal(t, 2, drain(t, strict, throttle.Request{}), "the other's spending counts")
		assert.Equal(t, 3, drain(t, loose, throttle.Request{}), "each obeys its own")
		for _, mode := range []throttle.Mode{throttle.Sliding, throttle.Burst, throttle.Interval} {
			changed := newLimiter(t, "8/2h", throttle.Options{Mode: mode, Budget: open("api")})
			assert.False(t, changed.Allow(), "changing to %s refunds nothing", mode)
		}
		policy, err := open("api").Policy(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "5/1h,8/2h", policy.Spec.String())
	})
}

func TestAnEndpointLimitInsideAnAccountLimit(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		search := newLimiter(t, "2/1h", throttle.Options{Keyed: true, Total: spec.MustParse("10/1h"), Budget: open("api")})
		other := newLimiter(t, "10/1h", throttle.Options{Budget: open("api")})
		assert.Equal(t, 2, drain(t, search, throttle.Request{Key: "search"}))
		assert.Equal(t, 1, drain(t, search, throttle.Request{Key: "code", Costs: events(2)}))
		assert.Equal(t, 6, drain(t, other, throttle.Request{}))
		assert.False(t, search.AllowKey("new"))

		s := status(t, open("api"))
		assert.EqualValues(t, 2, s.Keys)
		require.Len(t, s.Busiest, 2)
		assert.Equal(t, "code", s.Busiest[0].Key)
	})
}

func TestReserveLeavesSlotsToOthers(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		bulk := newLimiter(t, "10/1h", throttle.Options{Reserve: throttle.Reserve{Count: 2}, Budget: open("api")})
		assert.Equal(t, 8, drain(t, bulk, throttle.Request{Ticket: &throttle.Ticket{}}))
		assert.Equal(t, 2, drain(t, newLimiter(t, "10/1h", throttle.Options{Budget: open("api")}), throttle.Request{}))
	})
}

func TestPauseAndResetReachRunningWaiters(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		waiting := make(chan throttle.Cause, 100)
		l := newLimiter(t, "2/1h", throttle.Options{Keyed: true, Budget: open("a"), Waiting: func(d throttle.Decision) { waiting <- d.Cause }})
		bystander := newLimiter(t, "1/1h", throttle.Options{Budget: open("A")})
		require.True(t, l.Allow() && bystander.Allow())

		require.NoError(t, open("a").Pause(t.Context(), time.Minute))
		assert.Equal(t, throttle.Paused, take(t, l, throttle.Request{}).Cause)
		require.NoError(t, open("a").Pause(t.Context(), 0))
		require.True(t, l.Allow())

		done := make(chan error)
		go func() { done <- l.Wait(t.Context()) }()
		assert.Equal(t, throttle.Spent, <-waiting)
		require.NoError(t, open("a").Reset(t.Context()))
		require.NoError(t, <-done)
		assert.Equal(t, 1, drain(t, l, throttle.Request{}))
		assert.False(t, bystander.Allow(), "only the named budget is reset")
	})
}

func TestStatusAndSnapshotsSpendNothing(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		l := newLimiter(t, "3/1h", throttle.Options{Keyed: true, Budget: open("api")})
		require.True(t, l.AllowKey("k"))
		assert.EqualValues(t, 2, status(t, open("api")).Windows[0].Remaining)

		copied, _, err := open("api").Snapshot(t.Context())
		require.NoError(t, err)
		assert.Equal(t, 2, drain(t, newLimiter(t, "3/1h", throttle.Options{Keyed: true, Budget: copied}), throttle.Request{Key: "k"}))
		assert.Equal(t, 2, drain(t, l, throttle.Request{Key: "k"}))
	})
}

func TestAnyNameOrKeyIsItsOwn(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		names := []string{"../x", "a/b", "a_b", "A/b", ".", "żółć", "{}", "*", "con", "a\x00b"}
		for round := range 2 {
			for _, name := range names {
				l := newLimiter(t, "1/1h", throttle.Options{Keyed: true, Budget: open(name)})
				for _, key := range names {
					assert.Equal(t, round == 0, l.AllowKey(key), "name %q, key %q", name, key)
				}
			}
		}
		if store := open("").Store; store != nil {
			listed, err := store.Names(t.Context())
			require.NoError(t, err)
			assert.ElementsMatch(t, names, listed)
		}
	})
}

func TestMaxKeysHoldsAcrossCallers(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		for i, key := range []string{"a", "b", "c", "a"} {
			l := newLimiter(t, "5/1h", throttle.Options{Keyed: true, MaxKeys: 2, Budget: open("api")})
			assert.Equal(t, i != 2, l.AllowKey(key), key)
		}
	})
}

func TestFeedbackReachesOtherCallers(t *testing.T) {
	onEveryStore(t, func(t *testing.T, open opener) {
		answer := throttle.Answer{Host: "a.test", Feedback: throttle.Feedback{Wait: time.Hour, Limited: true}}
		require.NoError(t, open("api").Observe(t.Context(), answer))
		l := newLimiter(t, "unlimited", throttle.Options{Budget: open("api")})
		assert.Equal(t, throttle.Server, take(t, l, throttle.Request{Scope: throttle.Scope{Host: "a.test"}}).Cause)
		assert.Equal(t, throttle.Server, take(t, l, throttle.Request{}).Cause)
		assert.True(t, take(t, l, throttle.Request{Scope: throttle.Scope{Host: "b.test"}}).Allowed)
	})
}
