// Package thrbench holds the benchmarks that call Go code or need a relay.
// The script named run starts them, with those that time whole commands.
package thrbench

import (
	"testing"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/filestore"
	"github.com/thr/thr/throttle/redisstore"
	"github.com/thr/thr/throttle/redisstore/redistest"
)

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// compare times two ways to take a slot, under limits that never bind.
func compare(b *testing.B, thr, peer func() bool) {
	side := func(allow func() bool) func(*testing.B) {
		return func(b *testing.B) {
			for b.Loop() {
				if !allow() {
					b.Fatal("no slot was granted")
				}
			}
		}
	}
	b.Run("by=thr", side(thr))
	b.Run("by=peer", side(peer))
}

func BenchmarkAllow(b *testing.B) {
	limiter, err := throttle.New(spec.MustParse("1G/1s,10G/1m"), throttle.Options{})
	check(b, err)
	second, minute := rate.NewLimiter(1e9, 1e9), rate.NewLimiter(1e10/60, 1e9)
	compare(b, limiter.Allow, func() bool { return second.Allow() && minute.Allow() })
}

func BenchmarkFiles(b *testing.B) {
	besideRedisRate(b, filestore.New(b.TempDir()), redistest.Start(b))
}

func BenchmarkRedis(b *testing.B) {
	server := redistest.Start(b)
	store, err := redisstore.Open(server.URL())
	check(b, err)
	besideRedisRate(b, store, server)
}

func besideRedisRate(b *testing.B, store throttle.Store, server *redistest.Server) {
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer func() { check(b, client.Close()) }()
	defer func() { check(b, store.Close()) }()
	limiter, err := throttle.New(spec.MustParse("10M/1m"), throttle.Options{Budget: &throttle.Budget{Store: store, Name: "bench"}})
	check(b, err)
	peer := redis_rate.NewLimiter(client)
	compare(b, limiter.Allow, func() bool {
		result, err := peer.Allow(b.Context(), "bench", redis_rate.PerMinute(10_000_000))
		return err == nil && result.Allowed == 1
	})
}
