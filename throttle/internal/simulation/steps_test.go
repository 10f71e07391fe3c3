//go:build !race

package simulation

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// step does one thing, in one process.
func (w *world) step() {
	time.Sleep(pick[time.Duration](w, 0, 0, 1, 7, 50, 300, 1100) * time.Millisecond)
	b := pick(w, w.budgets...)
	if len(b.processes) < 2 || len(b.processes) < 5 && w.started < 40 && w.oneIn(20) {
		w.start(b)
	}
	p := pick(w, b.processes...)
	p.key = pick(w, "a", "b", "c")
	if w.calm {
		// These bring the process's copies up to date.
		_, _ = p.handle.Policy(w.Context())
		_, _ = p.limiter.Remaining(w.Context(), p.key)
	}
	switch n := w.IntN(100); {
	case n < 58:
		p.ask(p.someRequests())
	case n < 78:
		p.end()
	case n < 82:
		p.keepsItsWord()
	case n < 86:
		p.agreesWithStatus()
	case n < 93:
		p.steer()
	case !w.calm:
		p.fault()
	}
}

func (p *process) someRequests() []throttle.Request {
	reqs := make([]throttle.Request, pick(p.world, 1, 1, 1, 3))
	for i := range reqs {
		costs := []throttle.Cost{{Amount: pick[int64](p.world, 1, 1, 1, 2, 3)}, {Unit: "tokens", Amount: p.Int64N(31)}}
		// A deadline keeps a request from waiting out an outage, and one that is missed keeps no turn.
		reqs[i] = throttle.Request{Key: p.key, Costs: costs, Open: len(p.grants) < 4 || p.oneIn(2), Deadline: time.Now().Add(time.Minute)}
		if p.oneIn(3) {
			reqs[i].Ticket = &p.ticket
		}
	}
	return reqs
}

// ask takes slots, and checks each decision.
func (p *process) ask(reqs []throttle.Request) (last throttle.Decision) {
	b, asked, faulty := p.of, p.now(), p.wire.loseReply || p.confirmAfter > 0
	decisions, err := p.limiter.TakeEach(p.Context(), reqs, nil)
	b.rules += p.bringsNewRules()
	for _, w := range p.brought {
		if len(decisions) > 0 && !slices.Contains(b.remembered, w) {
			b.remembered = append(b.remembered, w)
		}
	}
	for i, req := range reqs {
		costs := map[string]int64{"": req.Cost(""), "tokens": req.Cost("tokens")}
		e := &event{asked: asked, answered: p.now(), key: req.Key, least: costs, most: maps.Clone(costs), obeyed: p.inForce(req.Key)}
		if faulty {
			b.events = append(b.events, &event{asked: asked, answered: p.now(), key: req.Key, most: costs, unsure: true})
		}
		if i >= len(decisions) {
			continue
		}
		last = decisions[i]
		p.logf("%s asks for %v of key %s, open %v: allowed %v, cause %d, window %v, wait %v", p.name(), req.Costs, req.Key, req.Open, last.Allowed, last.Cause, last.Window, last.Wait)
		if last.Allowed {
			p.checkFresh(e, last)
			p.granted(e, last.Grant)
		} else if p.calm || p.backend != onRedis || req.Ticket == nil && len(reqs) == 1 {
			// On Redis a waiter, or the rest of a batch, may be refused on the process's own copy.
			p.refused(e, last)
		}
	}
	p.expected(err)
	return last
}

// bringsNewRules errs towards yes: the first question after any change may list a window.
func (p *process) bringsNewRules() int {
	windows := p.limiter.Windows()
	if slices.Equal(windows, p.listed) && p.listedAt == p.of.commands {
		return 0
	}
	p.listed, p.listedAt = windows, p.of.commands
	return 1
}

// expected fails on any error that the steps do not bring about on purpose.
func (p *process) expected(err error) {
	if err == nil {
		return
	}
	p.logf("%s meets an error", p.name())
	known := []error{throttle.ErrUnavailable, throttle.ErrNoBudget, throttle.ErrNoLimit, throttle.ErrNoHolder}
	if !slices.ContainsFunc(known, func(target error) bool { return errors.Is(err, target) }) {
		p.failf("unexpected error: %v", err)
	}
}

