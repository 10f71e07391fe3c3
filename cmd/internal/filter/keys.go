package filter

import (
	"context"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/throttle"
)

// maxKnownKeys bounds memory. Forgetting a key only costs a question to the limiter.
const maxKnownKeys = 1 << 17

// A key is what the filter remembers of one.
type key struct {
	name string
	// refusedUntil is the end of the wait that the limiter last stated, under --drop.
	refusedUntil int64
	cause        throttle.Cause
	// unreported counts dropped lines that the progress has not been told are this key's.
	unreported atomic.Int64
}

// keys lets a flood of lines be dropped without a question for each.
type keys struct {
	progress *console.Progress
	known    map[string]*key
	// revision is the budget's when the oldest refusal came, and probe is a refused request.
	revision  int64
	probe     *throttle.Request
	recheckAt time.Time

	mu         sync.Mutex
	unreported []*key
}

func (ks *keys) find(name string) *key {
	if k := ks.known[name]; k != nil {
		return k
	}
	if ks.known == nil || len(ks.known) >= maxKnownKeys {
		ks.known = map[string]*key{}
	}
	k := &key{name: strings.Clone(name)}
	ks.known[k.name] = k
	return k
}

// refused counts a line that d has refused. If the key's later lines are sure to
// cost the same, they are refused until the same time.
func (ks *keys) refused(k *key, req *throttle.Request, d *throttle.Decision, now int64, sameCost bool) {
	if k.cause != d.Cause {
		ks.mu.Lock()
		ks.reportLocked(k)
		k.cause = d.Cause
		ks.mu.Unlock()
	}
	if ks.dropped(k); !sameCost {
		return
	}
	if k.refusedUntil = now + int64(d.Wait); d.Final {
		k.refusedUntil = math.MaxInt64
	}
	if ks.probe == nil {
		ks.revision, ks.probe, ks.recheckAt = d.Revision, &throttle.Request{Key: k.name, Costs: req.Costs}, time.Now().Add(throttle.Recheck)
	}
}

// recheck forgets the refusals once a reset, a new limit or a refund may have shortened them.
func (ks *keys) recheck(ctx context.Context, l *throttle.Limiter, now time.Time) {
	if ks.probe == nil || now.Before(ks.recheckAt) {
		return
	}
	ks.recheckAt = now.Add(throttle.Recheck)
	// An error comes again when the next line is asked about.
	if d, err := l.Peek(ctx, *ks.probe); err != nil || d.Revision != ks.revision {
		ks.forgetRefusals()
	}
}

func (ks *keys) forgetRefusals() { ks.known, ks.probe = nil, nil }

func (ks *keys) dropped(k *key) {
	if k.unreported.Add(1) > 1 {
		return
	}
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if ks.unreported = append(ks.unreported, k); len(ks.unreported) == 1 {
		time.AfterFunc(throttle.Recheck, ks.report)
	}
}

// report tells the progress whose lines were dropped. Telling it line by line
// would take as long as all the rest.
func (ks *keys) report() {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	for _, k := range ks.unreported {
		ks.reportLocked(k)
	}
	ks.unreported = nil
}

func (ks *keys) reportLocked(k *key) {
	if n := k.unreported.Swap(0); n > 0 {
		ks.progress.Attribute(k.name, k.cause, n)
	}
}
