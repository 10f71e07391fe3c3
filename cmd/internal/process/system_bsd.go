//go:build unix && !linux

package process

import "time"

func (c *command) start() error { return c.Start() }

// descendants cannot be listed here, so an attached command is signalled alone.
func descendants(int) []int { return nil }

// awaitStartUp cannot see a process's state here.
func awaitStartUp(int, time.Duration) {}