// checkFresh checks that a grant was forfeited if its process stalled for over a second, and a tenth of a period.
func (p *process) checkFresh(e *event, d throttle.Decision) {
	// On Redis the decision's instant is an estimate, which lags after the clock has stepped forward.
	age := min(p.storeNow().Sub(d.At), e.answered.Sub(e.asked)) - 2*p.wire.oneWay
	for _, w := range e.obeyed {
		if w.period > 0 && age > max(w.period/10, time.Second) {
			p.failf("used a grant under %s after %v", w, age)
		}
	}
}

func (p *process) granted(e *event, g *throttle.Grant) {
	b := p.of
	if p.outage || p.cutOff {
		p.failf("a slot was granted without the store")
	}
	if e.answered.Before(b.pausedUntil) {
		p.failf("a slot was granted during a pause")
	}
	// What another process put back while this one was asking may have come too late.
	past := slices.DeleteFunc(slices.Clone(b.events), func(other *event) bool {
		return other.putBackBy != p.id && other.putBackAt.After(e.asked)
	})
	for _, w := range e.obeyed {
		if w.mode == throttle.Fixed && p.behind > 0 {
			w.mode = throttle.Interval // the grid has moved under the events
		}
		if broken := exceeds(w, past, e, p.id|theStore); broken != "" {
			p.failf("granted %s", broken)
		}
	}
	e.inRoot, e.running = p.id|theStore, g != nil
	if p.keyed || slices.ContainsFunc(e.obeyed, func(w window) bool { return w.perKey }) {
		e.inKey = e.inRoot
	}
	b.events = append(b.events, e)
	if g != nil {
		p.grants = append(p.grants, &grant{g, e, b.rules})
	}
}

// refused checks that a full window is full, so that neither a refusal nor a lost turn has spent anything.
func (p *process) refused(e *event, d throttle.Decision) {
	if d.Cause != throttle.Spent || p.of.faulted || d.Origin == throttle.Remembered {
		return
	}
	explains := func(w window) bool {
		named := specOf([]window{w}).Windows[0].String() == d.Window.String()
		return named && (w.period > 0 && w.mode != throttle.Sliding || mayBeFull(w, p.of.events, e))
	}
	if !slices.ContainsFunc(e.obeyed, explains) {
		p.failf("refused by %s, which has room or is not in force", d.Window)
	}
}

// end ends a grant, at its reserved cost or another.
func (p *process) end() {
	if len(p.grants) == 0 {
		return
	}
	i := p.IntN(len(p.grants))
	g := p.grants[i]
	p.grants, p.key, g.running = slices.Delete(p.grants, i, i+1), g.key, false
	if p.oneIn(6) && !p.calm {
		// What a server says may only slow its callers.
		p.expected(g.Answer(p.Context(), throttle.Feedback{Quotas: []throttle.Quota{{Limit: 5000, Remaining: 4000, Reset: time.Minute}}}))
	}
	actual := pick(p.world, nil, []throttle.Cost{{Unit: "tokens", Amount: p.Int64N(36)}}, []throttle.Cost{{}, {Unit: "tokens"}})
	for _, c := range actual {
		g.least[c.Unit], g.most[c.Unit] = min(g.least[c.Unit], c.Amount), max(g.most[c.Unit], c.Amount)
		if g.rules == p.of.rules {
			g.most[c.Unit] = c.Amount
		}
	}
	if p.calm {
		_, _ = p.limiter.Remaining(p.Context(), p.key)
	}
	p.logf("%s ends its grant of %s at %v", p.name(), g.asked.UTC().Format("04:05.000"), actual)
	p.expected(g.Settle(p.Context(), actual...))
}

// keepsItsWord checks that a caller can go at the time that it was told, and no sooner.
func (p *process) keepsItsWord() {
	time.Sleep(3 * time.Second) // for the turns of others to lapse
	reqs := p.someRequests()[:1]
	reqs[0].Ticket, reqs[0].Deadline = nil, time.Time{}
	d := p.ask(reqs)
	if d.Cause != throttle.Spent || d.Final || d.Wait > 15*time.Second || !p.calm {
		return
	}
	time.Sleep((d.Wait - 1).Truncate(time.Microsecond)) // Redis counts in microseconds
	if p.ask(reqs).Allowed {
		p.failf("told to wait %v, and allowed sooner", d.Wait)
	}
	time.Sleep(time.Microsecond)
	// While running work may give something back, a wait is only until the next look.
	running := slices.ContainsFunc(p.of.events, func(e *event) bool { return e.running })
	if !p.ask(reqs).Allowed && !running {
		p.failf("told to wait %v, and then refused again", d.Wait)
	}
}

