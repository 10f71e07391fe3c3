//go:build !linux

package pipe

import (
	"io"
	"os"
	"time"
)

// Of returns nil: this system does not tell a writer about its pipe.
func Of(*os.File) *Pipe { return nil }

// Relay returns nil: this system cannot move pages between pipes.
func Relay(_, _ *os.File) io.ReadWriter { return nil }

// Move is never reached on this system.
func Move(_, _ *os.File, _ int) error { return nil }

// AwaitData is never reached on this system.
func (p *Pipe) AwaitData() int { return 0 }

// Widen is never reached on this system.
func (p *Pipe) Widen() {}

// Unread is never reached on this system.
func (p *Pipe) Unread() int { return 0 }

// WatchReads is never reached on this system.
func (p *Pipe) WatchReads() func() bool { return nil }

// AwaitBreak is never reached on this system.
func (p *Pipe) AwaitBreak(time.Duration) bool { return false }
