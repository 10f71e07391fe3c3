package simulation

import (
	"context"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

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