// steer changes the budget, as the commands set, pause, reset and rm do.
func (p *process) steer() {
	b, ctx := p.of, p.Context()
	b.commands++
	b.rules++
	switch n := p.IntN(14); {
	case n >= 10:
		p.steerKey(p.key)
	case n < 5:
		mode := p.someMode()
		all, perKey := p.someWindows(mode, false), pick(p.world, nil, p.someWindows(mode, true))
		p.logf("%s sets %v, per key %v, mode %s", p.name(), all, perKey, mode)
		if p.handle.Set(ctx, throttle.Limit{Spec: specOf(all), PerKey: specOf(perKey), Mode: mode}) == nil {
			b.limits = append(b.limits, &limit{windows: append(all, perKey...), heldBy: p.id | theStore})
		}
	case n < 7:
		d, from := pick(p.world, 0, time.Second, 3*time.Second), p.now()
		p.logf("%s pauses for %v", p.name(), d)
		if p.handle.Pause(ctx, d) == nil {
			// A distant store's clock is known to within a trip.
			b.pausedUntil = from.Add(d - 2*p.wire.oneWay - 3*time.Millisecond)
		}
	case n < 9:
		p.logf("%s resets", p.name())
		if p.handle.Reset(ctx) == nil {
			b.forget()
		}
	default:
		p.logf("%s removes the budget", p.name())
		if p.handle.Remove(ctx) == nil {
			b.forget()
			for _, l := range b.limits {
				if l.key != nil {
					b.removedKeys = append(b.removedKeys, *l.key)
				}
			}
			b.limits, b.remembered = nil, nil
		}
	}
}

// steerKey is steer with --key.
func (p *process) steerKey(key string) {
	b, ctx, own := p.of, p.Context(), &limit{key: &key, heldBy: p.id | theStore}
	if p.oneIn(3) {
		remove := p.oneIn(2)
		p.logf("%s resets key %s; removes it: %v", p.name(), key, remove)
		if remove && p.handle.RemoveKey(ctx, key) == nil {
			b.limits = append(b.limits, own)
		} else if remove || p.handle.ResetKey(ctx, key) != nil {
			return
		}
		for _, e := range b.events {
			e.voidInKey = e.voidInKey || e.key == key
		}
		return
	}
	mode := p.someMode()
	own.windows = p.someWindows(mode, true)
	p.logf("%s sets %v for key %s, mode %s", p.name(), own.windows, key, mode)
	if p.handle.SetKey(ctx, key, specOf(own.windows), mode, 0) == nil {
		b.limits = append(b.limits, own)
	}
}

func (b *budget) forget() {
	b.pausedUntil = time.Time{}
	for _, e := range b.events {
		e.void = true
	}
}

// agreesWithStatus checks that status names the time that the next caller is told.
func (p *process) agreesWithStatus() {
	key := pick(p.world, p.key, "new")
	if !p.calm || !slices.ContainsFunc(p.of.limits, func(l *limit) bool { return l.key == nil }) {
		return
	}
	next, err := throttle.New(spec.Spec{}, throttle.Options{Budget: p.handle, Margin: p.margin, Keyed: true})
	if err != nil {
		p.failf("new limiter: %v", err)
	}
	p.of.rules++
	req := throttle.Request{Key: key, Open: true}
	d, err := next.Peek(p.Context(), req)
	if errors.Is(err, throttle.ErrNoCost) {
		req.Costs = []throttle.Cost{{Unit: "tokens", Millionths: 1}}
		d, err = next.Peek(p.Context(), req)
	}
	if err != nil {
		p.failf("peek: %v", err)
	}
	s, err := p.handle.Status(p.Context(), 3)
	if err == nil && key != "new" && !slices.ContainsFunc(s.Busiest, func(k throttle.KeyStatus) bool { return k.Key == key }) {
		s, err = p.handle.KeyStatus(p.Context(), key)
	}
	if err != nil {
		p.failf("status: %v", err)
	}
	for _, k := range s.Busiest {
		if k.Key == key {
			s.Next = k.Next
		}
	}
	p.logf("%s: status gives the next slot at %v", p.name(), s.NextAt.UTC())
	want := d.RetryAt()
	if d.Final || d.Cause == throttle.Busy || d.Cause == throttle.Reserved {
		want = time.Time{}
	}
	if !s.NextAt.Equal(want) {
		p.failf("the next caller is told %v, for cause %d", want.UTC(), d.Cause)
	}
}
