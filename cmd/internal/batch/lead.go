package batch

import (
	"sync/atomic"
	"time"
)

const (
	shortLead = 2048
	// A run is fast if it makes fastRun attempts within leadWait.
	leadWait = 20 * time.Millisecond
	fastRun  = 50
)

// A lead keeps reading only a little ahead of a fast run, since a long queue costs memory
// and the collector's time. A slower run, whose lanes may have to pass each other, is
// soon read as far ahead as its queue allows.
type lead struct {
	attempts  atomic.Int64
	doublings int
}

// await returns when more may be read, after so many items.
func (l *lead) await(fed int64) {
	for fed-l.attempts.Load() > shortLead<<l.doublings {
		before := l.attempts.Load()
		time.Sleep(leadWait)
		if l.attempts.Load()-before < fastRun {
			l.doublings++
		}
	}
}
