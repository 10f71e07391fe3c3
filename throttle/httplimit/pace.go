package httplimit

import (
	"errors"
	"io"
	"slices"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// piecesPerWindow makes a piece so small that little of a window goes unused.
const piecesPerWindow = 64

// preparePacing returns how many bytes of a body to pay for at a time, or zero if bodies
// are not paced. It gives req the cost in bytes that such a window needs, which is nothing.
func (t *Transport) preparePacing(req *throttle.Request) (pieceSize int) {
	if !t.PaceBodies {
		return 0
	}
	for _, w := range t.Limiter.Windows() {
		size := int(min(w.Count/piecesPerWindow+1, 1<<20))
		if w.Unit == spec.Bytes && (pieceSize == 0 || size < pieceSize) {
			pieceSize = size
		}
	}
	if free := (throttle.Cost{Unit: spec.Bytes}); pieceSize > 0 && req.Cost(spec.Bytes) == 0 && !slices.Contains(req.Costs, free) {
		req.Costs = append(slices.Clip(req.Costs), free)
	}
	return pieceSize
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
	n, err := b.ReadCloser.Read(p[:min(len(p), b.pieceSize)])
	if a.transport.Timeout == 0 {
		a.stopWatchdog() // this wait is not the server's silence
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
