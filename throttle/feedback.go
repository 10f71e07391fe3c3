package throttle

import (
	"context"

	"github.com/thr/thr/throttle/internal/feedback"
)

// MaxServerWait is the longest wait that a server is believed about.
const MaxServerWait = feedback.MaxServerWait

// Unknown stands for a count or a time that a server did not state.
const Unknown = feedback.Unknown

type (
	// A Quota is a server's own account of one of its limits.
	Quota = feedback.Quota
	// Feedback is what one response said about rate limits.
	Feedback = feedback.Feedback
	// A HostStatus is what a server has said or shown.
	HostStatus = feedback.HostStatus
	// A Scope says which of the feedback on record applies to a request.
	Scope = feedback.Scope
)

// An Answer is Feedback that came without a Grant.
type Answer struct {
	Feedback
	// Host said it. Feedback from no host applies to every request.
	Host string
}

// Observe stores what a server said, so that all who share the budget obey it.
// It is taken to answer the latest request that was not Open.
func (b *Budget) Observe(ctx context.Context, a Answer) error {
	_, _, err := b.observe(ctx, access{}, feedback.NewAnswer(&a.Feedback, Scope{Host: a.Host}, feedback.Receipt{}))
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
	b, a := g.limiter.budget, feedback.NewAnswer(&f, g.scope, g.server)
	e, err := b.contacts.Observe(a, func() (int64, feedback.Effect, error) { return b.observe(ctx, access{timed: g.timed}, a) })
	if g.limited = f.Limited || f.Overloaded || f.Exhausted; g.limited && e.Refusal.Heard != 0 {
		g.server.Refusal = new(e.Refusal)
	}
	return err
}

func (g *Grant) openAtServer() { g.limiter.budget.contacts.Open(&g.scope, g.server) }

// owesServer is called once, as the grant ends. It reports whether the feedback on record must hear of that.
func (g *Grant) owesServer() bool {
	return g.limiter.budget.contacts.Close(&g.scope, g.server)
}

// endAtServer is the feedback's part of the update that ends the grant. It may be called again.
func (g *Grant) endAtServer(v *view) {
	f := &released{g.scope, g.server}
	f.apply(v)
	v.note(f)
}

func serverRequest(req *Request, reserve Reserve) feedback.Request {
	return feedback.Request{
		Scope: req.Scope, Open: req.Open, Reserve: reserve.of,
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
	l.budget.contacts.Check(&v, &req.Scope, len(l.bound.checks) == 0)
	return v
}

// spendAtServers counts a granted request.
func (r *root) spendAtServers(now int64, req *Request) feedback.Receipt {
	asked := serverRequest(req, Reserve{})
	return r.servers.Spend(now, &asked)
}
