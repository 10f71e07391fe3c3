package filter

import (
	"io"

	"github.com/thr/thr/cmd/internal/pipe"
)

// relay returns a faster way from pipe to pipe, if every byte is sure to pass in
// large pieces. A limit that someone can set may come to drop or reject lines.
func (f *filter) relay(r io.Reader) io.ReadWriter {
	if r != f.Console.In || f.method == byLine || f.Pool.DropRefused || f.ShowProgress || f.backlog != nil || f.limiter.Budget().Store != nil {
		return nil
	}
	return pipe.Relay(f.Console.In, f.Console.Out)
}

// moveUnseen passes bytes between pipes that have a relay, without looking for lines,
// until the input ends or the limit first binds. The plain path goes on from there.
func (f *filter) moveUnseen() (err error) {
	for in := pipe.Of(f.Console.In); err == nil && f.method == byBytes; {
		n := in.AwaitData()
		req := f.requestFor(nil, int64(n))
		if d, _ := f.limiter.Take(f.ctx, req); n == 0 || !d.Allowed {
			break
		}
		f.Progress.Spent(req.Costs)
		f.Progress.Bytes.Add(int64(n))
		err = pipe.Move(f.Console.In, f.Console.Out, n)
	}
	return err
}
