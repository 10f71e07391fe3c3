// Package llm prices calls to language models. It reserves the most that a
// request may cost, and reads what it did cost from the answer.
package llm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// Websocket stands for the method of a request that opens one, since a model can be paid for over it.
const Websocket = "websocket"

// The account tells so many models apart, by names of so many characters.
const (
	maxModels = 100
	maxModel  = 100
)

// ErrNoMoneyUnit means that there are prices, and no one unit for them to be in.
var ErrNoMoneyUnit = text.WithHint(errors.New("--price needs exactly one unit of money in the spec"),
	"write one such as '5 usd/ever', and give any other unit a --cost")

// tokenUnits are the units that are metered without a price.
var tokenUnits = map[string]func(usage) int64{
	"tokens":        func(u usage) int64 { return u.input() + u[output] },
	"input-tokens":  usage.input,
	"output-tokens": func(u usage) int64 { return u[output] },
}

// A Meter pays a limiter's windows in tokens and money. It follows the
// budget's limit and prices as they change. After Start it is safe for
// concurrent use. One that was not started meters nothing.
type Meter struct {
	// Prices are the caller's own, from ParsePrice. The budget's replace them.
	Prices []string

	limiter *throttle.Limiter
	// stated lists the units that have a --cost.
	stated []string

	mu    sync.Mutex
	spent map[string]spending // by model
}

// spending is what the calls to one model came to.
type spending struct {
	calls, estimated, input, output int64
	money                           throttle.Cost
}

// A tariff is what a meter charges at one moment.
type tariff struct {
	// units lists all that are metered. money is the last of them, if there are prices.
	units  []string
	money  string
	prices []string
}

// Start ties the meter to a limiter that has read its budget, and returns the units that the meter pays.
func (m *Meter) Start(l *throttle.Limiter, costs []item.Cost) (paid []string, err error) {
	m.limiter, m.spent = l, map[string]spending{}
	for _, c := range costs {
		m.stated = append(m.stated, c.Unit)
	}
	if set := l.Prices(); len(set) > 0 && slices.ContainsFunc(m.Prices, func(own string) bool { return !slices.Contains(set, own) }) {
		return nil, text.WithHint(fmt.Errorf("--price differs from the budget's prices, which every caller pays: %s", strings.Join(set, " ")),
			"leave --price out, or change them for all with thr set NAME SPEC --price …")
	}
	t, err := m.tariff()
	return t.units, err
}

// MoneyUnits returns those of the units that prices could be in.
func MoneyUnits(units []string) []string {
	units = slices.Compact(slices.Sorted(slices.Values(units)))
	return slices.DeleteFunc(units, func(unit string) bool { return !spec.Fractional(unit) || tokenUnits[unit] != nil })
}

func (m *Meter) tariff() (t tariff, err error) {
	if m.limiter == nil {
		return t, nil
	}
	units := m.limiter.Units()
	for unit := range tokenUnits {
		if slices.Contains(units, unit) && !m.hasCost(unit) {
			t.units = append(t.units, unit)
		}
	}
	t.prices = m.limiter.Prices()
	if len(t.prices) == 0 {
		t.prices = m.Prices
	}
	if len(t.prices) == 0 {
		return t, nil
	}
	money := MoneyUnits(units)
	if len(money) > 1 {
		money = slices.DeleteFunc(money, m.hasCost)
	}
	if len(money) != 1 {
		return t, ErrNoMoneyUnit
	}
	t.money, t.units = money[0], append(t.units, money[0])
	return t, nil
}

func (m *Meter) hasCost(unit string) bool { return slices.Contains(m.stated, unit) }

// Active reports whether any unit is metered.
func (m *Meter) Active() bool {
	t, _ := m.tariff()
	return len(t.units) > 0
}

// Costs returns what a request must reserve. given is what --cost makes of it.
// An error means that the request must not be sent.
func (m *Meter) Costs(method string, u *url.URL, body string, given []throttle.Cost) ([]throttle.Cost, error) {
	t, err := m.tariff()
	if err != nil || len(t.units) == 0 {
		return given, err
	}
	call := &Call{tariff: t}
	var most usage
	switch {
	case method == http.MethodPost && Knows(u.Path):
		call, err = m.newCall(t, u.Path, body)
		if err != nil {
			return nil, err
		}
		most = call.most()
	case method != http.MethodPost && method != Websocket, freePaths.MatchString(u.Path):
	case slices.ContainsFunc(m.stated, t.coveredBy):
		call.units = slices.DeleteFunc(t.units, func(unit string) bool { return unit == t.money })
	default:
		return nil, text.WithHint(fmt.Errorf("cannot tell what a %s to %s costs", method, text.Brief(u.Path)),
			fmt.Sprintf("say what such a call costs with --cost %s", strings.TrimPrefix(t.money+"=N", "=")))
	}
	given = slices.DeleteFunc(slices.Clone(given), func(c throttle.Cost) bool { return slices.Contains(call.units, c.Unit) })
	return append(given, call.costs(most)...), nil
}

// Explain adds to a limiter's ErrCost how the meter comes to such a cost.
func (m *Meter) Explain(err error) error {
	if !m.Active() || errors.Is(err, throttle.ErrNoCost) {
		return err
	}
	return text.WithHint(fmt.Errorf("budget %q cannot hold the call's reservation: %w", cmp.Or(m.limiter.Budget().Name, "private"), err),
		fmt.Sprintf("a call reserves its input and its maximum output, or else %d tokens; state a lower maximum, or raise the limit", defaultMaximum))
}

// coveredBy reports whether a --cost in the unit pays for a call of unknown shape.
func (t tariff) coveredBy(unit string) bool {
	if t.money != "" {
		return unit == t.money
	}
	return unit != spec.Bytes
}

// record adds the call to its meter's account.
func (c *Call) record(u usage, estimated bool) {
	m := c.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	model := text.Shorten(c.model, maxModel)
	if _, known := m.spent[model]; model == "" || !known && len(m.spent) >= maxModels {
		model = "other models"
	}
	s := m.spent[model]
	s.calls++
	if estimated {
		s.estimated++
	}
	s.input += u.input()
	s.output += u[output]
	if c.money != "" {
		s.money = c.price.of(u, c.money).Plus(s.money)
	}
	m.spent[model] = s
}

// Account returns a line for each model, with what this process has spent on it.
func (m *Meter) Account() (lines []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, model := range slices.Sorted(maps.Keys(m.spent)) {
		s := m.spent[model]
		line := fmt.Sprintf("%s: %s, %s, %s", model, text.Count(s.calls, "call"), text.Count(s.input, "input token"), text.Count(s.output, "output token"))
		if s.money.Unit != "" {
			line += ", " + s.money.String()
		}
		if s.estimated > 0 {
			line += fmt.Sprintf("; %s reported no usage, so thr estimated high", text.Count(s.estimated, "call"))
		}
		lines = append(lines, line)
	}
	return lines
}
