package redisstore_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/throttle/redisstore/redistest"
)

// leastRights are the commands that the docs list for a user of a cluster.
const leastRights = "~thr:* +evalsha +eval +time +get +getrange +set +setrange +append +hget +hmget +hset +pexpire +persist +scan +mget +cluster|slots +asking"

func startCluster(t *testing.T) (servers []*redistest.Server, nodes []*redis.Client) {
	for i := range 2 {
		bus := redistest.FreePort(t)
		s := redistest.Start(t, "cluster-enabled yes", fmt.Sprint("cluster-port ", bus), "user thr on >secret "+leastRights)
		servers, nodes = append(servers, s), append(nodes, connect(t, s))
		require.NoError(t, nodes[i].ClusterAddSlotsRange(t.Context(), i*8192, i*8192+8191).Err())
		require.NoError(t, nodes[0].Do(t.Context(), "CLUSTER", "MEET", "127.0.0.1", s.Port, bus).Err())
	}
	for _, node := range nodes {
		require.Eventually(t, func() bool {
			return strings.Contains(node.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
		}, 30*time.Second, 50*time.Millisecond)
	}
	return servers, nodes
}

func TestCluster(t *testing.T) {
	t.Parallel()
	servers, nodes := startCluster(t)
	urlOf := func(node int) string { return "redis://thr:secret@" + servers[node].Addr() }

	t.Run("is found from any node, by a user without INFO", func(t *testing.T) {
		exercise(t, urlOf(0))
		for _, node := range nodes {
			assert.Positive(t, node.DBSize(t.Context()).Val(), "budgets are spread over the nodes")
			require.NoError(t, node.FlushAll(t.Context()).Err())
		}
	})

	t.Run("a slot that is migrating is waited for", func(t *testing.T) {
		ctx := t.Context()
		require.True(t, limiter(t, urlOf(0), "api", "3/1h").Allow())
		from := int(min(nodes[1].DBSize(ctx).Val(), 1))
		source, target := nodes[from], nodes[1-from]
		keys := source.Keys(ctx, "*").Val()
		slot := source.ClusterKeySlot(ctx, keys[0]).Val()
		sourceID, targetID := source.ClusterMyID(ctx).Val(), target.ClusterMyID(ctx).Val()
		migrate := func(key string) {
			require.NoError(t, source.Do(ctx, "MIGRATE", "127.0.0.1", servers[1-from].Port, key, 0, 5000).Err())
		}
		require.NoError(t, target.Do(ctx, "CLUSTER", "SETSLOT", slot, "IMPORTING", sourceID).Err())
		require.NoError(t, source.Do(ctx, "CLUSTER", "SETSLOT", slot, "MIGRATING", targetID).Err())
		migrate(keys[0])

		l, warned := warning(limiter(t, urlOf(from), "api", "3/1h"))
		done := make(chan error, 1)
		go func() { done <- l.Wait(ctx) }()
		select {
		case <-warned:
		case err := <-done:
			require.Fail(t, "half of the budget has moved, so the caller must wait", "%v", err)
		}
		migrate(keys[1])
		migrate(keys[2])
		require.NoError(t, <-done)
		assert.True(t, limiter(t, urlOf(from), "api", "3/1h").Allow(), "a new caller follows ASK")
		assert.False(t, l.Allow())
	})
}
