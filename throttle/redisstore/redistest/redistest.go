// Package redistest runs real Redis servers on loopback, for tests.
package redistest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A Server is a redis-server process that ends with its test.
type Server struct {
	Port int
	Dir  string
	t    testing.TB
	args []string
	cmd  *exec.Cmd
}

// Start runs a server with extra lines of configuration. Without redis-server
// it skips the test, or fails it if THR_REQUIRE_REDIS is set.
func Start(t testing.TB, config ...string) *Server {
	t.Helper()
	return start(t, config)
}

// StartSentinel runs a Sentinel that knows the master on a port by the name "main".
func StartSentinel(t testing.TB, masterPort string, config ...string) *Server {
	t.Helper()
	return start(t, append(config, "sentinel monitor main 127.0.0.1 "+masterPort+" 1"), "--sentinel")
}

func start(t testing.TB, config []string, flags ...string) *Server {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil {
		require.Empty(t, os.Getenv("THR_REQUIRE_REDIS"), "redis-server is not installed")
		t.Skip("redis-server is not installed")
	}
	s := &Server{Port: FreePort(t), Dir: t.TempDir(), t: t}
	text := fmt.Sprintf("bind 127.0.0.1\nport %d\ndir %q\n", s.Port, s.Dir)
	for _, line := range config {
		text += line + "\n"
	}
	path := filepath.Join(s.Dir, "redis.conf")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	s.args = append([]string{path}, flags...)
	s.Restart()
	t.Cleanup(s.Kill)
	return s
}

// FreePort returns a loopback port that nothing listens on.
func FreePort(t testing.TB) int {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, l.Close())
	return l.Addr().(*net.TCPAddr).Port
}

// Addr returns the server's host and port.
func (s *Server) Addr() string { return "127.0.0.1:" + strconv.Itoa(s.Port) }

// URL returns the server's store URL.
func (s *Server) URL() string { return "redis://" + s.Addr() }

// Kill ends the server at once.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
		s.cmd = nil
	}
}

// Restart starts the server again on the same port and folder.
func (s *Server) Restart() {
	s.Kill()
	s.cmd = exec.Command("redis-server", s.args...)
	require.NoError(s.t, s.cmd.Start())
	require.Eventually(s.t, func() bool {
		conn, err := net.Dial("tcp", s.Addr())
		return err == nil && conn.Close() == nil
	}, 20*time.Second, 5*time.Millisecond, "redis-server did not start")
}
