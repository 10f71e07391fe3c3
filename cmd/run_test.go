//go:build unix

package cmd_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/thr/thr/throttle/redisstore/redistest"
)

// A site is a folder and a store in which real processes run.
type site struct {
	t          testing.TB
	dir, store string
}

func newSite(t testing.TB) *site {
	dir := t.TempDir()
	return &site{t, dir, filepath.Join(dir, "store")}
}

func onFilesAndRedis(t *testing.T, test func(t *testing.T, s *site)) {
	t.Run("files", func(t *testing.T) { test(t, newSite(t)) })
	t.Run("redis", func(t *testing.T) {
		s := newSite(t)
		s.store = redistest.Start(t).URL()
		test(t, s)
	})
}

func (s *site) command(program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute)
	s.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.WaitDelay = s.dir, time.Second
	cmd.Env = append(os.Environ(), "THR_STORE="+s.store, "THR_NAME=", "http_proxy=", "HTTP_PROXY=")
	return cmd
}

type result struct {
	stdout, stderr string
	status         int
}

func statusOf(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
			return -int(status.Signal())
		}
		return exit.ExitCode()
	} else if err != nil {
		return -1000
	}
	return 0
}

func finish(cmd *exec.Cmd, stdin string) result {
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	status := statusOf(cmd.Run())
	return result{stdout.String(), stderr.String(), status}
}

func (s *site) thr(stdin string, args ...string) result {
	return finish(s.command("thr", args...), stdin)
}

func (s *site) shell(script string) result { return finish(s.command("bash", "-c", script), "") }

// start runs thr in the background, and returns its output.
func (s *site) start(stdin io.Reader, args ...string) (*exec.Cmd, *bufio.Reader) {
	cmd := s.command("thr", args...)
	r, w, err := os.Pipe()
	require.NoError(s.t, err)
	cmd.Stdin, cmd.Stdout = stdin, w
	require.NoError(s.t, errors.Join(cmd.Start(), w.Close()))
	s.t.Cleanup(func() { _, _, _ = cmd.Process.Kill(), cmd.Wait(), r.Close() })
	return cmd, bufio.NewReader(r)
}

func (s *site) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(data)
}

func (s *site) write(name, content string) {
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o600))
}

func (s *site) await(condition func() bool) {
	s.t.Helper()
	require.Eventually(s.t, condition, 30*time.Second, 5*time.Millisecond)
}

func readLine(t testing.TB, r *bufio.Reader) string {
	t.Helper()
	line, err := r.ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(line)
}
