package throttle

import (
	"context"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/thr/thr/throttle/internal/meter"
	"github.com/thr/thr/throttle/internal/wire"
)

const (
	// An open grant that no lock vouches for is a lease: it lapses after
	// leaseLife, and its holder renews it every leaseRenewal.
	leaseLife    = 15 * meter.Second
	leaseRenewal = 5 * time.Second
	// maxReservations bounds the open grants that hold no place. Past it, a reservation stands.
	maxReservations = 8192
)

// A lockStore is a Store whose system frees a lock when its holder dies. Places
// are then held by locks, and a dead holder's is free at once.
type lockStore interface {
	Lock(name string, id uint64) (*os.File, error)
	Unlock(*os.File)
	Locked(name string, id uint64) bool
}

// An openGrant is running work, as the budget lists it.
type openGrant struct {
	id, key uint64
	at      int64
	// lapses is zero if a lock vouches for the holder, or the budget is in memory.
	lapses int64
	place  bool
	// reserved is what may still be given back.
	reserved []Cost
	// receipts, if the grant came from a log, correct those that its Grant holds.
	receipts []receipt
	holder   string
}

func (o *openGrant) fields(w *wire.Wire) {
	w.ID(&o.id)
	w.ID(&o.key)
	w.Ints(&o.at, &o.lapses)
	w.Flag(&o.place)
	if w.Text(&o.holder); w.Reading {
		o.reserved, o.receipts = nil, nil // its Grant, or a copy of the root, shares them
	}
	costFields(w, &o.reserved)
	receiptFields(w, &o.receipts)
}

// putOpen lists a grant, and reports whether there was room.
func (r *root) putOpen(o openGrant) bool {
	if r.dropOpen(o.id); !o.place && len(r.open) >= maxReservations {
		return false
	}
	r.open = append(r.open, o)
	return true
}

// dropOpen returns the grant's entry, which is zero if it was not listed.
func (r *root) dropOpen(id uint64) openGrant { return takeOpen(&r.open, id) }

func takeOpen(list *[]openGrant, id uint64) (o openGrant) {
	if i := slices.IndexFunc(*list, func(o openGrant) bool { return o.id == id }); i >= 0 {
		o = (*list)[i]
		*list = slices.Delete(*list, i, i+1)
	}
	return o
}

// renew extends a lease. One that has lapsed counts as running again, though its reservation stands.
func (r *root) renew(o openGrant, now int64) {
	if i := slices.IndexFunc(r.open, func(listed openGrant) bool { return listed.id == o.id }); i >= 0 {
		r.open[i].lapses = now + leaseLife
	} else if o.place {
		o.reserved, o.lapses = nil, now+leaseLife
		r.open = append(r.open, o)
	}
}

// dropAbandonedLocked forgets the grants whose holders are gone, and reports
// whether there were any. Locks take system calls, so they are tested only if
// asked, or after a lease's life.
func (b *Budget) dropAbandonedLocked(v *view, testLocks bool) bool {
	r, now := v.root, v.at.Now
	locker, _ := b.Store.(lockStore)
	if testLocks = testLocks || now-b.locksTestedAt > leaseLife; testLocks {
		b.locksTestedAt = now
	}
	before := len(r.open)
	r.open = slices.DeleteFunc(r.open, func(o openGrant) bool {
		if o.lapses != 0 {
			return o.lapses <= now
		}
		return testLocks && locker != nil && !locker.Locked(b.Name, o.id)
	})
	return len(r.open) < before
}

// countPlaces tells the counters of "N at once" how many places are held.
func (v *view) countPlaces(key string) {
	var all, ofKey int64
	hash := keyHash(key)
	for i := range v.root.open {
		if o := &v.root.open[i]; o.place {
			if all++; o.key == hash {
				ofKey++
			}
		}
	}
	occupy(v.ledger(false), all)
	occupy(v.ledger(true), ofKey)
}

func occupy(g meter.Ledger, places int64) {
	for i := range g {
		if g[i].Rule.Kind == meter.Places {
			g[i].Occupy(places)
		}
	}
}

// refundable returns the most that open grants may give back to a window.
func (r *root) refundable(c *check, key string) (sum int64) {
	hash := keyHash(key)
	for i := range r.open {
		for _, cost := range r.open[i].reserved {
			if cost.Unit == c.rule.Window.Unit && (!c.perKey || r.open[i].key == hash) {
				sum = min(sum+c.rule.Amount(cost.Amount, cost.Millionths), meter.MaxAmount)
			}
		}
	}
	return sum
}

// leases renews this process's open grants, for as long as there are any.
type leases struct {
	mu     sync.Mutex
	grants map[*Grant]struct{}
	timer  *time.Timer
}

func (ls *leases) add(g *Grant) {
	if g.entry.lapses == 0 {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if len(ls.grants) == 0 {
		ls.grants = map[*Grant]struct{}{}
		ls.timer = time.AfterFunc(leaseRenewal, func() { ls.renew(g.limiter.budget) })
	}
	ls.grants[g] = struct{}{}
}

// stop ends the renewing of a grant.
func (ls *leases) stop(g *Grant) {
	if g.entry.lapses == 0 {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if delete(ls.grants, g); len(ls.grants) == 0 {
		ls.timer.Stop()
	}
}

func (ls *leases) renew(b *Budget) {
	ls.mu.Lock()
	grants := slices.Collect(maps.Keys(ls.grants))
	ls.mu.Unlock()
	if len(grants) == 0 {
		return
	}
	next := leaseRenewal
	err := b.update(context.Background(), access{deadline: time.Now()}, func(v *view) (change, error) {
		if v.missing {
			return unchanged, nil
		}
		for _, g := range grants {
			if g.ended.Load() {
				continue
			}
			v.noteRenewal(g.entry)
			v.root.renew(g.entry, v.at.Now)
		}
		return changed, nil
	})
	if err != nil {
		next = Recheck // new work meets the same failure, and does not start
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.timer.Reset(next)
}
