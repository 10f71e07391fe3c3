package feedback

import (
	"math"
	"time"

	"github.com/thr/thr/throttle/internal/meter"
)

// Status describes the servers that hold requests back, or may.
func (st *State) Status(now int64) (hosts []HostStatus) {
	for i := range st.servers {
		s := &st.servers[i]
		if now >= s.mattersUntil() {
			continue
		}
		h := HostStatus{Host: s.host, Credential: s.credential, Key: s.key, Rate: s.limit.Rate(), AtOnce: s.limit.AtOnce()}
		h.Learned, h.LearnedBurst = s.limit.Spec()
		switch {
		case h.LearnedBurst > 1:
			h.LearnedMode = "bucket"
		case h.LearnedBurst == 1:
			h.LearnedMode, h.LearnedBurst = "even", 0 // a bucket of one would lose a margin on each request
		}
		until := s.hold.until
		for j := range s.quotas {
			q := &s.quotas[j]
			if !q.routed {
				until = max(until, q.until)
			}
			if !q.routed && q.refusals > 0 && q.level(now) < 1 && q.bucket.rate == 0 {
				until = max(until, min(q.resetAt, q.testAt()))
			}
			if q.resetAt > now {
				h.Quotas = append(h.Quotas, Quota{
					Name: q.name, Unit: q.unit, Limit: q.limit, Remaining: q.left(now), Reset: time.Duration(q.resetAt - now),
					Refills: q.bucket.rate > 0, Routed: q.routed,
				})
			}
		}
		if until > now {
			h.Until, h.Reason = meter.Time(until), s.hold.reason
		}
		if len(h.Quotas) > 0 || until > now || s.limit.Known() {
			hosts = append(hosts, h)
		}
	}
	return hosts
}

func (q *quota) left(now int64) int64 { return int64(max(math.Floor(q.level(now)+1e-6), 0)) }

// A Pace is the ideal rate of a quota: Amount over Span, of Limit in Period. A zero Span means none.
type Pace struct {
	Amount, Span, Limit, Period int64
	Empty                       bool
}

// Pace returns the lowest ideal rate among the reported quotas of requests.
func (st *State) Pace(scope Scope, now int64) (lowest Pace) {
	for i := range st.servers {
		s := &st.servers[i]
		for j := range s.quotas {
			q := &s.quotas[j]
			if !s.appliesTo(&scope) || q.resetAt <= now || q.span == 0 {
				continue
			}
			left := q.left(now)
			p := Pace{left, q.resetAt - now, max(q.limit, left), q.span, left <= 0}
			if q.bucket.rate > 0 {
				p.Amount, p.Span = q.limit, timeFor(float64(q.limit), q.bucket.rate)
				p.Period = p.Span
			} else if !q.resets && q.limit > 0 {
				p.Amount, p.Span = q.limit, q.span
			}
			switch {
			case p.Empty:
				return p
			case q.unit != "":
			case lowest.Span == 0 || float64(p.Amount)/float64(p.Span) < float64(lowest.Amount)/float64(lowest.Span):
				lowest = p
			}
		}
	}
	return lowest
}
