package redisstore_test

import (
	"context"
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/internal/wire"
	"github.com/thr/thr/throttle/redisstore/redistest"
)

// restore loads a golden copy of a server's keys, and returns when it was made.
func restore(t *testing.T, client *redis.Client, file string) time.Time {
	text, err := os.ReadFile("../../testdata/" + file)
	require.NoError(t, err)
	var golden struct {
		At      int64
		Hashes  map[string]map[string][]byte
		Strings map[string][]byte
	}
	require.NoError(t, json.Unmarshal(text, &golden))
	for key, fields := range golden.Hashes {
		for field, value := range fields {
			require.NoError(t, client.HSet(t.Context(), key, field, value).Err())
		}
	}
	for key, value := range golden.Strings {
		require.NoError(t, client.Set(t.Context(), key, value, 0).Err())
	}
	// On a machine whose clock is behind, its dates count as the present.
	return time.Unix(min(golden.At, time.Now().Unix()), 0)
}

// lasting keeps a store's records, though they are decided on at a date that has long passed.
type lasting struct{ throttle.Store }

func (s lasting) Update(ctx context.Context, name string, keys []string, decide func(*throttle.Tx) error) error {
	return s.Store.Update(ctx, name, keys, func(tx *throttle.Tx) error {
		err := decide(tx)
		for i := range tx.Keys {
			tx.Root.Expires, tx.Keys[i].Expires = tx.Now.Add(time.Hour), tx.Now.Add(time.Hour)
		}
		return err
	})
}

// Each golden copy holds 3 events of key a and 1 of key b, under 5 a key and 9 in all.
func TestEveryLayoutOpensWhole(t *testing.T) {
	t.Parallel()
	for file, period := range map[string]string{"redis-v1.json": "1h", "redis-v2.json": "ever", "redis-v3.json": "ever"} {
		s := redistest.Start(t)
		client := connect(t, s)
		at := restore(t, client, file).Add(time.Second)
		names, err := budget(t, s.URL(), "").Store.Names(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []string{"golden"}, names, file)

		keys := 0
		require.NoError(t, budget(t, s.URL(), "").Store.Keys(t.Context(), "golden", func(string, []byte) { keys++ }))
		assert.Equal(t, 2, keys, file)

		var left []int
		for _, key := range []string{"a", "b"} {
			options := throttle.Options{Keyed: true, Total: spec.MustParse("9/" + period), Budget: budget(t, s.URL(), "golden")}
			options.Budget.Store = lasting{options.Budget.Store}
			l, err := throttle.New(spec.MustParse("5/"+period), options)
			require.NoError(t, err)
			for n := range 9 {
				d, err := l.TakeAt(t.Context(), at, throttle.Request{Key: key})
				if require.NoError(t, err); !d.Allowed {
					left = append(left, n)
					break
				}
			}
		}
		assert.Equal(t, []int{2, 3}, left, file)

		// A thr of layout 1 reads this field, and refuses a whole record of a later version.
		old, err := client.HGet(t.Context(), client.Keys(t.Context(), "*:root").Val()[0], "record").Bytes()
		require.NoError(t, err)
		w, err := wire.NewReader(old)
		require.NoError(t, err)
		assert.EqualValues(t, 2, w.Version, file)
	}
}

func TestANewerLayoutIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	client := connect(t, s)
	l := limiter(t, s.URL(), "api", "5/1h")
	require.True(t, l.Allow())
	root := client.Keys(t.Context(), "*:state").Val()[0]
	require.NoError(t, client.Set(t.Context(), root, "thr\x03 and more", 0).Err())
	require.ErrorIs(t, l.Wait(t.Context()), throttle.ErrNewerFormat)
	require.ErrorIs(t, l.Budget().Reset(t.Context()), throttle.ErrNewerFormat)
	assert.Equal(t, "thr\x03 and more", client.Get(t.Context(), root).Val())
}
