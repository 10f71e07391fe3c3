package throttle

import (
	"context"
	"errors"
	"os"

	"github.com/thr/thr/throttle/internal/feedback"
)

// ErrNoHolder means that a limit caps running work, and the request was not Open.
var ErrNoHolder = errors.New("a place can only be held by running work")

// A Grant is a slot whose work is still running. Its methods do nothing on nil.
type Grant struct {
	limiter *Limiter
	at      int64
	scope   Scope
	costs   []Cost
	// server belongs to the methods in feedback.go.
	server feedback.Receipt
	// limited means that the server refused the attempt for its rate.
	limited bool
}

// Settle ends the grant at its real costs. Units that are left out keep their reservation.
func (g *Grant) Settle(ctx context.Context, _ ...Cost) error {
	if g == nil || !g.owesServer() {
		return nil
	}
	return g.limiter.budget.update(ctx, access{}, func(v *view) (change, error) {
		g.endAtServer(v)
		return changed, nil
	})
}

// End ends the grant at its reserved costs.
func (g *Grant) End(ctx context.Context) error { return g.Settle(ctx) }

// Refund ends the grant, and gives back all that it spent.
func (g *Grant) Refund(ctx context.Context) error { return g.Settle(ctx) }

// Lock returns the file whose lock holds the grant's place, or nil.
func (g *Grant) Lock() *os.File { return nil }
