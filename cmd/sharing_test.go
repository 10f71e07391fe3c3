//go:build unix

package cmd_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (s *site) used(name string) int {
	var status struct{ Windows []struct{ Used int } }
	r := s.thr("", "status", name, "--json")
	require.NoError(s.t, json.Unmarshal([]byte(r.stdout), &status), r.stderr)
	return status.Windows[0].Used
}

func TestTwoHundredRacersGetExactlySixtySlots(t *testing.T) {
	t.Parallel()
	onFilesAndRedis(t, func(t *testing.T, s *site) {
		r := s.shell(`for i in $(seq 200); do (thr wait 60/1h --no-wait -q; echo "=$?") & done; wait`)
		assert.Equal(t, 60, strings.Count(r.stdout, "=0\n"), r.stderr)
		assert.Equal(t, 140, strings.Count(r.stdout, "=75\n"), r.stderr)
	})
}

func TestEightProcessesShareOneRate(t *testing.T) {
	t.Parallel()
	onFilesAndRedis(t, func(t *testing.T, s *site) {
		start := time.Now()
		var mu sync.Mutex
		var times []time.Time
		var wg sync.WaitGroup
		for range 8 {
			_, out := s.start(strings.NewReader(strings.Repeat("x\n", 8)), "20/1s", "--name", "api")
			wg.Go(func() {
				for _, err := out.ReadString('\n'); err == nil; _, err = out.ReadString('\n') {
					mu.Lock()
					times = append(times, time.Now())
					mu.Unlock()
				}
			})
		}
		wg.Wait()
		require.Len(t, times, 64)
		// A line can be read late, but never early.
		for i, at := range times {
			assert.GreaterOrEqual(t, at.Sub(start), time.Duration(i/20)*time.Second, "line %d", i)
		}
	})
}

func TestOneWaitGetsPastAGreedyStream(t *testing.T) {
	t.Parallel()
	onFilesAndRedis(t, func(t *testing.T, s *site) {
		_, out := s.start(strings.NewReader(strings.Repeat("x\n", 10_000)), "5/1s", "--name", "api")
		go func() { _, _ = out.Discard(20_000) }()
		s.await(func() bool { return s.thr("", "status", "api").status == 0 })
		r := s.thr("", "wait", "--name", "api", "--max-wait", "2s")
		assert.Zero(t, r.status, r.stderr)
	})
}

func TestKillsAtRandomMomentsGiveNoExtraSlot(t *testing.T) {
	t.Parallel()
	onFilesAndRedis(t, func(t *testing.T, s *site) {
		const limit = 20_000
		random := rand.New(rand.NewPCG(9, 9))
		s.write("in", strings.Repeat("1\n", 40))
		out, err := os.OpenFile(filepath.Join(s.dir, "out"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
		require.NoError(t, err)
		args := []string{fmt.Sprint(limit, "/59m"), "--name", "api", "--by", "line", "--total", "1M/59m", "--no-wait", "in"}
		// Kills are spread over the time that a whole run takes here, once the budget exists.
		require.Zero(t, s.thr("", args...).status)
		start := time.Now()
		require.Zero(t, s.thr("", args...).status)
		life := time.Since(start)
		for range 100 {
			cmd := s.command("thr", args...)
			cmd.Stdout = out
			require.NoError(t, cmd.Start())
			time.Sleep(life/2 + time.Duration(random.Int64N(int64(life/2))))
			_, _ = cmd.Process.Kill(), cmd.Wait()
		}
		require.NoError(t, out.Close())
		done := 2*40 + len(s.read("out"))/2
		assert.GreaterOrEqual(t, s.used("api"), done, "all that went is on record")

		rest := s.thr(strings.Repeat("1\n", limit), fmt.Sprint(limit, "/59m"), "--name", "api", "--key", "1", "--drop", "-q")
		assert.Equal(t, result{rest.stdout, "", 0}, rest, "the budget is neither damaged nor wedged")
		assert.LessOrEqual(t, done+len(rest.stdout)/2, limit)
	})
}

func TestAKilledWaiterSpendsNothingAndAResetFreesTheNext(t *testing.T) {
	t.Parallel()
	onFilesAndRedis(t, func(t *testing.T, s *site) {
		require.Zero(t, s.thr("", "wait", "1/1h", "--name", "api").status)
		waiter := func() (*os.Process, func() error) {
			cmd := s.command("thr", "wait", "--name", "api", "-v")
			stderr, err := cmd.StderrPipe()
			require.NoError(t, err)
			require.NoError(t, cmd.Start())
			_, err = stderr.Read(make([]byte, 1000))
			require.NoError(t, err)
			return cmd.Process, cmd.Wait
		}
		killed, wait := waiter()
		require.NoError(t, killed.Kill())
		require.Error(t, wait())
		assert.Equal(t, 1, s.used("api"))

		stopped, wait := waiter()
		require.NoError(t, stopped.Signal(syscall.SIGSTOP))
		defer func() { _, _ = stopped.Kill(), wait() }()
		_, next := waiter()
		require.Zero(t, s.thr("", "reset", "api").status)
		require.NoError(t, next())
		assert.Equal(t, 1, s.used("api"))
	})
}

func TestAStoppedLockHolderIsNamed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	require.Zero(t, s.thr("", "wait", "5/1h").status)
	paths, err := filepath.Glob(filepath.Join(s.store, "*", "lock"))
	require.NoError(t, err)
	held := flock.New(paths[0])
	require.NoError(t, held.Lock())
	r := s.thr("", "wait", "5/1h", "--max-wait", "1s")
	assert.Equal(t, 125, r.status)
	assert.Contains(t, r.stderr, paths[0])
	require.NoError(t, held.Unlock())
}

func TestADiskThatTakesNoWritesRunsNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	require.Zero(t, s.thr("", "wait", "5/1h", "--name", "old").status)
	for _, name := range []string{"old", "new"} {
		r := s.shell("trap '' XFSZ; ulimit -f 0; thr exec 5/1h --name " + name + " -- echo ran")
		assert.Equal(t, result{"", r.stderr, 125}, r)
		assert.Contains(t, r.stderr, s.store)
	}
	assert.Equal(t, 1, s.used("old"))
	assert.Zero(t, s.thr("", "wait", "1/1h", "--name", "new", "--no-wait").status)
}
