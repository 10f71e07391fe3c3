package throttle

import (
	"context"

	"github.com/thr/thr/throttle/internal/feedback"
	"github.com/thr/thr/throttle/internal/ledger"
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
	err = b.change(ctx, via, func(l *ledger.Ledger) { now, e = l.Now(), l.Observe(a) })
	return now, e, err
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
	b, a := g.limiter.budget, feedback.NewAnswer(&f, g.entry.Scope, g.server)
	e, err := b.contacts.Observe(a, func() (int64, feedback.Effect, error) { return b.observe(ctx, access{at: g.at}, a) })
	g.limited = f.Limited || f.Overloaded || f.Exhausted
	if g.limited && e.Refusal.Heard != 0 {
		g.server.Refusal = new(e.Refusal)
	}
	return err
}
