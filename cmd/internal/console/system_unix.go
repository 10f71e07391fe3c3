//go:build unix

package console

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// inForeground is false for a background job, which must not draw over the prompt.
func inForeground(terminal *os.File) bool {
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err != nil || int32(group) == int32(unix.Getpgrp())
}

// notifyOfQuestions sends on asked whenever someone asks how the run is going.
func notifyOfQuestions(asked chan<- os.Signal) { signal.Notify(asked, unix.SIGUSR1) }

// enableEscapes has nothing to do: a terminal here acts on escape sequences.
func enableEscapes(*os.File) bool { return true }
