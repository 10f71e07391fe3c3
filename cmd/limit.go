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

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/llm"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// A limitCommand applies a spec: it spends, or it simulates.
type limitCommand struct {
	command
	// name is the one that the user gave the budget, if any.
	name    string
	options throttle.Options
	pricer  item.Pricer
	// hasItems means that selectors have something to pick from.
	hasItems bool
	// meter is set in a command that sends requests, whose calls to language models need no --cost.
	meter *llm.Meter
}

var modes = choice[throttle.Mode]{"mode", []throttle.Mode{
	throttle.Sliding, throttle.Even, throttle.Burst, throttle.Interval, throttle.Fixed, throttle.Bucket,
}}

const (
	modeUsage  = "how windows count: `MODE` is sliding (the default), even, bucket, burst, interval or fixed"
	burstUsage = "count as a token bucket that holds `N`"
	priceUsage = "what a million tokens cost: `[MODEL=]IN,OUT`, then perhaps CACHE_READ,CACHE_WRITE"
)

func (c *command) bindMode(mode *throttle.Mode) {
	c.option("mode,m", modeUsage, into(mode, modes.parse), modes.names()...)
}

// checkBurst lets --burst imply bucket mode only where no other was asked for.
func (c *command) checkBurst(mode throttle.Mode, burst int64) error {
	if burst > 0 && c.given("mode") && mode != throttle.Bucket {
		return fmt.Errorf("a burst belongs to bucket mode, not to %s", mode)
	}
	return nil
}

// bindLimit adds the flags that say how a spec is applied. Any default margin must have been set.
func (c *limitCommand) bindLimit(hasItems bool, nameUsage string) {
	c.hasItems = hasItems
	margin := "none"
	if c.options.Margin != nil {
		margin = "5% of the period, at most 1s"
	}
	c.option("name", nameUsage+" (THR_NAME)", into(&c.name, parseName))
	c.completeFlag("name", c.storedNames)
	c.option("burst", burstUsage, into(&c.options.Burst, spec.ParseCount))
	c.option("margin", "hold each slot `D` longer, for jitter (default "+margin+")", func(value string) error {
		d, err := spec.ParseDuration(value)
		c.options.Margin = func(spec.Window) time.Duration { return d }
		return err
	})
	c.option("cost", "what an item spends, as `[UNIT=]N|SELECTOR`, with *FACTOR if need be; repeats add up", repeated(&c.pricer.Costs, item.ParseCost))
	c.option("key", "apply SPEC to the key `VALUE` on its own", into(&c.pricer.Key, parseName))
	c.option("total", "a `SPEC` for all keys together", into(&c.options.Total, spec.Parse), sampleSpecs...)
	c.option("max-keys", withDefault("at most `N` live keys; a new one past that waits", throttle.DefaultMaxKeys), into(&c.options.MaxKeys, between(1, math.MaxInt32)))
	c.option("reserve", "leave `N|P%` of each quota to others (THR_RESERVE)", into(&c.options.Reserve, parseReserve))
	if hasItems {
		c.option("by", "apply SPEC to each key: the `SELECTOR` is "+item.SelectorHelp, into(&c.pricer.By, c.pricer.ParseBy), "host", "path", "line", "field:1", "json:", "re:")
	}
}

func withDefault(usage string, n int) string { return fmt.Sprintf("%s (default %d)", usage, n) }

// newLimiter returns the limiter for s, which is zero if it was left out, and completes the pricer.
func (c *limitCommand) newLimiter(s spec.Spec) (*throttle.Limiter, error) {
	if !c.hasItems && !c.pricer.Fixed() {
		return nil, text.WithHint(errors.New("--cost: a selector needs items to pick from"), "give a number, or use thr exec --each")
	}
	c.options.Keyed = c.pricer.By != nil || c.pricer.Key != ""
	limiter, err := throttle.New(s, c.options)
	if err := cmp.Or(c.checkBurst(c.options.Mode, c.options.Burst), err); err != nil {
		return nil, err
	}
	// A look at a named budget adds its own windows, so that a missing cost is known before any item.
	if s.IsZero() || c.hasItems && c.budget != nil && c.budget.Keep > 0 {
		if _, err := limiter.Remaining(c.Context(), c.pricer.Key); err != nil {
			return nil, err
		}
	}
	return limiter, c.payWindows(limiter)
}

// payWindows checks that something pays each window, and makes those in bytes
// cost an item's size, unless the command sends requests, whose bodies pay them.
func (c *limitCommand) payWindows(limiter *throttle.Limiter) (err error) {
	var metered []string
	if c.meter != nil {
		if metered, err = c.meter.Start(limiter, c.pricer.Costs); err != nil {
			return err
		}
	}
	windows := limiter.Windows()
	if c.hasItems && slices.Contains(limiter.Units(), spec.Bytes) {
		windows = append(windows, spec.Window{Unit: spec.Bytes}) // a single key's limit may count them
	}
	for _, w := range windows {
		hasCost := slices.ContainsFunc(c.pricer.Costs, func(c item.Cost) bool { return c.Unit == w.Unit })
		switch {
		case w.Unit == "" || hasCost || slices.Contains(metered, w.Unit):
		case w.Unit == spec.Bytes && c.meter != nil:
			c.pricer.Costs = append(c.pricer.Costs, pacedBytes)
		case w.Unit == spec.Bytes && c.hasItems:
			c.pricer.Costs = append(c.pricer.Costs, item.SizeInBytes())
		default:
			hint := fmt.Sprintf("add --cost %[1]s=N, or for items --cost %[1]s=SELECTOR; to count events, leave out %[1]q", w.Unit)
			if c.meter != nil {
				hint = "for money spent on LLM calls, give --price IN,OUT; otherwise " + hint
			}
			return text.WithHint(fmt.Errorf("window %s has no cost", w), hint)
		}
	}
	if !c.pricer.Fixed() || len(metered) > 0 {
		return nil
	}
	// A cost that would fail for every item is refused at once.
	req, err := c.pricer.Price(&item.Item{})
	return cmp.Or(err, limiter.Check(req))
}

// noteMissedKeys says so if --by has never matched. noun is what it was tried on.
func (c *limitCommand) noteMissedKeys(noun string) {
	if c.pricer.MissedAll() {
		c.Note(fmt.Sprintf("--by %s matched no %s, so all shared one key", c.pricer.By, noun))
	}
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
