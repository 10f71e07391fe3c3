//go:build !unix

package console

import "os"

func inForeground(*os.File) bool { return true }

// notifyOfQuestions does nothing: this system has no SIGUSR1.
func notifyOfQuestions(chan<- os.Signal) {}
