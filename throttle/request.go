package throttle

import (
	"sync/atomic"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/ledger"
)

// A Request asks for one slot. The zero value is one event of cost 1.
type Request struct {
	// Key picks the key of a keyed limiter, or of a budget that has limits for keys.
	Key string
	// Costs says what the event spends. Without an entry for the empty unit,
	// it spends 1 in plain windows.
	Costs []Cost
	// Scope limits server feedback to what applies there.
	Scope Scope
	// Open asks for a Grant, which the caller must end.
	Open bool
	// CanHold makes a request that is not Open fail with ErrNoHolder if any of the
	// budget's callers counts places, so that it can ask again as one that is.
	CanHold bool
	// Ticket, if set, keeps a refused caller's turn. Ask again with the same one.
	Ticket *Ticket
	// Deadline, if set, is the latest the event may go, not counting margins.
	Deadline time.Time
}

// Cost returns what the request spends of a unit, rounded up.
func (r Request) Cost(unit string) int64 { return ledger.CostIn(r.Costs, unit) }

// A Ticket keeps a waiter's turn from one request to the next. The zero value is ready.
type Ticket struct{ number atomic.Int64 }

// A Decision is the answer to a Request. Being told to wait is no error.
type Decision struct {
	Allowed bool
	// At is the instant of the decision, on the budget's clock.
	At time.Time
	// Wait is how long to wait before asking again.
	Wait time.Duration
	// Slack is the part of Wait that no deadline should count: a margin, or a
	// short wait for answers that are on their way.
	Slack time.Duration
	Cause Cause
	// Window is the one that is full, if Cause is Spent, Busy or Reserved. Do not change it.
	Window *spec.Window
	Origin Origin
	// Local means the request's own key or host is held back, so others may go.
	Local bool
	// Routed means that a quota of the request's route holds it, so the host's other routes may go.
	Routed bool
	// Final means that no wait will help. Reason holds a server's own words.
	Final  bool
	Reason string
	// Grant is set if the request was Open, and took a slot.
	Grant *Grant
	// Dropped, when a slot is taken, is what NoteDropped has counted since the key's last one.
	Dropped int64
	// Revision changes when earlier waits may have become shorter.
	Revision int64
	// Room and LocalRoom, after a Peek, are how many such requests fit at once
	// in the budget as a whole, and for this key and host.
	Room, LocalRoom int64
}

// RetryAt returns when to ask again.
func (d Decision) RetryAt() time.Time { return d.At.Add(d.Wait) }

// Misses reports whether the wait would pass deadline. A Final refusal misses any, even none.
func (d Decision) Misses(deadline time.Time) bool {
	firm := d.Wait - d.Slack
	return d.Final || !deadline.IsZero() && firm > 0 && firm > time.Until(deadline)
}

// A RefusedError means that no slot would come before the deadline.
type RefusedError struct{ Decision Decision }

func (e *RefusedError) Error() string {
	if e.Decision.Final {
		return "no slot will come by waiting"
	}
	return "no slot before the deadline, next in " + e.Decision.Wait.Round(time.Millisecond).String()
}
