package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/feedback"
	"github.com/thr/thr/throttle/internal/meter"
)

// A Survey gathers a Status from a copy of a budget, and then from its keys one by one.
type Survey struct {
	ledger  *Ledger
	status  Status
	most    int
	busiest []rankedKey
	// typical is the busiest key that has no limit of its own.
	typical rankedKey
}

type rankedKey struct {
	*key
	id string
	// load is the share of its fullest window, and events the number of its last day's.
	load   float64
	events int64
}

func (a rankedKey) compare(b rankedKey) int {
	return cmp.Or(cmp.Compare(b.load, a.load), cmp.Compare(b.events, a.events), cmp.Compare(a.label, b.label))
}

// Survey starts a status that lists so many keys. It uses up the ledger, which must be a copy.
func (l *Ledger) Survey(busiest int) *Survey { return &Survey{ledger: l, most: busiest} }

// Visit takes in a key's record, and may keep the key.
func (s *Survey) Visit(id string, record []byte) {
	l := s.ledger
	k, err := l.root.decodeKey(record)
	if err != nil {
		return
	}
	l.inspect(k)
	ranked := rankedKey{key: k, id: id}
	for _, c := range k.counters {
		switch r := c.Rule(); {
		case r.HasSlots() && k.obeys(r):
			ranked.load = max(ranked.load, float64(l.used(&term{Rule: r, perKey: true}))/float64(r.Capacity))
		case r.Kind == meter.History && r.Window.Unit == "":
			ranked.events = c.UsedAt(l.at.Now)
		}
	}
	own := k.limit.origin == Set
	if ranked.load == 0 && ranked.events == 0 && k.dropped == 0 && !own {
		return
	}
	s.status.Keys++
	if own {
		s.status.KeyLimits = append(s.status.KeyLimits, k.describeLimit())
	} else if s.typical.key == nil || ranked.compare(s.typical) < 0 {
		s.typical = ranked
	}
	if i, _ := slices.BinarySearchFunc(s.busiest, ranked, rankedKey.compare); i < s.most {
		s.busiest = slices.Insert(s.busiest[:min(len(s.busiest), s.most-1)], i, ranked)
	}
}

// inspect makes a copy of a key that of the operation.
func (l *Ledger) inspect(k *key) {
	l.openKey(k)
	l.alignKey()
}

// obeys reports whether the key's callers obey a rule for keys: one of its limit, or one that they brought.
func (k *key) obeys(rule *meter.Rule) bool {
	switch {
	case k.limit.origin == Set:
		return k.limit.has(rule)
	case k.root.limit.origin == Set || len(k.brought) == 0:
		return k.root.limit.hasFor(rule, true)
	}
	return slices.Contains(k.brought, rule.Shape)
}

func (k *key) describeLimit() KeyLimit {
	own := k.limit.policy().Limit
	own.PerKey.Unlimited, own.Spec = own.PerKey.IsZero() && k.limit.origin == Set, spec.Spec{}
	return KeyLimit{k.label, own}
}

// Status returns what has been gathered.
func (s *Survey) Status() Status {
	l, status := s.ledger, s.status
	r, now := &l.root, l.at.Now
	status.At, status.Hosts, status.Keys = meter.Time(now), r.servers.Status(now), max(status.Keys, l.Keys())
	status.Policy, _ = l.Policy()
	if r.pausedUntil > now {
		status.PausedUntil = meter.Time(r.pausedUntil)
	}
	for _, o := range r.open {
		status.Open = append(status.Open, GrantStatus{o.holder, meter.Time(o.at), o.place, o.reserved})
	}
	r.dropTicket(0, now)
	for _, t := range r.tickets {
		about, since := t.wants.about, meter.Time(min(t.number*numberTick, now))
		status.Waiting = append(status.Waiting, WaiterStatus{about.holder, about.label, withEvent(t.wants.costs), since, about.cause, about.window, about.reserve})
	}
	status.Waiters = len(status.Waiting)
	slices.SortFunc(status.KeyLimits, func(a, b KeyLimit) int { return cmp.Compare(a.Key, b.Key) })
	for _, k := range s.busiest {
		status.Busiest = append(status.Busiest, l.describeKey(k.key, k.id))
	}

	l.inspect(r.newKey())
	status.Next = l.next("")
	status.Pressure = l.pressure(&r.account, feedback.Scope{})
	if s.typical.key != nil {
		l.inspect(s.typical.key)
		status.Pressure = max(status.Pressure, l.pressure(&l.key.account, feedback.Scope{}))
	}
	status.Windows = slices.Concat(l.describe(true), l.describe(false))
	return status
}

