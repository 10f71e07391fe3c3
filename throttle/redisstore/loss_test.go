package redisstore_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/redisstore"
	"github.com/thr/thr/throttle/redisstore/redistest"
)

func warning(l *throttle.Limiter) (same *throttle.Limiter, warned chan string) {
	warned = make(chan string, 100)
	l.Budget().Warn = func(message string) { warned <- message }
	return l, warned
}

// spend takes up to n slots, and returns how many it got.
func spend(t *testing.T, l *throttle.Limiter, n int) int {
	t.Helper()
	for i := range n {
		d, err := l.Take(t.Context(), throttle.Request{})
		require.NoError(t, err)
		if !d.Allowed {
			return i
		}
	}
	return n
}

func TestALostRecordIsPutBack(t *testing.T) {
	t.Parallel()
	for _, keyed := range []bool{false, true} {
		s := redistest.Start(t, `save ""`)
		client := connect(t, s)
		flush := func() { require.NoError(t, client.FlushAll(t.Context()).Err()) }
		open := func(name string) *throttle.Limiter {
			l, err := throttle.New(spec.MustParse("9/1h"), throttle.Options{Keyed: keyed, Budget: budget(t, s.URL(), name)})
			require.NoError(t, err)
			return l
		}

		l, warned := warning(open("flushed"))
		spend(t, l, 5)
		flush()
		assert.Equal(t, 1, spend(t, l, 1))
		require.Len(t, warned, 1)
		assert.Contains(t, <-warned, "put back")
		assert.Equal(t, 3, spend(t, open("flushed"), 9), "others see it too")

		l = open("begun again")
		spend(t, l, 5)
		flush()
		assert.Equal(t, 2, spend(t, open("begun again"), 2))
		assert.Equal(t, 2, spend(t, l, 9), "what a newcomer spent is added")

		behind, ahead := open("two copies"), open("two copies")
		spend(t, behind, 2)
		spend(t, ahead, 3)
		flush()
		assert.Equal(t, 1, spend(t, behind, 1))
		assert.Equal(t, 3, spend(t, ahead, 9), "the later copy adds what the first did not know")

		l = open("restarted")
		spend(t, l, 2)
		require.NoError(t, client.Save(t.Context()).Err())
		spend(t, l, 3)
		s.Restart()
		assert.Equal(t, 4, spend(t, l, 9), "an older record is brought up to date")
	}
}

func TestCopiesOfALostCapAddUpExactly(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	for _, text := range []string{"100/ever", "100/1year@UTC", "100/1d"} {
		a, b := limiter(t, s.URL(), text, text), limiter(t, s.URL(), text, text)
		spend(t, a, 10)
		spend(t, b, 40)
		require.NoError(t, connect(t, s).FlushAll(t.Context()).Err())
		assert.Equal(t, []int{40, 10}, []int{spend(t, a, 40), spend(t, b, 50)}, text)
	}
}

func TestALossAfterAResetOrRemovalKeepsWhatWasMeant(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	ctx, client := t.Context(), connect(t, s)

	l := limiter(t, s.URL(), "reset", "9/1h")
	require.NoError(t, l.Budget().Set(ctx, throttle.Limit{Spec: spec.MustParse("3/1h")}))
	require.Equal(t, 2, spend(t, l, 2))
	require.NoError(t, client.FlushAll(ctx).Err())
	newcomer := limiter(t, s.URL(), "reset", "9/1h")
	require.Equal(t, 1, spend(t, newcomer, 1))
	require.NoError(t, newcomer.Budget().Reset(ctx))
	assert.Equal(t, 3, spend(t, l, 9), "the limit comes back, and the spending does not")

	named := budget(t, s.URL(), "removed")
	l, err := throttle.New(spec.MustParse("2/1h"), throttle.Options{Keyed: true, Budget: named})
	require.NoError(t, err)
	require.Equal(t, 1, spend(t, l, 1))
	require.NoError(t, named.SetKey(ctx, "", spec.MustParse("9/1h"), throttle.Sliding, 0))
	require.NoError(t, named.Remove(ctx))
	require.NoError(t, client.FlushAll(ctx).Err())
	assert.Equal(t, 2, spend(t, l, 9), "neither the key's limit nor its spending comes back")
}

