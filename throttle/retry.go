package throttle

import (
	"context"
	"slices"
	"time"

	"github.com/thr/thr/throttle/internal/feedback"
	"github.com/thr/thr/throttle/internal/ledger"
)

// Retries says how often one piece of work may be tried again, and counts the
// tries. Copy it for each piece.
type Retries struct {
	// Failed is the most retries after failures, and Limited the most after
	// refusals for rate. Together they never pass the greater of the two.
	// While a server refuses all work, its refusals do not count, unless Limited is zero.
	Failed, Limited int

	failures int
	patience *feedback.Patience // nil until the first refusal, so that waiting work stays small
}

// AfterFailure reports whether to try again, and how long to wait first.
func (r *Retries) AfterFailure() (wait time.Duration, again bool) {
	r.failures++
	return feedback.Backoff(r.failures), r.within(r.failures, r.Failed)
}

// AfterRefusal is the same for a refusal that g's Answer has reported. The budget
// waits for the server. This wait only lets other work go first, which shows
// whether the server refuses this work or all.
func (r *Retries) AfterRefusal(g *Grant) (wait time.Duration, again bool) {
	if r.patience == nil {
		r.patience = &feedback.Patience{}
	}
	var refusal *feedback.Refusal
	if g != nil {
		refusal = g.server.Refusal
	}
	blamed := r.patience.Refused(refusal)
	return time.Duration(r.patience.Aside()), r.Limited > 0 && (!blamed || r.within(r.refusals(), r.Limited))
}

// Refused reports whether the work has been refused before.
func (r *Retries) Refused() bool { return r.patience != nil }

// RefusesWith returns the Sign that the grant's host has been shown to refuse with, if any.
func (g *Grant) RefusesWith() string {
	if g == nil {
		return ""
	}
	return g.server.RefusesWith
}

// Delay holds the grant's host back for a wait that was found after Answer, but at most a minute.
func (g *Grant) Delay(ctx context.Context, wait time.Duration) error {
	if g == nil || wait <= 0 {
		return nil
	}
	return g.limiter.budget.change(ctx, access{at: g.at}, func(l *ledger.Ledger) { l.Delay(&g.entry.Scope, int64(min(wait, MaxServerWait))) })
}

// Found describes the servers whose limits were learned through b, and were not known before.
func (b *Budget) Found(ctx context.Context) ([]HostStatus, error) {
	found := b.contacts.Found()
	if len(found) == 0 {
		return nil, nil
	}
	s, err := b.Status(ctx, 0)
	return slices.DeleteFunc(s.Hosts, func(h HostStatus) bool {
		return h.Learned == "" || !slices.Contains(found, Scope{Host: h.Host, Credential: h.Credential})
	}), err
}

func (r *Retries) refusals() int {
	if r.patience == nil {
		return 0
	}
	return r.patience.Counted
}

func (r *Retries) within(n, most int) bool {
	return n <= most && r.failures+r.refusals() <= max(r.Failed, r.Limited)
}
