package batch

import (
	"sync/atomic"
	"time"
)

const (
	// A run is fast if it makes leadStep attempts within leadWait.
	leadStep = 256
	leadWait = 100 * time.Millisecond
)

// A lead keeps reading only a little ahead of a fast run, where a full queue would
// cost the collector a fifth of all the time. A run that is slow, or has lanes that
// must wait, is soon read ahead as far as its queue allows.
type lead struct {
	attempts atomic.Int64
	stepped  chan struct{}
	most     int64
}

func newLead() *lead { return &lead{stepped: make(chan struct{}, 1), most: 8 * leadStep} }

// attempt counts a task that has left the queue.
func (l *lead) attempt() {
	if l.attempts.Add(1)%leadStep == 0 {
		select {
		case l.stepped <- struct{}{}:
		default:
		}
	}
}

// await returns when more may be read, after so many items.
func (l *lead) await(fed int64, stop <-chan struct{}) {
	for fed-l.attempts.Load() > l.most {
		select {
		case <-stop:
			return
		case <-l.stepped:
		case <-time.After(leadWait):
			l.most *= 16
		}
	}
}
