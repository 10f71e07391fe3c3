package cmd

import (
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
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

// stopOnSignals stops a batch at any signal. The first Ctrl-C lets running work finish.
// Other signals also call end, with the time that the work has to end by itself.
func (c *spender) stopOnSignals(stop func(), end func(sig syscall.Signal, grace time.Duration)) *signals {
	return watchSignals(func(sig syscall.Signal, again bool) {
		stop()
		if sig == syscall.SIGINT && !again {
			if c.progress.Running.Load() > 0 {
				c.Note("letting running work finish; press Ctrl-C again to end it")
			}
			return
		}
		forwarded, grace := sig, 10*time.Second
		if again {
			forwarded, grace = syscall.SIGTERM, time.Second
		}
		end(forwarded, grace)
		// By then the jobs are gone, and only a blocked write can be keeping thr.
		time.AfterFunc(grace+time.Second, func() { os.Exit(conclude(c.Console, bySignal(sig))) })
	})
}
