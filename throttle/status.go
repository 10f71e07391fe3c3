package throttle

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/thr/thr/spec"
)

// A Status describes a budget at one instant.
type Status struct {
	At       time.Time
	Policy   Policy
	Pressure Level
	// NextAt is the earliest time one event may go: At, if it may go now.
	NextAt      time.Time
	PausedUntil time.Time // zero if not paused
	// Windows holds those of the latest caller, then others that hold spending.
	// Those that apply to each key show the busiest key.
	Windows []WindowStatus
	Keys    int64 // live ones
	Busiest []KeyStatus
	Hosts   []HostStatus
}

// A Policy is what a budget's latest caller brought. Spec is zero if there was none.
type Policy struct {
	Spec, Total spec.Spec
	Mode        Mode
	Keyed       bool
	// Observed means that the budget holds feedback from a server.
	Observed bool
}

// A WindowStatus is the use of one window.
type WindowStatus struct {
	Window spec.Window
	Mode   Mode
	PerKey bool
	// Used may pass the window's count, when other callers have looser specs.
	Used, Remaining int64
	// NextAt is when it has a slot, and ResetAt when it is wholly free.
	NextAt, ResetAt time.Time
}

// A KeyStatus is the use of one key.
type KeyStatus struct {
	Key     string
	Windows []WindowStatus
	NextAt  time.Time
	load    float64 // the fullest window's share
}

// Policy returns what the budget's latest caller brought, or ErrNoBudget.
func (b *Budget) Policy(ctx context.Context) (p Policy, err error) {
	err = b.update(ctx, access{}, func(v *view) (change, error) {
		p, err = v.policy()
		return unchanged, err
	})
	return p, err
}

func (v *view) policy() (p Policy, err error) {
	if v.missing {
		return p, ErrNoBudget
	}
	stored := v.root.policy
	p = Policy{Mode: stored.mode, Keyed: stored.keyed, Observed: !v.root.servers.Empty()}
	if stored.spec != "" {
		p.Spec, err = spec.Parse(stored.spec)
	}
	if stored.total != "" && err == nil {
		p.Total, err = spec.Parse(stored.total)
	}
	return p, err
}

// Status describes the budget, with up to busiest of its keys. It spends
// nothing, and returns ErrNoBudget if the store holds nothing under the name.
func (b *Budget) Status(ctx context.Context, busiest int) (Status, error) {
	copied, at, err := b.Snapshot(ctx)
	if err != nil {
		return Status{}, err
	}
	r, now := &copied.root, instant(at)
	v := view{root: r, at: moment{now, now}}
	s := Status{At: at, Hosts: r.hostStatus(now)}
	if s.Policy, err = v.policy(); err != nil {
		return s, err
	}
	if r.pausedUntil > now {
		s.PausedUntil = timeOf(r.pausedUntil)
	}
	r.census.expire(now)
	s.Keys = r.census.live

	next := verdict{now: now, due: max(now, r.pausedUntil)}
	next.due = max(next.due, r.serverVerdict(now, &Request{}, Reserve{}).Due)
	s.Windows, s.NextAt = describe(&r.ledger, r.policy.own, now, false)
	s.NextAt = timeOf(max(instant(s.NextAt), next.due))
	if len(r.keyRules) > 0 {
		if s.Busiest, v.key, err = b.busiest(ctx, r, now, max(busiest, 1)); err != nil {
			return s, err
		}
		v.alignKey()
		perKey, _ := describe(&v.key.ledger, r.policy.keyOwn, now, true)
		s.Windows, s.Busiest = append(perKey, s.Windows...), s.Busiest[:min(max(busiest, 0), len(s.Busiest))]
	}
	all, key := v.pressure("")
	s.Pressure = max(all, key)
	return s, nil
}

// describe returns a ledger's windows, and when the own ones allow an event.
func describe(g *ledger, own ruleSet, now int64, perKey bool) (windows []WindowStatus, nextAt time.Time) {
	next := now
	var shown []uint64
	for _, isOwn := range [...]bool{true, false} {
		for i := range g.counters {
			c := &g.counters[i]
			r := c.rule
			if own.has(r) != isOwn {
				continue
			}
			used, due := c.usedAt(now), max(c.due(now, 1, r.count), now)
			if isOwn {
				next = max(next, due)
			}
			if r.mode == Even || !isOwn && used == 0 || slices.Contains(shown, r.shape) {
				continue
			}
			shown = append(shown, r.shape)
			windows = append(windows, WindowStatus{
				Window: r.window, Mode: r.mode, PerKey: perKey, Used: used, Remaining: max(r.count-used, 0),
				NextAt: timeOf(due), ResetAt: timeOf(max(c.idleAt(), now)),
			})
		}
	}
	return windows, timeOf(next)
}

// busiest returns the n fullest keys, and the state of the fullest.
func (b *Budget) busiest(ctx context.Context, r *root, now int64, n int) (top []KeyStatus, fullest *keyState, err error) {
	fullest = &keyState{}
	visit := func(label string, k *keyState) {
		if k.generation != r.generation {
			return
		}
		k.align(r.keyRules, now, r.lostAt)
		status := KeyStatus{Key: label}
		for i := range k.counters {
			if c := &k.counters[i]; c.rule.mode != Even {
				status.load = max(status.load, float64(c.usedAt(now))/float64(c.rule.count))
			}
		}
		i, _ := slices.BinarySearchFunc(top, status, func(a, b KeyStatus) int {
			return cmp.Or(cmp.Compare(b.load, a.load), cmp.Compare(a.Key, b.Key))
		})
		if i >= n || status.load == 0 {
			return
		}
		if i == 0 {
			fullest = &keyState{ledger: k.clone()}
		}
		status.Windows, status.NextAt = describe(&k.ledger, r.policy.keyOwn, now, true)
		top = slices.Insert(top[:min(len(top), n-1)], i, status)
	}
	if b.Store == nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		for key, k := range b.keys {
			visit(key, &keyState{ledger: k.clone(), generation: k.generation})
		}
		return top, fullest, nil
	}
	var k keyState
	err = b.Store.Keys(ctx, b.Name, func(record []byte) {
		if decodeKey(record, r.keyRules, &k) == nil {
			k.rewind(now)
			visit(k.label, &k)
		}
	})
	return top, fullest, err
}
