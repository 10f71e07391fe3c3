package simulation

import (
	"context"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// Shortest returns the shortest window that req spends from, and the most such
// requests that it holds at once in any of the runs. fit is 0 if there is none.
func Shortest(runs []*Run, req throttle.Request) (w spec.Window, fit int64) {
	for _, r := range runs {
		for _, o := range r.Obstacles {
			if cost := charged(req.Costs, o.Window.Unit); cost > 0 && o.Window.Timed() {
				// Half a millionth makes up for the rounding of floats.
				w, fit = *o.Window, max(fit, int64(min((o.Capacity+0.5/million)/cost, spec.MaxCount)), 1)
				break
			}
		}
	}
	return w, fit
}

// Reset asks the engine when w, first used at start, next resets in mode.
func Reset(ctx context.Context, w spec.Window, mode throttle.Mode, start time.Time) (time.Time, error) {
	l, err := throttle.New(spec.Spec{Windows: []spec.Window{w}}, throttle.Options{Mode: mode})
	if err != nil {
		return start, err
	}
	everything := throttle.Request{Costs: []throttle.Cost{{Unit: w.Unit, Amount: w.Count, Millionths: w.Millionths}}}
	if _, err := l.TakeAt(ctx, start, everything); err != nil {
		return start, err
	}
	d, err := l.TakeAt(ctx, start, everything)
	return d.RetryAt().In(start.Location()), err
}
