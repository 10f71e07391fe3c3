package console

import (
	"os"

	"golang.org/x/sys/windows"
)

// enableEscapes asks a console to act on escape sequences, and reports whether it will.
func enableEscapes(f *os.File) bool {
	console := windows.Handle(f.Fd())
	var mode uint32
	return windows.GetConsoleMode(console, &mode) == nil && windows.SetConsoleMode(console, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}

func inForeground(*os.File) bool { return true }

// notifyOfQuestions does nothing: this system has no SIGUSR1.
func notifyOfQuestions(chan<- os.Signal) {}
