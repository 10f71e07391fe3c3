//go:build !race

package cmd_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBodiesInMemoryHaveATotal(t *testing.T) {
	t.Parallel()
	const bodies, megabytes = 16, 20
	body := bytes.Repeat([]byte("x"), megabytes<<20)
	server := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { _, _ = w.Write(body) })
	cmd := newSite(t).command("thr", "urls", "999/s", "--pick", "header:Content-Type")
	cmd.Env = append(cmd.Env, "GOGC=10") // so that the peak shows what is held, and little garbage
	// Open input keeps the process, and so its peak, there to be read.
	more, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	defer func() { _, _ = more.Close(), cmd.Wait() }()
	out := bufio.NewReader(stdout)
	_, err = io.WriteString(more, strings.Repeat(server.list("/large"), bodies))
	require.NoError(t, err)
	for range bodies {
		require.Contains(t, readLine(t, out), "text/plain")
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	require.NoError(t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes int
	_, err = fmt.Sscan(peak, &kilobytes)
	require.NoError(t, err)
	assert.Less(t, kilobytes>>10, 3*64, "MiB at the peak, of 320 MiB of bodies")
}
