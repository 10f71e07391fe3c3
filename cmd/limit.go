package cmd

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/item"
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
}

const modeUsage = "how windows count: `MODE` is sliding, even, burst (N at once, then one per period), interval or fixed"

func (f *limitFlags) bind(cmd *cobra.Command, hasItems bool, defaultMargin string) {
	flags := cmd.Flags()
	f.hasItems = hasItems
	flags.Var(optional(&f.margin, spec.ParseDuration), "margin", "hold each slot `D` longer, for jitter on the way to a server (default "+defaultMargin+")")
	flags.Var(repeated(&f.pricer.Costs, item.ParseCost), "cost", "what an item spends, as `[UNIT=]N|SELECTOR`; repeats add up (default 1)")
	flags.Var(parsed(&f.pricer.Key, parseName, ""), "key", "apply SPEC to the key `VALUE` on its own")
	flags.Var(parsed(&f.options.Total, spec.Parse, ""), "total", "a `SPEC` for all keys together")
	flags.Var(parsed(&f.options.MaxKeys, between(1, math.MaxInt32), strconv.Itoa(throttle.DefaultMaxKeys)), "max-keys", "at most `N` live keys; a new one past that waits")
	flags.Var(parsed(&f.options.Reserve, throttle.ParseReserve, ""), "reserve", "leave `N|P%` of each quota to others (THR_RESERVE)")
	completeFlag(cmd, "total", sampleSpecs()...)
	if hasItems {
		flags.Var(parsed(&f.pricer.By, item.ParseSelector, ""), "by", "apply SPEC to each key separately; the `SELECTOR` is "+item.SelectorHelp)
		completeFlag(cmd, "by", "host", "path", "line", "field:1", "json:", "re:")
	}
}

// resolve returns the limiter's options for s, and completes the pricer.
// margin applies unless --margin is given.
func (f *limitFlags) resolve(cmd *cobra.Command, s spec.Spec, margin func(spec.Window) time.Duration) (throttle.Options, error) {
	if err := errors.Join(fromEnv(cmd.Flags(), "reserve"), exclusive(cmd.Flags(), "by", "key")); err != nil {
		return throttle.Options{}, err
	}
	o := f.options
	o.Keyed, o.Margin = o.Keyed || f.pricer.By != nil || f.pricer.Key != "", margin
	if f.margin != nil {
		o.Margin = func(spec.Window) time.Duration { return *f.margin }
	}
	return o, f.checkCosts(slices.Concat(s.Windows, o.Total.Windows))
}

func (f *limitFlags) checkCosts(windows []spec.Window) error {
	if !f.hasItems && !f.pricer.Fixed() {
		return withHint(errors.New("--cost: a selector needs items to pick from"), "give a number, or use thr exec --each")
	}
	for _, w := range windows {
		switch {
		case w.Unit == "" || slices.ContainsFunc(f.pricer.Costs, func(c item.Cost) bool { return c.Unit == w.Unit }):
		case w.Unit == spec.Bytes && f.hasItems:
			size, err := item.ParseCost("bytes=size")
			if err != nil {
				return err
			}
			f.pricer.Costs = append(f.pricer.Costs, size)
		default:
			return withHint(fmt.Errorf("window %s has no cost", w), fmt.Sprintf("add --cost %[1]s=N, or for items --cost %[1]s=SELECTOR; to count events, leave out %[1]q", w.Unit))
		}
	}
	return nil
}

// checkFixedCost refuses at once a cost that would fail for every item.
func (f *limitFlags) checkFixedCost(l *throttle.Limiter) error {
	if !f.pricer.Fixed() {
		return nil
	}
	req, err := f.pricer.Request("")
	return errors.Join(err, l.Check(req))
}

func parseThresholds(list string) (thresholds [4]float64, err error) {
	parts := strings.Split(list, ",")
	for i := 0; err == nil && i < min(len(parts), len(thresholds)); i++ {
		thresholds[i], err = strconv.ParseFloat(strings.TrimSpace(parts[i]), 64)
	}
	if err != nil || len(parts) != len(thresholds) {
		return thresholds, fmt.Errorf("%q is not four ratios, such as 0.5,0.7,0.9,1.2", list)
	}
	return thresholds, nil
}