func TestALostKeyLimitIsPutBackForCallersWithoutKeys(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	setter, other := limiter(t, s.URL(), "api", "90/1h"), limiter(t, s.URL(), "api", "90/1h")
	spend(t, setter, 1)
	spend(t, other, 1)
	require.NoError(t, setter.Budget().SetKey(t.Context(), "", spec.MustParse("9/1h"), throttle.Sliding, 0))
	require.NoError(t, connect(t, s).FlushAll(t.Context()).Err())
	spend(t, other, 1) // its copy has all the spending, and not the key's limit
	require.Equal(t, 1, spend(t, setter, 1))
	assert.Less(t, spend(t, other, 20), 9)
}

func TestANamedBudgetOutlastsAShortageOfMemory(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, "maxmemory 4mb", "maxmemory-policy volatile-lru")
	client := connect(t, s)
	open := func() *throttle.Limiter {
		named := budget(t, s.URL(), "daily")
		named.Keep = spec.Day
		l, err := throttle.New(spec.MustParse("2/1d"), throttle.Options{Budget: named})
		require.NoError(t, err)
		return l
	}
	require.Equal(t, 2, spend(t, open(), 2))
	for i := range 200 {
		require.NoError(t, client.Set(t.Context(), strconv.Itoa(i), strings.Repeat("x", 100_000), spec.Day).Err())
	}
	assert.Zero(t, spend(t, open(), 1))
	assert.Contains(t, open().Budget().Store.(*redisstore.Store).Risk(t.Context()), "evict")

	require.NoError(t, client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	l, warned := warning(limiter(t, s.URL(), "api", "1/1h"))
	done := make(chan error, 1)
	go func() { done <- l.Wait(t.Context()) }()
	assert.Contains(t, <-warned, "OOM", "a server that is out of memory is waited for")
	require.NoError(t, client.ConfigSet(t.Context(), "maxmemory", "0").Err())
	require.NoError(t, <-done)
}

func TestPassingKeysAreBoundedAndRemoved(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	client, named := connect(t, s), budget(t, s.URL(), "api")
	named.Keep = spec.Day
	l, err := throttle.New(spec.MustParse("1/1ms"), throttle.Options{Keyed: true, MaxKeys: 20, Budget: named})
	require.NoError(t, err)
	for i := range 200 {
		_, err := l.WaitFor(t.Context(), throttle.Request{Key: strconv.Itoa(i)})
		require.NoError(t, err)
	}
	kept := 0
	for _, key := range client.Keys(t.Context(), "*:key:*").Val() {
		if client.TTL(t.Context(), key).Val().Minutes() > 1 {
			kept++
		}
	}
	assert.Equal(t, 20, kept)
	require.NoError(t, named.Remove(t.Context()))
	assert.Empty(t, client.Keys(t.Context(), "*:key:*").Val())
}

func TestAResetOrARemovalIsNoLoss(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	l, warned := warning(limiter(t, s.URL(), "api", "5/1h"))
	spend(t, l, 3)
	require.NoError(t, budget(t, s.URL(), "api").Reset(t.Context()))
	assert.Equal(t, 5, spend(t, l, 9))
	require.NoError(t, budget(t, s.URL(), "api").Remove(t.Context()))
	names, err := l.Budget().Store.Names(t.Context())
	require.NoError(t, err)
	assert.Empty(t, names)
	require.NoError(t, l.Budget().Store.Keys(t.Context(), "api", func(string, []byte) { assert.Fail(t, "a key is left") }))
	assert.Equal(t, 5, spend(t, l, 9))
	assert.Empty(t, warned)
}

func TestAServerShortOfReplicasIsWaitedFor(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, "min-replicas-to-write 1")
	if connect(t, s).Eval(t.Context(), "return redis.call('SET', KEYS[1], 1)", []string{"probe"}).Err() == nil {
		t.Skip("before Redis 7, scripts write without replicas")
	}
	l, warned := warning(limiter(t, s.URL(), "api", "1/1h"))
	done := make(chan error, 1)
	go func() { done <- l.Wait(t.Context()) }()
	select {
	case message := <-warned:
		assert.Contains(t, message, "NOREPLICAS")
	case err := <-done:
		require.Fail(t, "the caller must wait", "%v", err)
	}
	require.NoError(t, connect(t, s).ConfigSet(t.Context(), "min-replicas-to-write", "0").Err())
	require.NoError(t, <-done)
}
