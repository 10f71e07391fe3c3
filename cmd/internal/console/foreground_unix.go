//go:build unix

package console

import (
	"os"

	"golang.org/x/sys/unix"
)

// inForeground is false for a background job, which must not draw over the prompt.
func inForeground(terminal *os.File) bool {
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err != nil || int32(group) == int32(unix.Getpgrp())
}
