//go:build unix && !linux

package process

import (
	"os/exec"
	"time"
)

func start(x *exec.Cmd, _ bool) (release func(), err error) { return func() {}, x.Start() }

// descendants cannot be listed here, so an attached command is signalled alone.
func descendants(int) []int { return nil }

// awaitStartUp cannot see a process's state here.
func awaitStartUp(int, time.Duration) {}
