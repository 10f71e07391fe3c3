//go:build unix

package cmd_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSixteenProcessesNeverRunFourAtOnce(t *testing.T) {
	t.Parallel()
	onFilesAndRedis(t, func(t *testing.T, s *site) {
		r := s.shell(`for i in $(seq 16); do thr exec '3 at once' --name n -n 2 -- sh -c 'echo + >>log; sleep 0.05; echo - >>log' & done; wait`)
		running, most := 0, 0
		for _, step := range strings.Fields(s.read("log")) {
			running += map[string]int{"+": 1, "-": -1}[step]
			most = max(most, running)
		}
		assert.Equal(t, 32, strings.Count(s.read("log"), "+"), r.stderr)
		assert.LessOrEqual(t, most, 3)
	})
}

func TestACommandThatOutlivesAKilledThrKeepsItsPlace(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	holder, out := s.start(nil, "exec", "1 at once", "--name", "n", "--", "sh", "-c", "exec 3>&1 4>&1; sleep 60 & echo $!; wait")
	orphan, err := strconv.Atoi(readLine(t, out))
	require.NoError(t, err)
	require.NoError(t, holder.Process.Kill())
	_ = holder.Wait()
	assert.Equal(t, 75, s.thr("", "exec", "--name", "n", "--no-wait", "--", "true").status)
	require.NoError(t, syscall.Kill(orphan, syscall.SIGKILL))
	assert.Zero(t, s.thr("", "exec", "--name", "n", "--max-wait", "10s", "--", "true").status)
}

func TestACommandThatHoldsAPlaceKeepsItsCallersFiles(t *testing.T) {
	t.Parallel()
	r := newSite(t).shell(`thr exec '1 at once' --name n -- sh -c 'echo three >&3; cat "$0"' <(echo piped) 3>&1`)
	assert.Equal(t, result{stdout: "three\npiped\n"}, r)
}

func TestAJobThatExitsCleanlyOnSIGTERMIsLeft(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	cmd, _ := s.start(strings.NewReader("a\n"), "exec", "9/s", "--each", "--resume", "j", "--", "sh", "-c", `trap 'exit 0' TERM; echo up >up; sleep 60 & wait`)
	s.await(func() bool { return s.read("up") != "" })
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	_ = cmd.Wait()
	assert.Equal(t, "a\n", s.thr("a\n", "exec", "9/s", "--each", "--resume", "j", "--", "echo").stdout)
}

func TestSkipWaitsForASlotThatIsNearlyDue(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	run := func() string { return s.thr("", "exec", "1/4s", "--name", "j", "--skip", "--", "echo", "ran").stdout }
	require.Equal(t, "ran\n", run())
	time.Sleep(3850 * time.Millisecond)
	assert.Equal(t, "ran\n", run())
}

func TestRootLeavesAUsersHomeToTheUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("it needs root")
	}
	s := newSite(t)
	require.NoError(t, os.Chown(s.dir, 1234, 1234))
	require.Zero(t, s.shell(`HOME=$PWD XDG_STATE_HOME= THR_STORE= thr wait 5/1h --key k`).status)
	require.NoError(t, filepath.Walk(filepath.Join(s.dir, ".local"), func(path string, info os.FileInfo, err error) error {
		require.NoError(t, err)
		assert.EqualValues(t, 1234, info.Sys().(*syscall.Stat_t).Uid, path)
		return nil
	}))
}
