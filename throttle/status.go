package throttle

import (
	"context"
	"slices"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/meter"
)

// A Status describes a budget at one instant.
type Status struct {
	At       time.Time
	Policy   Policy
	Pressure Level
	// NextAt is the earliest time one event may go: At, if it may go now, and
	// zero if that depends on running work or a reset.
	NextAt      time.Time
	PausedUntil time.Time // zero if not paused
	// Windows holds those of the budget's limit, then others that hold spending.
	// Those that apply to each key show the busiest key.
	Windows []WindowStatus
	Keys    int64 // live ones
	Busiest []KeyStatus
	Hosts   []HostStatus
	// Open lists running work that holds a place or a reservation, oldest first.
	Open    []GrantStatus
	Waiters int
}

// A WindowStatus is the use of one window.
type WindowStatus struct {
	Window spec.Window
	Mode   Mode
	PerKey bool
	// Used may pass the window's count, when other callers have looser specs.
	// Used rounds up, and Remaining down.
	Used, Remaining int64
	// Capacity and Spent are exact. A bucket's capacity is its burst.
	Capacity, Spent Cost
	// NextAt is when it has a slot, and ResetAt when it is wholly free. They are
	// zero if time alone will not bring that.
	NextAt, ResetAt time.Time
}

// A KeyStatus is the use of one key.
type KeyStatus struct {
	Key     string
	Windows []WindowStatus
	NextAt  time.Time
	load    float64 // the fullest window's share
}

// A GrantStatus is a grant that has not ended.
type GrantStatus struct {
	Holder string // the Budget.Holder of its process
	Since  time.Time
	// Place means that it counts under "N at once".
	Place    bool
	Reserved []Cost
}

// Status describes the budget, with up to busiest of its keys. It spends
// nothing, and returns ErrNoBudget if the store holds nothing under the name.
func (b *Budget) Status(ctx context.Context, busiest int) (Status, error) {
	r, now, err := b.copyRoot(ctx)
	if err != nil {
		return Status{}, err
	}
	v := view{root: &r, at: meter.Moment{Now: now, Late: now}}
	r.keys.expire(now)
	r.dropTicket(0, now)
	s := Status{At: meter.Time(now), Policy: r.limit.policy(), Hosts: r.servers.Status(now), Keys: r.keys.count, Waiters: len(r.tickets)}
	if r.pausedUntil > now {
		s.PausedUntil = meter.Time(r.pausedUntil)
	}
	places := map[uint64]int64{}
	var all, most int64
	for _, o := range r.open {
		if s.Open = append(s.Open, GrantStatus{o.holder, meter.Time(o.at), o.place, o.reserved}); o.place {
			places[o.key]++
			all, most = all+1, max(most, places[o.key])
		}
	}
	occupy(r.counters, all)

	var next int64
	s.Windows, next = r.describe(r.counters, false, now)
	s.NextAt = timeUnlessNever(max(next, r.pausedUntil, r.serverVerdict(now, &Request{}, Reserve{}).Due))
	if len(r.keyRules.rules) > 0 {
		if v.key, err = b.findBusiest(ctx, &r, &s, max(busiest, 1)); err != nil {
			return s, err
		}
		v.alignKey()
		occupy(v.key.counters, most)
		perKey, _ := r.describe(v.key.counters, true, now)
		s.Windows, s.Busiest = append(perKey, s.Windows...), s.Busiest[:min(max(busiest, 0), len(s.Busiest))]
	}
	rootLevel, keyLevel := v.pressure(Scope{})
	s.Pressure = max(rootLevel, keyLevel)
	return s, nil
}

func timeUnlessNever(instant int64) time.Time {
	if instant >= meter.MaxInstant {
		return time.Time{}
	}
	return meter.Time(instant)
}

// describe returns a ledger's windows, and when those of the limit allow an event.
func (r *root) describe(g meter.Ledger, perKey bool, now int64) (windows []WindowStatus, next int64) {
	next = now
	for _, inLimit := range [...]bool{true, false} {
		for i := range g {
			c, rule := &g[i], g[i].Rule
			binds := slices.ContainsFunc(r.limit.terms, func(t term) bool { return t.perKey == perKey && t.rule.Shape == rule.Shape })
			if binds != inLimit || r.listing(perKey).latest(rule.Shape) != i {
				continue
			}
			used := c.UsedAt(now)
			_, due := c.Fit(now, meter.Ask{Cost: 1, Limit: rule.Capacity, Most: 1})
			if inLimit {
				next = max(next, due)
			}
			// A window that a new limit has replaced is of interest only while someone uses it.
			if rule.HasSlots() && (inLimit || used > 0 && r.listing(perKey).usedWithin(i, now, min(rule.Span(), meter.Day)+touchEvery)) {
				windows = append(windows, windowStatus(c, perKey, used, due, now))
			}
		}
	}
	return windows, next
}

func windowStatus(c *meter.Counter, perKey bool, used, due, now int64) WindowStatus {
	r := c.Rule
	w := WindowStatus{Window: r.Window, PerKey: perKey, NextAt: timeUnlessNever(due), ResetAt: timeUnlessNever(max(c.IdleAt(), now))}
	if r.Window.Timed() {
		w.Mode = Mode(r.Kind)
	} else if used > 0 {
		w.ResetAt = time.Time{}
	}
	w.Capacity.Unit, w.Spent.Unit = r.Window.Unit, r.Window.Unit
	w.Capacity.Amount, w.Capacity.Millionths = r.Units(r.Capacity)
	w.Spent.Amount, w.Spent.Millionths = r.Units(used)
	w.Used = w.Spent.roundedUp()
	w.Remaining, _ = r.Units(max(r.Capacity-used, 0))
	return w
}

// findBusiest puts the n fullest keys in s, and returns the state of the fullest.
func (b *Budget) findBusiest(ctx context.Context, r *root, s *Status, n int) (fullest *keyState, err error) {
	var loaded int64
	now := s.At.UnixNano()
	fullest = &keyState{}
	visit := func(label string, k *keyState) {
		if k.generation != r.generation {
			return
		}
		k.counters.Align(r.keyRules.rules, now, r.lostAt)
		occupy(k.counters, 0)
		status := KeyStatus{Key: label}
		for i := range k.counters {
			if c := &k.counters[i]; c.Rule.HasSlots() {
				status.load = max(status.load, float64(c.UsedAt(now))/float64(c.Rule.Capacity))
			}
		}
		if status.load == 0 {
			return
		}
		// The root has not counted a key that spent before there were windows for keys.
		loaded++
		s.Keys = max(s.Keys, loaded)
		// Most keys stop at the first comparison.
		top := s.Busiest
		i := len(top)
		for i > 0 && (status.load > top[i-1].load || status.load == top[i-1].load && label < top[i-1].Key) {
			i--
		}
		if i >= n {
			return
		}
		var next int64
		if status.Windows, next = r.describe(k.counters, true, now); len(status.Windows) == 0 {
			return
		}
		if status.NextAt = timeUnlessNever(next); i == 0 {
			fullest = &keyState{counters: k.counters.Clone()}
		}
		s.Busiest = slices.Insert(top[:min(len(top), n-1)], i, status)
	}
	if b.Store == nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		for key, k := range b.keys {
			visit(key, k.clone())
		}
		return fullest, nil
	}
	var k keyState
	err = b.Store.Keys(ctx, b.Name, func(record []byte) {
		if decodeKey(record, &r.keyRules, &k) == nil {
			k.rewind(now)
			visit(k.label, &k)
		}
	})
	return fullest, err
}
