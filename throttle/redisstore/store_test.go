package redisstore_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/redisstore"
	"github.com/thr/thr/throttle/redisstore/redistest"
)

// budget opens a budget as another process would.
func budget(t testing.TB, url, name string) *throttle.Budget {
	t.Helper()
	store, err := redisstore.Open(url)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	return &throttle.Budget{Store: store, Name: name}
}

func limiter(t testing.TB, url, name, text string) *throttle.Limiter {
	t.Helper()
	l, err := throttle.New(spec.MustParse(text), throttle.Options{Keyed: true, Budget: budget(t, url, name)})
	require.NoError(t, err)
	return l
}

func connect(t *testing.T, s *redistest.Server) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.Addr()})
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return client
}

// exercise spends several budgets, each caller on a connection of its own.
func exercise(t *testing.T, url string) {
	t.Helper()
	names := []string{"a", "b", "c", "d", "e", "f"}
	for _, name := range names {
		for i := range 3 {
			d, err := limiter(t, url, name, "2/1h").Take(t.Context(), throttle.Request{Key: "k"})
			require.NoError(t, err)
			assert.Equal(t, i < 2, d.Allowed)
		}
		s, err := limiter(t, url, name, "2/1h").Budget().Status(t.Context(), 1)
		require.NoError(t, err)
		assert.Len(t, s.Busiest, 1)
	}
	listed, err := limiter(t, url, "", "1/s").Budget().Store.Names(t.Context())
	require.NoError(t, err)
	assert.ElementsMatch(t, names, listed)
}

func TestUnixSocket(t *testing.T) {
	dir, err := os.MkdirTemp("", "thr") //nolint:usetesting // t.TempDir may be too long for a socket
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	socket := filepath.Join(dir, "s")
	redistest.Start(t, "unixsocket "+socket)
	// The file appears before the server listens on it.
	require.Eventually(t, func() bool {
		conn, err := net.Dial("unix", socket)
		return err == nil && conn.Close() == nil
	}, 10*time.Second, time.Millisecond)
	exercise(t, "unix://"+socket)
}

// withTLS returns a free port, and the configuration that serves TLS on it.
func withTLS(t *testing.T, own, authorities string) (port string, config []string) {
	port = strconv.Itoa(redistest.FreePort(t))
	return port, []string{"tls-port " + port, "tls-cert-file " + own, "tls-key-file " + own, "tls-ca-cert-file " + authorities}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	server, client := selfSigned(t, "127.0.0.1"), selfSigned(t, "client")
	port, config := withTLS(t, server, client)
	redistest.Start(t, config...)
	url := "rediss://127.0.0.1:" + port
	require.Eventually(t, func() bool {
		err := limiter(t, url, "a", "1/s").Wait(t.Context())
		return err != nil && strings.Contains(err.Error(), "certificate")
	}, 10*time.Second, 10*time.Millisecond, "an unknown certificate is refused")
	require.Error(t, limiter(t, url+"?tls_ca_file="+server, "a", "1/s").Wait(t.Context()), "the server wants the client's")
	require.NoError(t, limiter(t, url+"?skip_verify=true&tls_cert_file="+client, "a", "9/1ms").Wait(t.Context()))
	require.NoError(t, budget(t, url+"?tls_ca_file="+server+"&tls_cert_file="+client, "a").Remove(t.Context()))
	exercise(t, url+"?tls_ca_file="+server+"&tls_cert_file="+client+"&tls_key_file="+client)
}

func TestSentinelWithACertificateForEachHost(t *testing.T) {
	t.Parallel()
	ofMaster, ofSentinel := selfSigned(t, "127.0.0.1"), selfSigned(t, "localhost")
	var joined []byte
	for _, path := range []string{ofMaster, ofSentinel} {
		pem, err := os.ReadFile(path)
		require.NoError(t, err)
		joined = append(joined, pem...)
	}
	both := filepath.Join(t.TempDir(), "authorities.pem")
	require.NoError(t, os.WriteFile(both, joined, 0o600))
	masterPort, config := withTLS(t, ofMaster, both)
	redistest.Start(t, append(config, "tls-auth-clients no")...)
	port, config := withTLS(t, ofSentinel, both)
	redistest.StartSentinel(t, masterPort, append(config, "tls-auth-clients no", "tls-replication yes")...)
	url := "rediss://localhost:" + port + "?master_name=main&tls_ca_file=" + both
	require.ErrorContains(t, limiter(t, url, "a", "1/s").Wait(t.Context()), "certificate")
	require.NoError(t, limiter(t, url+"&tls_verify_node_host=true", "a", "1/s").Wait(t.Context()))
}

