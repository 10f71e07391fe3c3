package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// limitFlags say how a spec is applied. simulate has them too.
type limitFlags struct {
	options throttle.Options
	margin  *time.Duration
	pricer  item.Pricer
	// hasItems means that selectors have something to pick from.
	hasItems bool
	// metered, if set, is called once the limiter knows the budget's windows and prices.
	// It returns the units that the command pays by itself, which need no --cost.
	metered func(*throttle.Limiter) (units []string, err error)
}

var modes = choice[throttle.Mode]{"mode", []throttle.Mode{
	throttle.Sliding, throttle.Even, throttle.Burst, throttle.Interval, throttle.Fixed, throttle.Bucket,
}}

const modeUsage = "how windows count: `MODE` is sliding, even, bucket, burst, interval or fixed"

func bindMode(cmd *cobra.Command, mode *throttle.Mode) {
	cmd.Flags().VarP(parsed(mode, modes.parse, "sliding"), "mode", "m", modeUsage)
	completeFlag(cmd, "mode", modes.names()...)
}

func bindKey(cmd *cobra.Command, key *string, usage string) {
	cmd.Flags().Var(parsed(key, parseName, ""), "key", usage)
}

func bindBurst(cmd *cobra.Command, burst *int64) {
	cmd.Flags().Var(parsed(burst, spec.ParseCount, ""), "burst", "count as a token bucket that holds `N`")
}

// checkBurst lets --burst imply bucket mode only where no other was asked for.
func checkBurst(flags *pflag.FlagSet) error {
	mode := strings.ToLower(flags.Lookup("mode").Value.String())
	if flags.Changed("burst") && flags.Changed("mode") && !strings.Contains(mode, throttle.Bucket.String()) {
		return fmt.Errorf("a burst belongs to bucket mode, not to %s", mode)
	}
	return nil
}

func (f *limitFlags) bind(cmd *cobra.Command, hasItems bool, defaultMargin string) {
	flags := cmd.Flags()
	f.hasItems = hasItems
	bindBurst(cmd, &f.options.Burst)
	flags.Var(optional(&f.margin, spec.ParseDuration), "margin", "hold each slot `D` longer, for jitter (default "+defaultMargin+")")
	flags.Var(repeated(&f.pricer.Costs, item.ParseCost), "cost", "what an item spends, as `[UNIT=]N|SELECTOR`, with *FACTOR if need be; repeats add up")
	bindKey(cmd, &f.pricer.Key, "apply SPEC to the key `VALUE` on its own")
	flags.Var(parsed(&f.options.Total, spec.Parse, ""), "total", "a `SPEC` for all keys together")
	flags.Var(parsed(&f.options.MaxKeys, between(1, math.MaxInt32), strconv.Itoa(throttle.DefaultMaxKeys)), "max-keys", "at most `N` live keys; a new one past that waits")
	flags.Var(parsed(&f.options.Reserve, parseReserve, ""), "reserve", "leave `N|P%` of each quota to others (THR_RESERVE)")
	completeFlag(cmd, "total", sampleSpecs...)
	if hasItems {
		flags.Var(parsed(&f.pricer.By, f.pricer.ParseBy, ""), "by", "apply SPEC to each key: the `SELECTOR` is "+item.SelectorHelp)
		completeFlag(cmd, "by", "host", "path", "line", "field:1", "json:", "re:")
	}
}

// limiter returns the limiter for s, which is zero if it was left out, and completes the pricer.
func (f *limitFlags) limiter(cmd *cobra.Command, s spec.Spec) (*throttle.Limiter, error) {
	if err := cmp.Or(fromEnv(cmd.Flags(), "reserve"), exclusive(cmd.Flags(), "by", "key"), checkBurst(cmd.Flags())); err != nil {
		return nil, err
	}
	if !f.hasItems && !f.pricer.Fixed() {
		return nil, text.WithHint(errors.New("--cost: a selector needs items to pick from"), "give a number, or use thr exec --each")
	}
	f.options.Keyed = f.pricer.By != nil || f.pricer.Key != ""
	if f.margin != nil {
		f.options.Margin = func(spec.Window) time.Duration { return *f.margin }
	}
	limiter, err := throttle.New(s, f.options)
	if err != nil {
		return nil, err
	}
	// A look at a named budget adds its own windows, so that a missing cost is known before any item.
	if b := f.options.Budget; s.IsZero() || f.hasItems && b != nil && b.Keep > 0 {
		if _, err := limiter.Remaining(cmd.Context(), f.pricer.Key); err != nil {
			return nil, explainBudget(b, err)
		}
	}
	return limiter, f.payWindows(limiter)
}

// payWindows checks that something pays each window, and makes those in bytes
// cost an item's size, unless the command sends requests, whose bodies pay them.
func (f *limitFlags) payWindows(limiter *throttle.Limiter) (err error) {
	var metered []string
	if f.metered != nil {
		if metered, err = f.metered(limiter); err != nil {
			return err
		}
	}
	windows := limiter.Windows()
	if f.hasItems && slices.Contains(limiter.Units(), spec.Bytes) {
		windows = append(windows, spec.Window{Unit: spec.Bytes}) // a single key's limit may count them
	}
	for _, w := range windows {
		hasCost := slices.ContainsFunc(f.pricer.Costs, func(c item.Cost) bool { return c.Unit == w.Unit })
		switch {
		case w.Unit == "" || hasCost || slices.Contains(metered, w.Unit):
		case w.Unit == spec.Bytes && f.metered != nil:
			f.pricer.Costs = append(f.pricer.Costs, pacedBytes)
		case w.Unit == spec.Bytes && f.hasItems:
			f.pricer.Costs = append(f.pricer.Costs, item.SizeInBytes())
		default:
			hint := fmt.Sprintf("add --cost %[1]s=N, or for items --cost %[1]s=SELECTOR; to count events, leave out %[1]q", w.Unit)
			if f.metered != nil {
				hint = "for money spent on LLM calls, give --price IN,OUT; otherwise " + hint
			}
			return text.WithHint(fmt.Errorf("window %s has no cost", w), hint)
		}
	}
	if !f.pricer.Fixed() || len(metered) > 0 {
		return nil
	}
	// A cost that would fail for every item is refused at once.
	req, err := f.pricer.Price(&item.Item{})
	return cmp.Or(err, limiter.Check(req))
}

// parseReserve reads "50" or "10%".
func parseReserve(given string) (throttle.Reserve, error) {
	number, isPercent := strings.CutSuffix(strings.TrimSpace(given), "%")
	if isPercent {
		if p, err := strconv.ParseFloat(strings.TrimSpace(number), 64); err == nil && 0 <= p && p < 100 {
			return throttle.Reserve{Percent: p}, nil
		}
	} else if n, err := strconv.ParseInt(number, 10, 64); err == nil && n >= 0 {
		return throttle.Reserve{Count: n}, nil
	}
	return throttle.Reserve{}, fmt.Errorf("%q is neither a count such as 50 nor a share below 100%% such as 10%%", given)
}
