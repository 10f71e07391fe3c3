//go:build !linux

package pipe

import (
	"os"
	"time"
)

// Of returns nil: this system does not tell a writer about its pipe.
func Of(*os.File) *Pipe { return nil }

// Widen is never reached on this system.
func (p *Pipe) Widen() {}

// Unread is never reached on this system.
func (p *Pipe) Unread() int { return 0 }

// AwaitInput is never reached on this system.
func (p *Pipe) AwaitInput(time.Duration) bool { return false }

// AwaitBreak is never reached on this system.
func (p *Pipe) AwaitBreak() { select {} }

// Pause sleeps briefly.
func Pause(d time.Duration) { time.Sleep(d) }
