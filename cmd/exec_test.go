//go:build unix

package cmd_test

import (
	"fmt"
	"io"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func numbers(n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintln(&b, i+1)
	}
	return b.String()
}

func TestALoopAroundExecIsThrottled(t *testing.T) {
	t.Parallel()
	start := time.Now()
	r := newSite(t).shell(`for i in 1 2 3 4 5; do thr exec 2/300ms -- echo $i; done`)
	assert.Equal(t, result{numbers(5), "", 0}, r)
	assert.GreaterOrEqual(t, time.Since(start), 600*time.Millisecond)
}

func TestItemsAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, input := range []string{"a b\nc", "\xef\xbb\xbfa b\r\n\r\n\tc \r\n", "a b\rc\r", "\xff\xfea\x00 \x00b\x00\r\x00\n\x00c\x00"} {
		assert.Equal(t, result{"[a b][c]", "", 0}, s.thr(input, "exec", "99/s", "--each", "--", "printf", "[%s]"), "%q", input)
	}
	assert.Equal(t, "[ a\nb][c]", s.thr(" a\nb\x00c\x00", "exec", "99/s", "--each", "-0", "--", "printf", "[%s]").stdout)
}

func TestAnItemTooLargeForAnArgument(t *testing.T) {
	t.Parallel()
	s, input := newSite(t), strings.Repeat("x", 300_000)+"\nsmall\n"
	r := s.thr(input, "exec", "99/s", "--each", "--", "echo")
	assert.Equal(t, result{"small\n", r.stderr, 123}, r)
	assert.Contains(t, r.stderr, "use --stdin")
	assert.True(t, s.thr(input, "exec", "99/s", "--each", "--stdin", "--", "cat").stdout == input)
}

func TestParallelOutputNeverInterleaves(t *testing.T) {
	t.Parallel()
	r := newSite(t).thr(numbers(6), "exec", "99/s", "--each", "-j", "6", "-k", "--", "sh", "-c", `yes "$THR_ITEM" | head -n 400000`)
	var want strings.Builder
	for i := range 6 {
		want.WriteString(strings.Repeat(fmt.Sprintln(i+1), 400_000))
	}
	assert.True(t, r.stdout == want.String(), r.stderr)
}

// gone reports whether a process has ended, reaped or not.
func (s *site) gone(pid string) bool {
	state := s.shell("ps -o stat= -p " + pid).stdout
	return state == "" || strings.HasPrefix(strings.TrimSpace(state), "Z")
}

func TestSignals(t *testing.T) {
	t.Parallel()
	// Each job notes a grandchild, and finishes when a file appears.
	const job = `(until [ -e go ]; do sleep 0.02; done) & echo $! >> pids; wait; echo finished`
	for name, c := range map[string]struct {
		signals  []syscall.Signal
		finished int
	}{
		"one Ctrl-C lets jobs finish": {[]syscall.Signal{syscall.SIGINT}, 2},
		"a second ends them":          {[]syscall.Signal{syscall.SIGINT, syscall.SIGINT}, 0},
		"SIGTERM is forwarded":        {[]syscall.Signal{syscall.SIGTERM}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			cmd, out := s.start(strings.NewReader(numbers(9)), "exec", "99/s", "--each", "-j", "2", "--", "sh", "-c", job)
			s.await(func() bool { return strings.Count(s.read("pids"), "\n") == 2 })
			for _, sig := range c.signals {
				require.NoError(t, cmd.Process.Signal(sig))
				time.Sleep(300 * time.Millisecond)
			}
			if c.finished > 0 {
				s.write("go", "")
			}
			assert.Equal(t, -int(c.signals[0]), statusOf(cmd.Wait()), "thr dies by the signal, which stops a shell's loop")
			written, err := io.ReadAll(out)
			require.NoError(t, err)
			assert.Equal(t, strings.Repeat("finished\n", c.finished), string(written))
			pids := strings.Fields(s.read("pids"))
			assert.Len(t, pids, 2, "nothing new started")
			s.await(func() bool { return s.gone(pids[0]) && s.gone(pids[1]) })
		})
	}
}

func TestATimeoutEndsTheWholeGroupEvenIfItResists(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	r := s.thr("", "exec", "9/s", "--timeout", "500ms", "--", "sh", "-c", `(trap '' TERM; exec sleep 60 >/dev/null 2>&1) & echo $!; wait`)
	require.Equal(t, 124, r.status)
	s.await(func() bool { return s.gone(strings.TrimSpace(r.stdout)) })
}

func TestARetriedCommandGetsItsInputAgainOrIsNotRetried(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write("body", "payload\n")
	const retry = "thr exec unlimited --retries 1 -- sh -c "
	assert.Equal(t, result{"payload\npayload\n", "", 3}, s.shell(retry+"'cat; exit 3' < body"))
	if runtime.GOOS == "linux" {
		for _, writer := range []string{"cat body", "yes payload", "{ sleep 0.2; cat body; sleep 1; }"} {
			r := s.shell(writer + " 2>/dev/null | " + retry + "'head -1; exit 3'")
			assert.Equal(t, result{"payload\n", r.stderr, 3}, r, writer)
			assert.Contains(t, r.stderr, "not retried", writer)
		}
	}
	assert.Equal(t, "x\nx\npayload\n", s.shell("cat body | { "+retry+"'echo x; exit 3'; cat; }").stdout, "a loop's input is left alone")
}

func TestASignalEndsARunWhoseOutputIsBlocked(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	cmd, out := s.start(nil, "exec", "unlimited", "-n", "3", "-j", "2", "--", "head", "-c", "1000000", "/dev/zero")
	_, err := out.Peek(1)
	require.NoError(t, err)
	for range 2 {
		require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		time.Sleep(200 * time.Millisecond)
	}
	assert.Equal(t, -int(syscall.SIGTERM), statusOf(cmd.Wait()))
}

func TestResumeAfterAKillLosesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const items, jobs, kills = 300, 4, 3
	args := []string{"exec", "unlimited", "--each", "-j", strconv.Itoa(jobs), "--resume", "journal", "--", "echo"}
	var all string
	for range kills {
		cmd, out := s.start(strings.NewReader(numbers(items)), args...)
		for range 20 {
			all += readLine(t, out) + "\n"
		}
		require.NoError(t, cmd.Process.Kill())
		rest, err := io.ReadAll(out)
		require.NoError(t, err)
		all += string(rest)
	}
	all += s.thr(numbers(items), args...).stdout
	assert.Subset(t, strings.Fields(all), strings.Fields(numbers(items)))
	assert.LessOrEqual(t, len(strings.Fields(all)), items+kills*jobs)
}

func TestTwoRunsOnOneJournalNeverBothDoAnItem(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var results [2]result
	var wg sync.WaitGroup
	for i := range results {
		wg.Go(func() {
			results[i] = s.thr(numbers(40), "exec", "10/100ms", "--each", "--resume", "journal", "--", "echo")
		})
	}
	wg.Wait()
	assert.Equal(t, numbers(40), results[0].stdout+results[1].stdout)
	assert.Equal(t, [2]int{}, [2]int{results[0].status, results[1].status})
}
