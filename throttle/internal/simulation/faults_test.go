//go:build !race

package simulation

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"
)

// lapse excuses the places of grants whose leases may have run out.
func (p *process) lapse() {
	for _, g := range p.grants {
		g.running = false
	}
}

func (p *process) fault() {
	if p.backend == inMemory {
		return
	}
	switch n := p.IntN(8); {
	case n == 0:
		p.logf("%s is killed", p.name())
		p.of.faulted = true
		p.kill()
	case n == 1:
		p.confirmAfter = pick(p.world, 500*time.Millisecond, 2*time.Second)
		p.logf("%s stalls for %v", p.name(), p.confirmAfter)
		p.of.faulted = true
		p.ask(p.someRequests())
	case n == 2:
		p.sitOutOutage()
	case n == 3:
		p.stepClock()
	case p.backend != onRedis:
	case n < 6:
		p.logf("%s loses a reply", p.name())
		p.wire.loseReply, p.of.faulted = true, true
		pick(p.world, p.end, func() { p.ask(p.someRequests()) })()
		p.wire.loseReply = false
	case n == 6:
		p.evict(p.key)
	default:
		p.loseRecords()
	}
}

func (p *process) sitOutOutage() {
	down, span := pick(p.world, &p.outage, &p.cutOff), pick(p.world, time.Second, 20*time.Second)
	p.logf("%s has no store for %v; nor have others: %v", p.name(), span, down == &p.outage)
	*down = true
	req := p.someRequests()[:1]
	req[0].Deadline = time.Now()
	p.ask(req)
	time.Sleep(span)
	for _, b := range p.budgets {
		for _, other := range b.processes {
			if span > 5*time.Second && (p.outage || other == p) {
				other.lapse()
				b.faulted = true
			}
		}
	}
	*down = false
}

func (w *world) stepClock() {
	step, forward := pick(w, 500*time.Millisecond, 5*time.Second, 10*time.Minute), w.oneIn(2)
	w.logf("the clock steps by %v; forward: %v", step, forward)
	if forward {
		w.ahead += step
	} else {
		w.behind += step
	}
	for _, b := range w.budgets {
		b.faulted = true
		for _, p := range b.processes {
			if forward {
				p.lapse()
			}
		}
	}
}

// evict takes one key's record from the server, in every budget.
func (w *world) evict(key string) {
	w.logf("the server evicts key %s", key)
	time.Sleep(time.Microsecond)
	w.losses++
	sum := sha256.Sum256([]byte(key))
	for name := range theServer().strings {
		if strings.HasSuffix(name, hex.EncodeToString(sum[:16])) {
			theServer().remove(name)
		}
	}
	w.lost = true
	for _, b := range w.budgets {
		b.faulted = true
		for _, e := range b.events {
			if e.key == key {
				e.inKey &^= theStore
			}
		}
		for _, l := range b.limits {
			if l.key != nil && *l.key == key {
				l.heldBy &^= theStore
			}
		}
	}
}

// loseRecords empties the server. Only what a process knows can come back.
func (w *world) loseRecords() {
	w.logf("the server loses its data")
	time.Sleep(time.Microsecond) // records are told apart by the microsecond of their birth
	theServer().flush()
	w.lost = true
	w.losses++
	for _, b := range w.budgets {
		b.faulted, b.pausedUntil = true, time.Time{}
		for _, e := range b.events {
			e.inRoot, e.inKey, e.running = e.inRoot&^theStore, e.inKey&^theStore, false
		}
		for _, l := range b.limits {
			l.heldBy &^= theStore
		}
	}
}
