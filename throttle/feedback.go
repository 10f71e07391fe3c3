package throttle

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// MaxServerWait is the longest wait that a server is believed about.
const MaxServerWait = 32 * 24 * time.Hour

// Unknown stands for a count or a time that a server did not state.
const Unknown = -1

// A Quota is a server's own account of one of its limits.
type Quota struct {
	// Name tells a host's quotas apart.
	Name string
	// Unit is empty for requests.
	Unit      string
	Limit     int64 // or Unknown
	Remaining int64
	Reset     time.Duration // from now, or Unknown
	Window    time.Duration // zero if not stated
}

// Feedback is what one response said about rate limits.
type Feedback struct {
	Quotas []Quota
	// Wait is how long the server asked to be left alone.
	Wait time.Duration
	// Limited means the request was refused for its rate.
	Limited bool
}

// An Answer is Feedback with the request it answers.
type Answer struct {
	Feedback
	// Host said it. Feedback from no host applies to every request.
	Host string
	// Granted is the At of the request's Decision, if it is known.
	Granted time.Time
	// InFlight is how many other requests to Host the caller knows are unanswered.
	InFlight int
}

// Observe stores what a server said, so that all who share the budget obey it.
// A request with a Host counts against that host's quota until it is answered,
// so report a request that failed too, with empty Feedback.
func (b *Budget) Observe(ctx context.Context, a Answer) error {
	return b.update(ctx, access{}, func(v *view) (change, error) {
		if v.root.observe(v, &a) {
			return changed, nil
		}
		return unchanged, nil
	})
}

func (r *root) observe(v *view, a *Answer) bool {
	now := v.at.now
	r.expireHosts(now)
	i := slices.IndexFunc(r.hosts, func(h host) bool { return h.name == a.Host })
	if i < 0 {
		if len(a.Quotas) == 0 && a.Wait <= 0 && !a.Limited {
			return false
		}
		i = r.addHost(a.Host, now)
	}
	h := &r.hosts[i]
	granted, counted := h.answered(a.Granted, now)
	for len(a.Quotas) > 0 && len(h.pending) < min(a.InFlight, maxPending) {
		h.pending = append(h.pending, now)
	}
	others := h.learn(a.Quotas, granted, now)
	if counted {
		others--
	}
	r.gauge.roll(now, v.pace(""), &r.policy.pressure)
	// Use by others since a report long ago is only partly recent.
	sample := r.gauge.end - r.gauge.start
	r.gauge.spent += scale(max(others, 0), sample, max(now-h.heardAt, sample))
	h.heardAt = now
	h.backOff(&a.Feedback, granted, now)
	return true
}

func (r *root) addHost(name string, now int64) int {
	if len(r.hosts) >= maxHosts {
		// The host that would be obeyed for the shortest time makes way.
		leaving := slices.MinFunc(r.hosts, func(a, b host) int {
			return cmp.Or(cmp.Compare(max(a.until, now), max(b.until, now)), cmp.Compare(a.heardAt, b.heardAt))
		})
		r.hosts = slices.DeleteFunc(r.hosts, func(h host) bool { return h.name == leaving.name })
	}
	r.hosts = append(r.hosts, host{name: name, heardAt: now})
	return len(r.hosts) - 1
}

// answered takes a request out of flight. It returns when the request was
// granted, and whether the budget had counted it.
func (h *host) answered(at time.Time, now int64) (granted int64, counted bool) {
	i := len(h.pending) - 1
	if granted = now; !at.IsZero() {
		granted = instant(at)
		if match := slices.Index(h.pending, granted); match >= 0 {
			i = match
		} else if i >= 0 && h.pending[0] > granted {
			i = 0 // it was in flight before the host was on record
		} else {
			return granted, true
		}
	} else if i >= 0 {
		granted = h.pending[i]
	}
	if i >= 0 {
		h.pending = slices.Delete(h.pending, i, i+1)
	}
	return granted, i >= 0
}

// learn merges reported quotas, and returns by how much a request quota fell.
func (h *host) learn(reports []Quota, granted, now int64) (fell int64) {
	if len(reports) > 0 {
		// What was sent well before this request is in its figures.
		h.pending = slices.DeleteFunc(h.pending, func(at int64) bool { return at < granted-arrivalTime })
	}
	h.quotas = slices.DeleteFunc(h.quotas, func(q quota) bool { return q.resetAt <= granted })
	for _, report := range reports {
		fresh := newQuota(report, now)
		i := slices.IndexFunc(h.quotas, func(q quota) bool { return q.name == report.Name })
		if i < 0 {
			if len(h.quotas) < maxQuotas {
				h.quotas = append(h.quotas, fresh)
			}
			continue
		}
		q := &h.quotas[i]
		inTurn := granted >= h.heardAt
		if inTurn && q.unit == "" && len(h.pending) == 0 {
			fell = max(fell, q.remaining-fresh.remaining)
		}
		// Answers that overlap may come in any order, and the lowest is the latest.
		if inTurn || fresh.remaining <= q.remaining {
			*q = fresh
		}
	}
	return fell
}

func newQuota(report Quota, now int64) quota {
	q := quota{name: report.Name, unit: report.Unit, limit: report.Limit, remaining: max(report.Remaining, 0)}
	switch {
	case 0 < report.Reset && report.Reset <= MaxServerWait:
		q.span, q.resets = int64(report.Reset), true
	case 0 < report.Window && report.Window <= MaxServerWait && report.Reset == Unknown:
		q.span = int64(report.Window)
	}
	q.resetAt = now + cmp.Or(q.span, second) + serverMargin
	return q
}

// backOff obeys a stated wait. After a refusal with none, it picks its own.
func (h *host) backOff(f *Feedback, granted, now int64) {
	// Requests that were already on their way say nothing new.
	if granted > h.refusedAt {
		if f.Limited {
			h.refusals, h.refusedAt = h.refusals+1, now
		} else {
			h.refusals = 0
		}
	}
	switch {
	case 0 < f.Wait && f.Wait <= MaxServerWait:
		h.until = max(h.until, now+int64(f.Wait)+serverMargin)
		if f.Limited {
			// A stated wait outranks the time until the quota is full.
			for i := range h.quotas {
				if q := &h.quotas[i]; q.remaining <= 0 {
					q.resetAt = min(q.resetAt, h.until)
				}
			}
		}
	case f.Limited && h.until <= now:
		h.until = now + int64(backoff(int(h.refusals)))
	}
}
