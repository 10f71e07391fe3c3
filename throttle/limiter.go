// Package throttle keeps events inside several rate limits at once, in one
// process or across many.
//
// A Limiter brings a spec to a Budget, which records the spending. In the
// default mode no half-open span of length P holds more than N of a budget's
// events. All windows are decided together, and a refusal spends nothing.
//
// Most programs need New and Wait. Allow suits events that are dropped rather
// than delayed, and Take and WaitFor add keys, costs and errors.
package throttle

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/thr/thr/spec"
)

// DefaultMaxKeys is the default of Options.MaxKeys.
const DefaultMaxKeys = 100_000

// Options adjust a Limiter. The zero value is a private sliding limiter.
type Options struct {
	Mode Mode
	// Budget is where spending is recorded. The default is a new one in memory.
	Budget *Budget
	// Keyed applies the spec to each Request.Key separately.
	Keyed bool
	// Total is a limit over all keys together.
	Total spec.Spec
	// MaxKeys bounds the live keys. A new one past it waits for one to fall idle.
	MaxKeys int
	// Margin says how much longer each window holds its slots. See DefaultMargin.
	Margin  func(spec.Window) time.Duration
	Reserve Reserve
	// YieldAt, unless OK, makes requests wait while pressure is that bad.
	YieldAt  Level
	Pressure PressureScale
	// Waiting is called with each refusal that WaitFor is about to sleep on.
	Waiting func(Decision)
	// Precise ends waits within microseconds of their time, on Linux, by
	// blocking a thread for their last part.
	Precise bool
}

// A Limiter decides events against a spec. It is safe for concurrent use.
//
// Time that runs backwards counts as standing still. Instants before 1970 or
// after 2160 count as those limits.
type Limiter struct {
	budget  *Budget
	policy  policy
	maxKeys int64
	reserve Reserve
	yieldAt Level
	waiting func(Decision)
	precise bool
	// plain means that a request without costs is valid.
	plain bool
	// staleAfter is how old a grant may be when the store hands it back.
	staleAfter  time.Duration
	keyPressure bool
	lines       lines

	// The rest ties the limiter to the budget's layout, under its mutex.
	own, keyOwn           []claim
	layout                uint64
	boundUntil            int64
	paceUnit, keyPaceUnit string
}

// New returns a limiter for s. In Burst mode a count of 0 or less means 1.
func New(s spec.Spec, o Options) (*Limiter, error) {
	if o.Mode > Fixed {
		return nil, fmt.Errorf("unknown mode %d", o.Mode)
	}
	if o.Mode == Burst {
		s, o.Total = atLeastOne(s), atLeastOne(o.Total)
	}
	err := errors.Join(s.Validate(), o.Pressure.validate())
	if !o.Total.IsZero() {
		err = errors.Join(err, o.Total.Validate())
	}
	if err != nil {
		return nil, err
	}
	l := &Limiter{
		budget:  cmp.Or(o.Budget, &Budget{}),
		maxKeys: int64(cmp.Or(max(o.MaxKeys, 0), DefaultMaxKeys)),
		reserve: o.Reserve, yieldAt: o.YieldAt, waiting: o.Waiting, precise: o.Precise,
		staleAfter: spec.MaxPeriod,
	}
	l.keyPressure = o.Budget != nil || o.YieldAt != OK
	rules, keyRules := rulesFor(o.Total, o.Mode, o.Margin), rulesFor(s, o.Mode, o.Margin)
	if !o.Keyed {
		rules, keyRules = append(keyRules, rules...), nil
	}
	l.policy = policy{sourceOf(s), sourceOf(o.Total), o.Mode, o.Keyed, o.Pressure, setOf(rules...), setOf(keyRules...)}
	l.own, l.keyOwn = l.claims(rules), l.claims(keyRules)
	for _, own := range slices.Concat(l.own, l.keyOwn) {
		if own.limit <= 0 {
			return nil, fmt.Errorf("a reserve of %d leaves nothing of %s; use a share such as 10%%", o.Reserve.Count, own.rule.window)
		}
		l.staleAfter = min(l.staleAfter, max(own.rule.window.Period/10, time.Second))
	}
	l.plain = l.Check(Request{}) == nil
	return l, nil
}

