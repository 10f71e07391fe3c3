//go:build unix && !linux

package process

import (
	"syscall"
	"time"
)

func attributes(attached bool) *syscall.SysProcAttr { return detached(attached) }

// descendants cannot be listed here, so an attached command is signalled alone.
func descendants(int) []int { return nil }

// awaitStartUp cannot see a process's state here.
func awaitStartUp(int, time.Duration) {}
