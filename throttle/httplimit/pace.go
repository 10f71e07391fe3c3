package httplimit

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// piecesPerWindow makes a piece so small that little of a window goes unused.
const piecesPerWindow, maxPiece = 64, 1 << 20

// prepare gives a call its scope. If bodies are paced, it also gives it the size of a piece,
// and the cost in bytes that such a window needs, which is nothing.
func (t *Transport) prepare(req *http.Request, call *Call) {
	call.Request.Scope, call.pieceSize = ScopeOf(req), 0
	if !t.PaceBodies {
		return
	}
	for _, w := range t.Limiter.Windows() {
		if w.Unit == spec.Bytes {
			call.pieceSize = min(int(min(w.Count/piecesPerWindow+1, maxPiece)), cmp.Or(call.pieceSize, maxPiece))
		}
	}
	if costs := call.Request.Costs; call.pieceSize > 0 && !slices.ContainsFunc(costs, func(c throttle.Cost) bool { return c.Unit == spec.Bytes }) {
		call.Request.Costs = append(slices.Clip(costs), throttle.Cost{Unit: spec.Bytes})
	}
}

// A pacedBody spends each piece's bytes from the attempt's grant, before it hands the piece on.
type pacedBody struct {
	io.ReadCloser
	attempt   *attempt
	pieceSize int
}

func (a *attempt) paced(body io.ReadCloser) io.ReadCloser {
	if a.call.pieceSize == 0 {
		return body
	}
	return &pacedBody{body, a, a.call.pieceSize}
}

func (b *pacedBody) Read(p []byte) (int, error) {
	a := b.attempt
	n, err := b.ReadCloser.Read(first(p, b.pieceSize))
	if a.Timeout == 0 {
		a.watchdog.Stop() // this wait is not the server's silence
		defer a.heard()
	}
	for owed := n; owed > 0; {
		size := min(owed, b.pieceSize)
		switch err := a.grant.Spend(a.ctx, throttle.Cost{Unit: spec.Bytes, Amount: int64(size)}); {
		case errors.Is(err, throttle.ErrCost) && size > 1:
			b.pieceSize = size / 2 // a burst or a reserve leaves less room than the window
		case err != nil:
			a.cancel(&BudgetError{err})
			return 0, a.explain(err)
		default:
			owed -= size
		}
	}
	return n, err
}
