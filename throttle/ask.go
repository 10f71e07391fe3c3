package throttle

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/thr/thr/throttle/internal/feedback"
)

// maxForfeits keeps a slow store from using up the quota on grants that go stale.
const maxForfeits = 3

// An outcome is a verdict with what callers need beside it.
type outcome struct {
	verdict
	peek            bool
	revision        int64
	room, localRoom int64
	receipt         feedback.Receipt
}

// ask puts one request to the budget. In memory it allocates nothing.
func (l *Limiter) ask(ctx context.Context, a *access, req *Request, out *outcome) error {
	if len(req.Costs) > 0 || !l.plain {
		if err := l.check(req.Costs); err != nil {
			return err
		}
	}
	a.key, a.keyed, a.maxKeys = req.Key, l.policy.keyed, l.maxKeys
	b := l.budget
	if b.Store != nil {
		return l.askStore(ctx, *a, *req, out)
	}
	if b.origin != nil {
		if err := b.inherit(ctx, a); err != nil {
			return err
		}
	}
	var v view
	b.mu.Lock()
	b.openLocked(a, &v)
	_, err := l.decideLocked(&v, req, out)
	if a.keyed {
		b.keepLocked(a, &v)
	}
	b.mu.Unlock()
	return err
}

func (l *Limiter) askStore(ctx context.Context, a access, req Request, out *outcome) error {
	a.deadline = req.Deadline
	result := *out
	for range maxForfeits {
		var decided time.Time
		err := l.budget.updateStored(ctx, a, func(v *view) (change, error) {
			decided = time.Now().Round(0) // wall time, which goes on during a suspend
			return l.decideLocked(v, &req, &result)
		})
		// A grant that went stale on its way here is forfeited: acting on it
		// late would crowd the events that were granted since.
		if err != nil || !result.allowed() || result.peek || time.Since(decided) <= l.staleAfter {
			*out = result
			return err
		}
	}
	return fmt.Errorf("%w: %s took over %v to confirm each of %d slots", ErrUnavailable, l.budget.Store, l.staleAfter, maxForfeits)
}

func (l *Limiter) decideLocked(v *view, req *Request, out *outcome) (did change, err error) {
	r := v.root
	if did, err = l.prepareLocked(v); err != nil {
		return unchanged, err
	}
	l.judge(v, req, &out.verdict)
	out.revision = r.revision
	switch {
	case !out.allowed():
	case out.peek:
		// The ticket stays, for the Take that follows.
		out.room, out.localRoom = l.room(v, req)
		return did, nil
	default:
		l.charge(v, req)
		did, out.receipt = granted, v.receipt
	}
	if (req.Ticket != nil || len(r.tickets) > 0) && l.queue(r, req, &out.verdict) {
		did = max(did, changed)
	}
	return did, nil
}

// prepareLocked makes sure that the limiter's rules have counters in v.
func (l *Limiter) prepareLocked(v *view) (did change, err error) {
	if l.layout != l.budget.layout || v.at.now >= l.boundUntil {
		did, err = l.bindLocked(v.root, v.at.now)
	}
	if v.key != nil {
		v.alignKey()
	}
	return did, err
}

// bindLocked lists the limiter's rules in the budget, and finds their counters.
func (l *Limiter) bindLocked(r *root, now int64) (did change, err error) {
	b := l.budget
	rules, keyRules := len(r.rules), len(r.keyRules)
	touched, err := r.rules.enlist(l.own, now)
	keyTouched, keyErr := r.keyRules.enlist(l.keyOwn, now)
	r.align(r.rules, now, r.lostAt)
	if touched || keyTouched || rules != len(r.rules) || keyRules != len(r.keyRules) {
		b.layout++
		did = changed
	}
	if err := cmp.Or(err, keyErr); err != nil {
		return unchanged, err
	}
	l.paceUnit, l.keyPaceUnit = r.rules.place(l.own, now), r.keyRules.place(l.keyOwn, now)
	l.layout, l.boundUntil = b.layout, now+day

	latest := l.policy
	latest.pressure = PressureScale{
		Thresholds: cmp.Or(latest.pressure.Thresholds, r.policy.pressure.Thresholds),
		Sample:     cmp.Or(max(latest.pressure.Sample, 0), r.policy.pressure.Sample),
	}
	if latest != r.policy {
		if latest.pressure.Sample != r.policy.pressure.Sample {
			r.gauge.end = min(r.gauge.end, now+int64(latest.pressure.Sample))
		}
		r.policy, did = latest, changed
	}
	return did, nil
}

// place points claims at their counters, and returns the unit of the longest window.
func (l listing) place(claims []claim, now int64) (unit string) {
	for i := range claims {
		claims[i].index = l.index(claims[i].rule.id)
	}
	if i := l.longest(now, ""); i >= 0 {
		return l[i].rule.window.Unit
	}
	return ""
}

// Leave takes back a waiter's ticket, so that others need not wait for it to lapse.
func (l *Limiter) Leave(ctx context.Context, t *Ticket) error {
	return l.budget.update(ctx, access{deadline: time.Now()}, func(v *view) (change, error) {
		if v.root.leave(t) {
			return changed, nil
		}
		return unchanged, nil
	})
}