func TestSentinel(t *testing.T) {
	exercise(t, redistest.StartSentinel(t, strconv.Itoa(redistest.Start(t).Port)).URL()+"?master_name=main")
}

func TestRecordsExpireOnceTheyNoLongerMatter(t *testing.T) {
	s := redistest.Start(t)
	require.True(t, limiter(t, s.URL(), "api", "1/1m").Allow())
	client := connect(t, s)
	keys := client.Keys(t.Context(), "*").Val()
	require.Len(t, keys, 3)
	for _, key := range keys {
		assert.InDelta(t, 60, client.PTTL(t.Context(), key).Val().Seconds(), 10, key)
	}
}

func TestADamagedRecordCountsAsSpent(t *testing.T) {
	s := redistest.Start(t)
	client := connect(t, s)
	for name, damage := range map[string]func(record string) string{
		"replaced":  func(string) string { return "junk" },
		"cut short": func(record string) string { return record[:len(record)-3] },
		"snapshot":  func(record string) string { return record[:150] + "junk" + record[154:] },
	} {
		require.NoError(t, client.FlushAll(t.Context()).Err())
		for range 3 {
			require.True(t, limiter(t, s.URL(), "api", "5/1h").Allow())
		}
		root := client.Keys(t.Context(), "*:state").Val()[0]
		require.NoError(t, client.Set(t.Context(), root, damage(client.Get(t.Context(), root).Val()), 0).Err())
		for range 2 {
			d, err := limiter(t, s.URL(), "api", "5/1h").Take(t.Context(), throttle.Request{})
			require.NoError(t, err, name)
			assert.InDelta(t, 3600, d.Wait.Seconds(), 10, name)
		}
	}
}

func TestErrorsHideThePassword(t *testing.T) {
	s := redistest.Start(t, "requirepass right")
	closed := "127.0.0.1:" + strconv.Itoa(redistest.FreePort(t))
	for _, url := range []string{"redis://:hunter2@" + s.Addr(), "redis://u:hunter2@" + closed, "redis://" + closed + "?master_name=m&password=hunter2"} {
		err := limiter(t, url, "api", "1/s").Wait(t.Context())
		require.ErrorContains(t, err, "127.0.0.1")
		assert.NotContains(t, err.Error(), "hunter2")
	}
	for _, url := range []string{"redis://:hunter2%@h", "redis://:1/hunter2@h", "redis://:1#hunter2@h", "redis://:1?hunter2@h", "http://:hunter2@h", "redis://:a@b?hunter2@h", "redis://u:1/hunter2?x@h"} {
		_, err := redisstore.Open(url)
		require.Error(t, err, url)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	assert.True(t, limiter(t, "redis://:right@"+s.Addr(), "api", "1/s").Allow())
}

func TestASlowCallerIsNotShutOutByABusyOne(t *testing.T) {
	s := redistest.Start(t)
	busy := limiter(t, s.URL(), "api", "1G/s")
	ctx, stop := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	require.NoError(t, busy.Wait(ctx))
	wg.Go(func() {
		for ctx.Err() == nil {
			busy.Allow()
		}
	})
	// The label is asked for between reading and writing, on each try of a new key.
	slow := limiter(t, s.URL(), "api", "1G/1m")
	slow.Budget().Label = func(string) string {
		time.Sleep(2 * time.Millisecond)
		return ""
	}
	for range 5 {
		require.NoError(t, slow.Wait(ctx))
	}
}

func TestARunRidesOutARestart(t *testing.T) {
	s := redistest.Start(t, "appendonly yes", "appendfsync always")
	l := limiter(t, s.URL(), "api", "2/1h")
	require.True(t, l.Allow())
	s.Kill()
	warned := make(chan string, 1)
	l.Budget().Warn = func(message string) { warned <- message }
	done := make(chan error)
	go func() { done <- l.Wait(t.Context()) }()
	assert.Contains(t, <-warned, "waiting")
	s.Restart()
	require.NoError(t, <-done)
	assert.False(t, l.Allow(), "what was spent before the restart stays spent")
}

// BenchmarkDecision has callers take turns, so each folds in what all the others did.
func BenchmarkDecision(b *testing.B) {
	s := redistest.Start(b)
	for _, n := range []int{1, 64} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			limiters := make([]*throttle.Limiter, n)
			for i := range limiters {
				var err error
				limiters[i], err = throttle.New(spec.MustParse("1M/1m"), throttle.Options{Budget: budget(b, s.URL(), b.Name())})
				require.NoError(b, err)
			}
			for i := 0; b.Loop(); i++ {
				require.True(b, limiters[i%n].Allow())
			}
		})
	}
}