func atLeastOne(s spec.Spec) spec.Spec {
	s.Windows = slices.Clone(s.Windows)
	for i := range s.Windows {
		s.Windows[i].Count = max(s.Windows[i].Count, 1)
	}
	return s
}

// sourceOf prefers the text as typed, on which the default margin depends.
func sourceOf(s spec.Spec) string {
	if slices.ContainsFunc(s.Windows, func(w spec.Window) bool { return w.Written != 0 }) && s.Source != "" {
		return s.Source
	}
	return s.String()
}

func (l *Limiter) claims(rules []*rule) []claim {
	claims := make([]claim, len(rules))
	for i, r := range rules {
		claims[i] = claim{rule: r, limit: r.count - l.reserve.of(r.count)}
	}
	return claims
}

// Budget returns the budget that l spends from.
func (l *Limiter) Budget() *Budget { return l.budget }

// Check returns an ErrCost if req could never be allowed.
func (l *Limiter) Check(req Request) error { return l.check(req.Costs) }

func (l *Limiter) check(costs []Cost) error {
	for _, c := range costs {
		if c.Amount < 0 || c.Amount > spec.MaxCount {
			return fmt.Errorf("%w: %d is not between 0 and 10^15", ErrCost, c.Amount)
		}
	}
	for _, claims := range [...][]claim{l.own, l.keyOwn} {
		for i := range claims {
			w, limit := &claims[i].rule.window, claims[i].limit
			switch cost := costIn(costs, w.Unit); {
			case cost > w.Count:
				return fmt.Errorf("%w: %s can never fit in %s", ErrCost, spec.FormatAmount(cost, w.Unit), *w)
			case cost > limit:
				return fmt.Errorf("%w: %s can never fit in %s less the reserve", ErrCost, spec.FormatAmount(cost, w.Unit), *w)
			case cost == 0 && !slices.ContainsFunc(costs, func(c Cost) bool { return c.Unit == w.Unit }):
				return fmt.Errorf("%w: %s needs a cost in %s", ErrCost, *w, w.Unit)
			}
		}
	}
	return nil
}

// Allow takes a slot now, if there is one. A store that fails allows nothing.
func (l *Limiter) Allow() bool { return l.allow(&access{}) }

// AllowAt is Allow at the instant t.
func (l *Limiter) AllowAt(t time.Time) bool { return l.allow(&access{at: instant(t), timed: true}) }

// AllowKey is Allow for one key of a keyed limiter.
func (l *Limiter) AllowKey(key string) bool { return l.allow(&access{key: key}) }

func (l *Limiter) allow(a *access) bool {
	var out outcome
	return l.ask(context.Background(), a, &Request{Key: a.key}, &out) == nil && out.allowed()
}

// Take spends req if every window allows it now, and otherwise says when to ask again.
func (l *Limiter) Take(ctx context.Context, req Request) (Decision, error) {
	return l.answer(ctx, &access{}, &req, false)
}

// TakeAt is Take at the instant t.
func (l *Limiter) TakeAt(ctx context.Context, t time.Time, req Request) (Decision, error) {
	return l.answer(ctx, &access{at: instant(t), timed: true}, &req, false)
}

// Peek is Take without the spending. It also says how much room there is.
func (l *Limiter) Peek(ctx context.Context, req Request) (Decision, error) {
	return l.answer(ctx, &access{}, &req, true)
}

func (l *Limiter) answer(ctx context.Context, a *access, req *Request, peek bool) (Decision, error) {
	out := outcome{peek: peek}
	if l.policy.keyed && req.Open {
		req.Scope.Key = fmt.Sprintf("%x", sha256.Sum256([]byte(req.Key)))[:32]
	}
	if err := l.ask(ctx, a, req, &out); err != nil {
		return Decision{}, err
	}
	d := out.decision(out.revision)
	d.Room, d.LocalRoom = out.room, out.localRoom
	if d.Allowed && !peek && req.Open {
		d.Grant = &Grant{limiter: l, at: out.now, scope: req.Scope, costs: req.Costs, server: out.receipt}
	}
	return d, nil
}
