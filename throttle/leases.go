package throttle

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/thr/thr/throttle/internal/ledger"
)

// leaseRenewal is a third of a lease's life.
const leaseRenewal = 5 * time.Second

// leases renews this process's open grants, for as long as there are any.
type leases struct {
	mu     sync.Mutex
	grants []*Grant
	timer  *time.Timer
}

func (ls *leases) add(g *Grant) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if len(ls.grants) == 0 {
		ls.timer = time.AfterFunc(leaseRenewal, func() { ls.renew(g.limiter.budget) })
	}
	ls.grants = append(ls.grants, g)
}

// remove ends the renewing of a grant, and reports whether others remain.
func (ls *leases) remove(g *Grant) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.grants = slices.DeleteFunc(ls.grants, func(other *Grant) bool { return other == g })
	if len(ls.grants) == 0 {
		ls.timer.Stop()
	}
	return len(ls.grants) > 0
}

func (ls *leases) renew(b *Budget) {
	// The grants are read during the transaction, so that no renewal can follow a grant's end.
	err := b.change(context.Background(), access{deadline: time.Now()}, func(l *ledger.Ledger) {
		ls.mu.Lock()
		defer ls.mu.Unlock()
		for _, g := range ls.grants {
			l.Renew(g.entry)
		}
	})
	next := leaseRenewal
	if err != nil {
		next = Recheck // new work meets the same failure, and does not start
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if len(ls.grants) > 0 {
		ls.timer.Reset(next)
	}
}
