package throttle

import (
	"context"
	"time"

	"github.com/thr/thr/throttle/internal/feedback"
)

// MaxServerWait is the longest wait that a server is believed about.
const MaxServerWait = feedback.MaxServerWait

// Unknown stands for a count or a time that a server did not state.
const Unknown = feedback.Unknown

// A Quota is a server's own account of one of its limits.
type Quota struct {
	// Name tells a host's quotas apart. Unit is empty for requests.
	Name, Unit string
	// Limit may be Unknown.
	Limit, Remaining int64
	// Reset counts from now, or is Unknown. Window is zero if not stated.
	Reset, Window time.Duration
	// Refills means that the quota comes back steadily, and is full again at
	// Reset. Later reports correct this, either way.
	Refills bool
	// Routed means that only the routes it is reported on draw on it.
	Routed bool
}

// Feedback is what one response said about rate limits. The zero value says
// that the request passed.
type Feedback struct {
	Quotas []Quota
	// Wait is how long the server asked to be left alone.
	Wait time.Duration
	// Limited means the request was refused for its rate, and Exhausted that
	// no wait cures the refusal.
	Limited, Exhausted bool
	// Overloaded means that the server was too busy to carry the request out.
	Overloaded bool
	// Failed marks any other server error, and Denied a rejected credential.
	// A run of the first slows a host, and a run of the second stops it.
	Failed, Denied bool
	// Reason is the server's own words. It is stored and shown, so it must hold no secret.
	Reason string
}

// A HostStatus is what a server has said or shown. Times in its quotas count from Status.At.
type HostStatus struct {
	// Credential and Key are hashes, and empty if the feedback is for all.
	Host, Credential, Key string
	Until                 time.Time // zero if there is no wait
	Reason                string    // the server's words for the wait
	Quotas                []Quota
	// Rate is the learned pace, in requests a second, and AtOnce the learned
	// number in flight. Zero means none.
	Rate   float64
	AtOnce int64
}

// A Scope says which of the feedback on record applies to a request. The zero
// value obeys all that is not another key's.
type Scope struct {
	Host string
	// Credential is a hash that tells callers of one host apart.
	Credential string
	// Key is set by a keyed limiter, to a hash of Request.Key.
	Key string
	// Route is a hash that tells kinds of request apart, for quotas that are Routed.
	Route int64
}

// An Answer is Feedback that came without a Grant.
type Answer struct {
	Feedback
	// Host said it. Feedback from no host applies to every request.
	Host string
}

// Observe stores what a server said, so that all who share the budget obey it.
// It is taken to answer the latest request that was not Open.
func (b *Budget) Observe(ctx context.Context, a Answer) error {
	_, _, err := b.observe(ctx, access{}, a.answer(Scope{Host: a.Host}, feedback.Receipt{}))
	return err
}

func (b *Budget) observe(ctx context.Context, via access, a *feedback.Answer) (now int64, e feedback.Effect, err error) {
	err = b.update(ctx, via, func(v *view) (change, error) {
		now = v.now()
		if e = v.observe(a); !e.Changed {
			return unchanged, nil
		}
		v.noteAnswer(a, e.Spent)
		return changed, nil
	})
	return now, e, err
}

// observe is the whole stored effect of an answer.
func (v *view) observe(a *feedback.Answer) feedback.Effect {
	e := v.root.servers.Observe(v.now(), a)
	if e.Changed {
		v.spentByOthers(e.Spent, e.Span)
	}
	return e
}

func (f *Feedback) answer(scope Scope, r feedback.Receipt) *feedback.Answer {
	a := &feedback.Answer{Scope: feedback.Scope(scope), Receipt: r, Reason: f.Reason}
	if 0 < f.Wait && f.Wait <= MaxServerWait {
		a.Wait = int64(f.Wait)
	}
	for _, q := range f.Quotas {
		a.Quotas = append(a.Quotas, feedback.Quota(q))
	}
	switch {
	case f.Exhausted:
		a.Outcome = feedback.Exhausted
	case f.Limited:
		a.Outcome = feedback.Limited
	case f.Overloaded:
		a.Outcome = feedback.Overloaded
	case f.Denied:
		a.Outcome = feedback.Denied
	case f.Failed:
		a.Outcome = feedback.Failed
	}
	return a
}

// StartSlowly makes the first open request to each host go alone, so that a
// quota is heard of before it is passed. Under a spec of "unlimited", the number
// in flight then grows from one. It suits a batch, where no one request is urgent.
func (b *Budget) StartSlowly() { b.contacts.StartSlowly() }

// Answer reports what the server said to the grant's request. Only the first
// report counts, and the grant stays open. A pass from a server that has never
// spoken of limits costs no trip to the store.
func (g *Grant) Answer(ctx context.Context, f Feedback) error {
	if g == nil {
		return nil
	}
	b, a := g.limiter.budget, f.answer(g.scope, g.server)
	e, err := b.contacts.Observe(a, func() (int64, feedback.Effect, error) { return b.observe(ctx, access{timed: g.timed}, a) })
	if g.limited = f.Limited || f.Overloaded || f.Exhausted; g.limited && e.Refusal.Heard != 0 {
		g.server.Refusal = new(e.Refusal)
	}
	return err
}

func (g *Grant) openAtServer() { g.limiter.budget.contacts.Open((*feedback.Scope)(&g.scope), g.server) }

// owesServer is called once, as the grant ends. It reports whether the feedback on record must hear of that.
func (g *Grant) owesServer() bool {
	return g.limiter.budget.contacts.Close((*feedback.Scope)(&g.scope), g.server)
}

// endAtServer is the feedback's part of the update that ends the grant. It may be called again.
func (g *Grant) endAtServer(v *view) {
	f := &released{feedback.Scope(g.scope), g.server}
	f.apply(v)
	v.note(f)
}

func serverRequest(req *Request, reserve Reserve) feedback.Request {
	return feedback.Request{
		Scope: feedback.Scope(req.Scope), Open: req.Open, Reserve: reserve.of,
		Cost: func(unit string) int64 { return costIn(req.Costs, unit) },
	}
}

// serverVerdict decides req by the feedback on record.
func (r *root) serverVerdict(now int64, req *Request, reserve Reserve) feedback.Verdict {
	asked := serverRequest(req, reserve)
	return r.servers.Check(now, &asked)
}

// serverVerdict adds what this process has seen for itself.
func (l *Limiter) serverVerdict(r *root, now int64, req *Request) feedback.Verdict {
	v := r.serverVerdict(now, req, l.reserve)
	l.budget.contacts.Check(&v, (*feedback.Scope)(&req.Scope), len(l.bound.checks) == 0)
	return v
}

// spendAtServers counts a granted request.
func (r *root) spendAtServers(now int64, req *Request) feedback.Receipt {
	asked := serverRequest(req, Reserve{})
	return r.servers.Spend(now, &asked)
}

func (r *root) hostStatus(now int64) (hosts []HostStatus) {
	for _, h := range r.servers.Status(now) {
		s := HostStatus{Host: h.Host, Credential: h.Credential, Key: h.Key, Until: h.Until, Reason: h.Reason, Rate: h.Rate, AtOnce: h.AtOnce}
		for _, q := range h.Quotas {
			s.Quotas = append(s.Quotas, Quota(q))
		}
		hosts = append(hosts, s)
	}
	return hosts
}
