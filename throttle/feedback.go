package throttle

import (
	"context"
	"time"

	"github.com/thr/thr/throttle/internal/feedback"
	"github.com/thr/thr/throttle/internal/meter"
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

// A HostStatus is what a server has said. Times in its quotas count from Status.At.
type HostStatus struct {
	Host   string
	Until  time.Time // zero if no wait was asked for
	Quotas []Quota
}

// A Scope says which of the feedback on record applies to a request. The zero
// value obeys all that is not another key's.
type Scope struct {
	Host string
	// Credential is a hash that tells callers of one host apart.
	Credential string
	// Key is set by a keyed limiter, to a hash of Request.Key.
	Key   string
	Route string
}

// An Answer is Feedback with the server that gave it.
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
func (b *Budget) Observe(ctx context.Context, a Answer) error {
	f := feedback.Feedback{Wait: a.Wait, Limited: a.Limited}
	for _, q := range a.Quotas {
		f.Quotas = append(f.Quotas, feedback.Quota(q))
	}
	return b.update(ctx, access{}, func(v *view) (change, error) {
		saved, others, span := v.root.servers.Observe(v.now(), a.Host, a.Granted, a.InFlight, &f)
		if !saved {
			return unchanged, nil
		}
		v.spentByOthers(others, span)
		return changed, nil
	})
}

// Answer reports what the server said to the grant's request. The grant stays open.
func (g *Grant) Answer(ctx context.Context, f Feedback) error {
	if g == nil {
		return nil
	}
	g.limited, g.server.Answered = f.Limited, true
	return g.limiter.budget.Observe(ctx, Answer{Feedback: f, Host: g.scope.Host + g.scope.Key, Granted: meter.Time(g.at)})
}

// owesServer reports whether ending the grant must update the feedback on record.
func (g *Grant) owesServer() bool { return false }

// endAtServer is the feedback's part of the update that ends the grant. It may be called again.
func (g *Grant) endAtServer(*view) {}

func serverRequest(req *Request, reserve Reserve) *feedback.Request {
	scope, costs := feedback.Scope(req.Scope), req.Costs
	if scope.Host == "" {
		scope.Host = scope.Key
	}
	return &feedback.Request{Scope: scope, Cost: func(unit string) int64 { return costIn(costs, unit) }, Reserve: reserve.of}
}

// serverVerdict decides req by the feedback. It is called if there is any, or req is Open or has a host.
func (r *root) serverVerdict(now int64, req *Request, reserve Reserve) feedback.Verdict {
	return r.servers.Check(now, serverRequest(req, reserve))
}

// spendAtServers counts a granted request, whenever serverVerdict has decided it.
func (r *root) spendAtServers(now int64, req *Request) feedback.Receipt {
	return r.servers.Spend(now, serverRequest(req, Reserve{}))
}

func (r *root) hostStatus(now int64) (hosts []HostStatus) {
	for _, h := range r.servers.Status(now) {
		s := HostStatus{Host: h.Host, Until: h.Until}
		for _, q := range h.Quotas {
			s.Quotas = append(s.Quotas, Quota(q))
		}
		hosts = append(hosts, s)
	}
	return hosts
}

func (g *Grant) openAtServer() {}

func (l *Limiter) serverVerdict(r *root, now int64, req *Request) feedback.Verdict {
	return r.serverVerdict(now, req, l.reserve)
}
