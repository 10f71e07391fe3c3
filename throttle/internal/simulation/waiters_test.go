//go:build !race

package simulation

import (
	"context"
	"slices"
	"testing/synctest"
	"time"

	"github.com/thr/thr/throttle"
)

// A waiter is a goroutine in WaitFor.
type waiter struct {
	*event
	in         *process
	credential string
	cancel     context.CancelFunc
	served     chan time.Time
	// freeSince is from when nothing has had the right to hold it.
	freeSince time.Time
}

const neverHeld = "d"

// runWaiters has goroutines wait for one window, under credentials that a server holds back for a while.
func (w *world) runWaiters() {
	b := w.budgets[0]
	limit := window{count: 3 + w.Int64N(6), period: pick(w, time.Second, 2*time.Second)}
	for range 1 + w.IntN(2) {
		p := w.open(b)
		var err error
		if p.limiter, err = throttle.New(specOf([]window{limit}), throttle.Options{Budget: p.handle}); err != nil {
			w.failf("new limiter: %v", err)
		}
		b.processes = append(b.processes, p)
	}
	var waiting []*waiter
	heldUntil := map[string]time.Time{}
	defer func() {
		for _, x := range waiting {
			x.cancel()
		}
		synctest.Wait()
	}()
	for step := 0; step < 60 || len(waiting) > 0; step++ {
		p, credential := pick(w, b.processes...), pick(w, "a", "b", "c")
		switch n := w.IntN(10); {
		case step > 600:
			w.failf("%d waiters never had a turn", len(waiting))
		case step >= 60:
		case n < 4:
			waiting = append(waiting, p.wait(pick(w, credential, credential, neverHeld), 1+w.Int64N(3)))
		case n == 4 && len(waiting) > 0:
			i := w.IntN(len(waiting))
			waiting[i].cancel()
			waiting = slices.Delete(waiting, i, i+1)
		case n < 8:
			p.beHeld(credential, pick(w, time.Second, 8*time.Second), heldUntil)
		}
		time.Sleep(137 * time.Millisecond)
		synctest.Wait()
		waiting = w.checkWaiters(waiting, limit, heldUntil)
	}
}

func scopeOf(credential string) throttle.Scope {
	return throttle.Scope{Host: "api.test", Credential: credential}
}

func (p *process) wait(credential string, cost int64) *waiter {
	ctx, cancel := context.WithCancel(p.Context())
	costs := map[string]int64{"": cost}
	x := &waiter{event: &event{least: costs, most: costs, inRoot: theStore}, in: p, credential: credential, cancel: cancel, served: make(chan time.Time, 1)}
	p.logf("%s waits for %d with credential %s", p.name(), cost, credential)
	go func() {
		if _, err := p.limiter.WaitFor(ctx, throttle.Request{Scope: scopeOf(credential), Costs: []throttle.Cost{{Amount: cost}}}); err == nil {
			x.served <- time.Now()
		}
	}()
	synctest.Wait()
	return x
}

// beHeld sends a request that costs nothing, and has the server ask for a wait.
func (p *process) beHeld(credential string, wait time.Duration, heldUntil map[string]time.Time) {
	d, err := p.limiter.Take(p.Context(), throttle.Request{Scope: scopeOf(credential), Open: true, Costs: []throttle.Cost{{}}})
	p.expected(err)
	if d.Allowed {
		p.logf("credential %s is told to wait %v", credential, wait)
		p.expected(d.Grant.Answer(p.Context(), throttle.Feedback{Wait: wait}))
		p.expected(d.Grant.End(p.Context()))
		heldUntil[credential] = time.Now().Add(wait)
	}
}

// checkWaiters returns those that still wait.
func (w *world) checkWaiters(waiting []*waiter, limit window, heldUntil map[string]time.Time) []*waiter {
	b, now := w.budgets[0], time.Now()
	var passed []*waiter
	waiting = slices.DeleteFunc(slices.Clone(waiting), func(x *waiter) bool {
		if len(x.served) == 0 {
			passed = append(passed, x)
			return false
		}
		x.cancel()
		x.asked = <-x.served
		x.answered = x.asked
		w.logf("credential %s got %d", x.credential, x.least[""])
		earlier := slices.DeleteFunc(slices.Clone(b.events), func(e *event) bool { return e.asked.After(x.asked) })
		if broken := exceeds(limit, earlier, x.event, theStore); broken != "" {
			w.failf("granted %s", broken)
		}
		w.checkTurns(x, passed, limit)
		b.events = append(b.events, x.event)
		return true
	})
	// Each waiter may have to leave room for all others that are not held.
	var wanted int64
	for _, e := range b.events {
		if now.Sub(e.asked) < limit.period {
			wanted += e.least[""]
		}
	}
	held := func(x *waiter) bool { return now.Before(heldUntil[x.credential]) }
	for _, x := range waiting {
		if !held(x) {
			wanted += x.least[""]
		}
	}
	for _, x := range waiting {
		if held(x) || wanted > limit.count || x.freeSince.IsZero() {
			x.freeSince = now
		}
		if now.Sub(x.freeSince) > 2*throttle.Recheck {
			w.failf("a waiter with credential %s is held, though nothing holds it", x.credential)
		}
	}
	return waiting
}

// checkTurns checks that a waiter who was served has left room for each earlier one that it passed.
func (w *world) checkTurns(x *waiter, passed []*waiter, limit window) {
	spent := slices.DeleteFunc(slices.Clone(w.budgets[0].events), func(e *event) bool { return !e.asked.Before(x.asked) })
	for _, earlier := range passed {
		// On Redis a process's copy may lack the latest tickets of another.
		known := w.backend != onRedis || earlier.in == x.in
		turn := &event{asked: x.asked, answered: x.asked, least: earlier.least}
		if known && earlier.credential == neverHeld && exceeds(limit, append(spent, x.event), turn, theStore) != "" {
			w.failf("a waiter has taken the turn of an earlier one")
		}
	}
}
