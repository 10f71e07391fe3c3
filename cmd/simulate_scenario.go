package cmd

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/status"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// A scenario is the limits to try, and the state that they start from.
type scenario struct {
	title string
	// windows are those in force, the budget's own included.
	windows []spec.Window
	// limiters has one for each mode.
	modes    []throttle.Mode
	limiters []*throttle.Limiter
	// name and present are those of a stored budget, if there is one.
	name    string
	present time.Time
}

// scenario makes the limiters. s is zero if it was left out, and stored is nil without --name.
func (f *simulateFlags) scenario(cmd *cobra.Command, c *console.Console, s spec.Spec, stored *throttle.Budget) (*scenario, error) {
	f.hasItems = f.arrivals.file != ""
	var policy throttle.Policy
	var err error
	if stored != nil {
		if policy, err = stored.Policy(cmd.Context()); errors.Is(err, throttle.ErrNoBudget) && !s.IsZero() {
			c.Note(fmt.Sprintf("no budget %q in %s, so starting with nothing spent", stored.Name, stored.Store))
			stored = nil
		} else if err != nil {
			return nil, explainBudget(stored, err)
		}
	}
	sc := &scenario{title: simulationTitle(s, f.options.Total, stored, policy), modes: slices.Clone(f.modes)}
	burst, chosen := f.options.Burst, cmd.Flags().Changed("mode")
	for i, mode := range f.modes {
		f.options.Mode, f.options.Burst = mode, burst
		switch {
		case mode != throttle.Bucket && slices.Contains(f.modes, throttle.Bucket):
			f.options.Burst = 0 // it is for the bucket that this mode is compared with
		case burst > 0:
			sc.modes[i] = throttle.Bucket
		case s.IsZero() && !chosen:
			sc.modes[i] = policy.Mode
		}
		if stored != nil {
			if f.options.Budget, sc.present, err = stored.Snapshot(cmd.Context()); err != nil {
				return nil, err
			}
			sc.name, f.options.Budget.Keep = stored.Name, stored.Keep
		}
		l, err := f.limiter(cmd, s)
		if err == nil {
			// Looking makes the limiter take on the budget's limit. The earliest instant leaves its clock alone.
			_, err = l.RemainingAt(cmd.Context(), time.Unix(0, 0), f.pricer.Key)
		}
		if err != nil {
			return nil, err
		}
		sc.limiters, sc.windows = append(sc.limiters, l), l.Windows()
	}
	return sc, nil
}

func simulationTitle(s, total spec.Spec, stored *throttle.Budget, policy throttle.Policy) string {
	title := s.String()
	if s.IsZero() {
		title = status.Limit(policy)
	}
	if !total.IsZero() {
		title += " with a total of " + total.String()
	}
	if stored != nil {
		title += " on budget " + text.Brief(stored.Name)
	}
	if !s.IsZero() && policy.Origin == throttle.Set {
		title += ", which is set to " + status.Limit(policy)
	}
	return title
}