// KeyStatus is the status as a caller with that key meets it. Its windows are in Busiest alone.
func (l *Ledger) KeyStatus(name string) (Status, error) {
	copied, err := l.Copy()
	if err := cmp.Or(err, l.useKey(name)); err != nil {
		return Status{}, err
	}
	k, err := copied.root.decodeKey(l.encodeKey(l.key))
	survey := Survey{ledger: copied, busiest: []rankedKey{{key: k, id: KeyID(name)}}}
	s := survey.Status()
	s.Next, s.Windows = s.Busiest[0].Next, slices.DeleteFunc(s.Windows, func(w WindowStatus) bool { return w.PerKey })
	s.Waiting = slices.DeleteFunc(s.Waiting, func(w WaiterStatus) bool { return w.Key != k.label && w.Key != "" })
	s.Waiters = len(s.Waiting)
	if k.limit.origin == Set {
		s.KeyLimits = []KeyLimit{k.describeLimit()}
	}
	return s, err
}

func (l *Ledger) describeKey(k *key, id string) KeyStatus {
	l.inspect(k)
	status := KeyStatus{KeyLimit: k.describeLimit(), Next: l.next(id), Windows: l.describe(true), Dropped: k.dropped}
	for _, c := range k.counters {
		if used := c.UsedAt(l.at.Now); c.Rule().Kind == meter.History && used > 0 {
			status.Spent = append(status.Spent, costFrom(c.Rule(), used))
		}
	}
	return status
}

// inForce returns the terms of the limit over all spending, or those that the key's callers obey.
// Each has the margin of the latest caller to use it.
func (l *Ledger) inForce(perKey bool) (terms []term) {
	rules := l.rulesOf(perKey)
	for i, rule := range rules.rules {
		obeyed := perKey && l.key.obeys(rule) || !perKey && l.root.limit.hasFor(rule, false)
		if obeyed && rules.latest(rule.Shape) == i {
			terms = append(terms, term{Rule: rule, perKey: perKey, room: rule.Capacity})
		}
	}
	return terms
}

// next asks the judge for one event of the least cost, under the key at hand. id is that key's.
func (l *Ledger) next(id string) Next {
	b := &binding{terms: slices.Concat(l.inForce(true), l.inForce(false))}
	ask := &Ask{Open: true, Scope: feedback.Scope{Key: id}}
	for _, unit := range unitsOf(b.terms) {
		ask.Costs = append(ask.Costs, Cost{Unit: unit, Millionths: 1})
	}
	var v Verdict
	l.judge(&Caller{MaxKeys: DefaultMaxKeys, Contacts: &feedback.Contacts{}}, b, ask, 1, &v)
	if v.Final || v.Cause == Busy || v.Cause == Reserved {
		return Next{HeldBy: v.Cause}
	}
	return Next{timeUnlessNever(v.Due), v.Cause}
}

func timeUnlessNever(instant int64) time.Time {
	if instant >= meter.MaxInstant {
		return time.Time{}
	}
	return meter.Time(instant)
}

// describe returns the windows in force, and then others that hold spending and are still in use.
func (l *Ledger) describe(perKey bool) (windows []WindowStatus) {
	terms, rules, now := l.inForce(perKey), l.root.listingOf(perKey), l.at.Now
	for i, r := range rules.rules {
		t := term{Rule: r, perKey: perKey}
		shown := slices.ContainsFunc(terms, func(other term) bool { return other.Shape == r.Shape })
		brought := !perKey || slices.Contains(l.key.brought, r.Shape)
		if !shown && brought && rules.latest(r.Shape) == i && l.used(&t) > 0 && rules.usedWithin(i, now, min(r.Span(), meter.Day)+touchEvery) {
			terms = append(terms, t)
		}
	}
	for _, t := range terms {
		if t.HasSlots() {
			windows = append(windows, l.describeWindow(&t))
		}
	}
	return windows
}

func (l *Ledger) describeWindow(t *term) WindowStatus {
	used := l.used(t)
	n, due := l.fit(t, meter.Ask{Cost: 1, Limit: t.Capacity, Most: 1})
	if n > 0 {
		due = l.at.Now
	}
	w := WindowStatus{
		Window: t.Window, PerKey: t.perKey, Capacity: costFrom(t.Rule, t.Capacity), Spent: costFrom(t.Rule, used),
		NextAt: timeUnlessNever(due), ResetAt: timeUnlessNever(max(l.counterOf(t).IdleAt(), l.at.Now)),
	}
	w.Used, w.Remaining = w.Spent.roundedUp(), costFrom(t.Rule, max(t.Capacity-used, 0)).Amount
	if t.Window.Timed() {
		w.Mode = Mode(t.Kind)
	} else if used > 0 {
		w.ResetAt = time.Time{}
	}
	return w
}
