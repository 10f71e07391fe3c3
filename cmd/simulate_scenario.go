package cmd

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/simulate/simulation"
	"github.com/thr/thr/cmd/internal/status"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// A scenario is the limits to try, and the state that they start from.
type scenario struct {
	title string
	// runs has one for each mode.
	runs []*simulation.Run
	// present is that of a stored budget, if there is one.
	present time.Time
}

func (sc *scenario) has(mode throttle.Mode) bool {
	return slices.ContainsFunc(sc.runs, func(r *simulation.Run) bool { return r.Mode == mode })
}

// scenario makes the runs. s is zero if it was left out, and stored is nil without --name.
func (f *simulateFlags) scenario(cmd *cobra.Command, c *console.Console, s spec.Spec, stored *throttle.Budget) (sc *scenario, err error) {
	var policy throttle.Policy
	if stored != nil {
		policy, err = stored.Policy(cmd.Context())
	}
	if errors.Is(err, throttle.ErrNoBudget) && !s.IsZero() {
		c.Note(fmt.Sprintf("no budget %q in %s, so starting with nothing spent", stored.Name, stored.Store))
		stored = nil
	} else if err != nil {
		return nil, explainBudget(stored, err)
	}
	sc = &scenario{title: simulationTitle(s, f.options.Total, stored, policy)}
	f.hasItems, f.settings.KeyLimits = len(f.arrivals.files) > 0, stored != nil && f.settings.ManyKeys
	for _, c := range f.pricer.Costs {
		f.settings.Units = append(f.settings.Units, c.Unit)
	}
	burst := f.options.Burst
	for _, mode := range f.modes {
		f.options.Mode, f.options.Burst, f.settings.Mode = mode, burst, mode
		switch {
		case mode != throttle.Bucket && slices.Contains(f.modes, throttle.Bucket):
			f.options.Burst = 0 // it is for the bucket that this mode is compared with
		case burst > 0:
			f.settings.Mode = throttle.Bucket
		case s.IsZero() && !cmd.Flags().Changed("mode"):
			f.settings.Mode = policy.Mode
		}
		if stored != nil {
			f.options.Budget, sc.present, err = stored.Snapshot(cmd.Context())
			if err != nil {
				return nil, err
			}
			f.options.Budget.Keep = stored.Keep
		}
		f.settings.Limiter, err = f.limiter(cmd, s)
		if err != nil {
			return nil, err
		}
		run, err := simulation.New(cmd.Context(), f.settings)
		if err != nil {
			return nil, err
		}
		sc.runs = append(sc.runs, run)
	}
	return sc, nil
}

func simulationTitle(s, total spec.Spec, stored *throttle.Budget, policy throttle.Policy) string {
	title := s.String()
	if s.IsZero() {
		title = status.Limit(policy.Limit)
	}
	if !total.IsZero() {
		title += " with a total of " + total.String()
	}
	if stored != nil {
		title += " on budget " + text.Brief(stored.Name)
	}
	if !s.IsZero() && policy.Origin == throttle.Set {
		title += ", which is set to " + status.Limit(policy.Limit)
	}
	return title
}
