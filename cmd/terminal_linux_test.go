package cmd_test

import (
	"bufio"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// openTerminal returns the two sides of a new pseudo-terminal.
func openTerminal(t *testing.T) (keyboard, tty *os.File) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skip(err)
	}
	require.NoError(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	tty, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = tty.Close(), keyboard.Close() })
	return keyboard, tty
}

func TestTimeUnderCtrlZDoesNotCountTowardsATimeout(t *testing.T) {
	t.Parallel()
	keyboard, tty := openTerminal(t)
	cmd := newSite(t).command("thr", "exec", "9/s", "--timeout", "3s", "--", "sh", "-c", "echo ready; read line")
	cmd.Stdin, cmd.SysProcAttr = tty, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	readLine(t, bufio.NewReader(out))

	require.NoError(t, cmd.Process.Signal(syscall.SIGTSTP))
	time.Sleep(3500 * time.Millisecond)
	require.NoError(t, cmd.Process.Signal(syscall.SIGCONT))
	time.Sleep(200 * time.Millisecond)
	_, err = keyboard.WriteString("\n")
	require.NoError(t, err)
	assert.NoError(t, cmd.Wait())
}

func TestOneCtrlDEndsTypedInput(t *testing.T) {
	t.Parallel()
	for _, typed := range []string{"\x04", "a\n\x04"} {
		keyboard, tty := openTerminal(t)
		cmd := newSite(t).command("timeout", "--foreground", "20", "thr", "exec", "9/s", "--each", "--", "true")
		cmd.Stdin = tty
		_, err := keyboard.WriteString(typed)
		require.NoError(t, err)
		assert.NoError(t, cmd.Run(), "%q", typed)
	}
}

func TestOrphansOnATerminalAreReaped(t *testing.T) {
	t.Parallel()
	_, tty := openTerminal(t)
	// The command ends once it is thr's only child.
	const script = `for i in $(seq 30); do (true &); done; until [ $(ps -o pid= --ppid $PPID | wc -l) = 1 ]; do sleep 0.05; done`
	cmd := newSite(t).command("thr", "exec", "9/s", "--timeout", "30s", "--", "sh", "-c", script)
	cmd.Stdin, cmd.SysProcAttr = tty, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	assert.NoError(t, cmd.Run())
}
