package cmd

import (
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
)

// signals remembers the first signal that asked thr to stop.
type signals struct{ number atomic.Int32 }

// watchSignals calls handle with each such signal, and whether one came before.
func watchSignals(handle func(sig syscall.Signal, again bool)) *signals {
	s := &signals{}
	incoming := make(chan os.Signal, 8)
	// Catching SIGPIPE turns it into an error from Write, so that jobs are not orphaned.
	for _, sig := range [...]syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE} {
		if !signal.Ignored(sig) { // as under nohup
			signal.Notify(incoming, sig)
		}
	}
	go func() {
		for received := range incoming {
			if sig := received.(syscall.Signal); sig != syscall.SIGPIPE {
				handle(sig, !s.number.CompareAndSwap(0, int32(sig)))
			}
		}
	}()
	return s
}

func (s *signals) first() syscall.Signal { return syscall.Signal(s.number.Load()) }
