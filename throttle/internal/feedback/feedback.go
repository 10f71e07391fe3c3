// Package feedback keeps what servers have said about their limits. It takes
// the time as an argument.
package feedback

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/thr/thr/throttle/internal/meter"
	"github.com/thr/thr/throttle/internal/wire"
)

// A Scope says whose feedback applies to a request.
type Scope struct{ Host, Credential, Key, Route string }

// A Request is what feedback needs to know of one.
type Request struct {
	Scope   Scope
	Cost    func(unit string) int64
	Reserve func(limit int64) int64
}

// A Verdict says how many requests may go now, and if none, when to ask again.
type Verdict struct {
	Room, Due, Slack int64
	Local, Final     bool
	Reason           string
}

// A Receipt ties an answer to its request.
type Receipt struct {
	Granted  int64
	Answered bool
}

// A Pace is the ideal rate of a quota: Amount over Span, of Limit in Period. A zero Span means none.
type Pace struct {
	Amount, Span, Limit, Period int64
	Empty                       bool
}

// State is the feedback of one budget.
type State struct{ hosts []host }

// Empty reports whether there is nothing to store.
func (r *State) Empty() bool { return len(r.hosts) == 0 }

// Fields reads or writes the state.
func (r *State) Fields(w *wire.Wire) {
	for i := range wire.List(w, &r.hosts) {
		r.hosts[i].fields(w)
	}
}

// Clone returns a copy that shares nothing.
func (r *State) Clone() State {
	copied := State{slices.Clone(r.hosts)}
	for i, h := range copied.hosts {
		copied.hosts[i].quotas, copied.hosts[i].pending = slices.Clone(h.quotas), slices.Clone(h.pending)
	}
	return copied
}

// Shift moves all instants back by step.
func (r *State) Shift(step int64) {
	for i := range r.hosts {
		r.hosts[i].shift(step)
	}
}

// MattersUntil returns when the state may be thrown away.
func (r *State) MattersUntil() (until int64) {
	for i := range r.hosts {
		until = max(until, r.hosts[i].mattersUntil())
	}
	return until
}

// Check decides a request.
func (r *State) Check(now int64, req *Request) Verdict {
	v := Verdict{Room: math.MaxInt64, Due: now}
	for i := range r.hosts {
		h := &r.hosts[i]
		if !h.appliesTo(req.Scope.Host) || h.mattersUntil() <= now {
			continue
		}
		hold := func(due, slack int64) {
			if due > v.Due {
				v.Room, v.Due, v.Slack = 0, due, slack
			}
			v.Local = v.Local || due > now && h.name != "" && req.Scope.Host != ""
		}
		hold(h.until, serverMargin)
		for j := range h.quotas {
			switch n, soon := h.room(&h.quotas[j], now, req); {
			case n > 0:
				v.Room = min(v.Room, n)
			case soon:
				hold(now+answerPoll, answerPoll)
			default:
				hold(h.quotas[j].resetAt, serverMargin)
			}
		}
	}
	return v
}

// Observe takes in an answer. It returns what others have spent since the last one, and in what time.
func (r *State) Observe(now int64, name string, at time.Time, inFlight int, f *Feedback) (changed bool, others, span int64) {
	r.expireHosts(now)
	i := slices.IndexFunc(r.hosts, func(h host) bool { return h.name == name })
	if i < 0 {
		if len(f.Quotas) == 0 && f.Wait <= 0 && !f.Limited {
			return false, 0, 0
		}
		i = r.addHost(name, now)
	}
	h := &r.hosts[i]
	granted, counted := h.answered(at, now)
	for len(f.Quotas) > 0 && len(h.pending) < min(inFlight, maxPending) {
		h.pending = append(h.pending, now)
	}
	if others = h.learn(f.Quotas, granted, now); counted {
		others--
	}
	span, h.heardAt = now-h.heardAt, now
	h.backOff(f, granted, now)
	return true, others, span
}

// Pace returns the lowest ideal rate among the reported request quotas.
func (r *State) Pace(scope Scope, now int64) (lowest Pace) {
	for i := range r.hosts {
		h := &r.hosts[i]
		for _, q := range h.quotas {
			if !h.appliesTo(scope.Host) || q.resetAt <= now || q.span == 0 {
				continue
			}
			left := q.remaining
			if q.unit == "" {
				left -= int64(len(h.pending))
			}
			p := Pace{left, q.resetAt - now, max(q.limit, left), q.span, left <= 0}
			if !q.resets && q.limit > 0 {
				p.Amount, p.Span = q.limit, q.span
			}
			switch {
			case p.Empty:
				return p
			case q.unit != "":
			case lowest.Span == 0 || float64(p.Amount)/float64(p.Span) < float64(lowest.Amount)/float64(lowest.Span):
				lowest = p
			}
		}
	}
	return lowest
}

// MaxServerWait is the longest wait that a server is believed about.
const MaxServerWait = 32 * 24 * time.Hour

// Unknown stands for a count or a time that a server did not state.
const Unknown = -1

// A Quota is a server's own account of one of its limits.
type Quota struct {
	// Name tells a host's quotas apart.
	Name string
	// Unit is empty for requests.
	Unit      string
	Limit     int64 // or Unknown
	Remaining int64
	Reset     time.Duration // from now, or Unknown
	Window    time.Duration // zero if not stated
}

// Feedback is what one response said about rate limits.
type Feedback struct {
	Quotas []Quota
	// Wait is how long the server asked to be left alone.
	Wait time.Duration
	// Limited means the request was refused for its rate.
	Limited bool
}

const (
	maxHosts   = 256
	maxQuotas  = 16
	maxPending = 1024
	// serverMargin is added to a server's times, since some refuse on the dot.
	serverMargin = 50 * meter.Millisecond
	// arrivalTime is how long a request is given to reach the server's count.
	arrivalTime = 2 * meter.Second
	// answerTime is how long an answer is waited for before asking again.
	answerTime = 30 * meter.Second
	// answerPoll is how often a caller looks for answers that others got.
	answerPoll = 20 * meter.Millisecond
)

// A host is what one server has said. The empty name stands for any server.
type host struct {
	name    string
	heardAt int64
	until   int64 // nothing goes before this
	quotas  []quota
	// pending holds the grant times of requests that the quotas may not show.
	pending   []int64
	refusals  int64 // in a row
	refusedAt int64
}

type quota struct {
	name, unit       string
	limit, remaining int64
	// resetAt is when remaining stops being believed.
	resetAt int64
	// span is the stated time to reset, or else the window, or else zero.
	span   int64
	resets bool // span is a time to reset
}

func (h *host) appliesTo(name string) bool { return h.name == name || h.name == "" || name == "" }

func (h *host) mattersUntil() int64 {
	until := max(h.until, h.heardAt)
	for _, q := range h.quotas {
		until = max(until, q.resetAt)
	}
	return until + answerTime
}

func (h *host) shift(step int64) {
	h.heardAt -= step
	h.until -= step
	h.refusedAt -= step
	for i := range h.quotas {
		h.quotas[i].resetAt -= step
	}
	for i := range h.pending {
		h.pending[i] -= step
	}
}

func (h *host) pendingSince(at int64) int64 {
	i, _ := slices.BinarySearch(h.pending, at)
	return int64(len(h.pending) - i)
}

// room returns how many more such requests q allows. With none, soon says
// whether answers on their way may change that.
func (h *host) room(q *quota, now int64, req *Request) (n int64, soon bool) {
	answers := h.name != "" && h.name == req.Scope.Host
	left := q.remaining - req.Reserve(q.limit)
	switch {
	case q.unit != "" && now >= q.resetAt:
		return math.MaxInt64, false
	case q.unit != "":
		return left / max(req.Cost(q.unit), 1), false
	case now < q.resetAt:
		// Requests in flight may be counted twice until they are answered.
		return left - int64(len(h.pending)), answers && left > 0 && h.pendingSince(now-arrivalTime) > 0
	case answers:
		// A quota need not be full after its reset, so one request finds out.
		return max(left, 1) - h.pendingSince(now-answerTime), true
	case q.limit <= 0:
		return math.MaxInt64, false
	}
	return max(q.limit-req.Reserve(q.limit), 1) - h.pendingSince(max(q.resetAt, now-arrivalTime)), true
}

func (r *State) expireHosts(now int64) {
	r.hosts = slices.DeleteFunc(r.hosts, func(h host) bool { return h.mattersUntil() <= now })
}

func (r *State) Spend(now int64, req *Request) (receipt Receipt) {
	receipt.Granted = now
	r.expireHosts(now)
	for i := range r.hosts {
		h := &r.hosts[i]
		if !h.appliesTo(req.Scope.Host) || len(h.quotas) == 0 {
			continue
		}
		// Of a batch, or past the cap, what no answer will account for is
		// taken straight off the quota.
		var unlisted int64
		if req.Scope.Host == "" {
			unlisted = max(req.Cost("")-1, 0)
		}
		if h.pending = append(h.pending, now); len(h.pending) > maxPending {
			h.pending = h.pending[1:]
			unlisted++
		}
		for j := range h.quotas {
			q := &h.quotas[j]
			if q.unit == "" {
				q.remaining = max(q.remaining-unlisted, 0)
			} else {
				q.remaining = max(q.remaining-req.Cost(q.unit), 0)
			}
		}
	}
	return receipt
}

func (r *State) addHost(name string, now int64) int {
	if len(r.hosts) >= maxHosts {
		// The host that would be obeyed for the shortest time makes way.
		leaving := slices.MinFunc(r.hosts, func(a, b host) int {
			return cmp.Or(cmp.Compare(max(a.until, now), max(b.until, now)), cmp.Compare(a.heardAt, b.heardAt))
		})
		r.hosts = slices.DeleteFunc(r.hosts, func(h host) bool { return h.name == leaving.name })
	}
	r.hosts = append(r.hosts, host{name: name, heardAt: now})
	return len(r.hosts) - 1
}

// answered takes a request out of flight. It returns when the request was
// granted, and whether the budget had counted it.
func (h *host) answered(at time.Time, now int64) (granted int64, counted bool) {
	i := len(h.pending) - 1
	if granted = now; !at.IsZero() {
		granted = meter.Instant(at)
		if match := slices.Index(h.pending, granted); match >= 0 {
			i = match
		} else if i >= 0 && h.pending[0] > granted {
			i = 0 // it was in flight before the host was on record
		} else {
			return granted, true
		}
	} else if i >= 0 {
		granted = h.pending[i]
	}
	if i >= 0 {
		h.pending = slices.Delete(h.pending, i, i+1)
	}
	return granted, i >= 0
}

// learn merges reported quotas, and returns by how much a request quota fell.
func (h *host) learn(reports []Quota, granted, now int64) (fell int64) {
	if len(reports) > 0 {
		// What was sent well before this request is in its figures.
		h.pending = slices.DeleteFunc(h.pending, func(at int64) bool { return at < granted-arrivalTime })
	}
	h.quotas = slices.DeleteFunc(h.quotas, func(q quota) bool { return q.resetAt <= granted })
	for _, report := range reports {
		fresh := newQuota(report, now)
		i := slices.IndexFunc(h.quotas, func(q quota) bool { return q.name == report.Name })
		if i < 0 {
			if len(h.quotas) < maxQuotas {
				h.quotas = append(h.quotas, fresh)
			}
			continue
		}
		q := &h.quotas[i]
		inTurn := granted >= h.heardAt
		if inTurn && q.unit == "" && len(h.pending) == 0 {
			fell = max(fell, q.remaining-fresh.remaining)
		}
		// Answers that overlap may come in any order, and the lowest is the latest.
		if inTurn || fresh.remaining <= q.remaining {
			*q = fresh
		}
	}
	return fell
}

func newQuota(report Quota, now int64) quota {
	q := quota{name: report.Name, unit: report.Unit, limit: report.Limit, remaining: max(report.Remaining, 0)}
	switch {
	case 0 < report.Reset && report.Reset <= MaxServerWait:
		q.span, q.resets = int64(report.Reset), true
	case 0 < report.Window && report.Window <= MaxServerWait && report.Reset == Unknown:
		q.span = int64(report.Window)
	}
	q.resetAt = now + cmp.Or(q.span, meter.Second) + serverMargin
	return q
}

// backOff obeys a stated wait. After a refusal with none, it picks its own.
func (h *host) backOff(f *Feedback, granted, now int64) {
	// Requests that were already on their way say nothing new.
	if granted > h.refusedAt {
		if f.Limited {
			h.refusals, h.refusedAt = h.refusals+1, now
		} else {
			h.refusals = 0
		}
	}
	switch {
	case 0 < f.Wait && f.Wait <= MaxServerWait:
		h.until = max(h.until, now+int64(f.Wait)+serverMargin)
		if f.Limited {
			// A stated wait outranks the time until the quota is full.
			for i := range h.quotas {
				if q := &h.quotas[i]; q.remaining <= 0 {
					q.resetAt = min(q.resetAt, h.until)
				}
			}
		}
	case f.Limited && h.until <= now:
		h.until = now + int64(Backoff(int(h.refusals)))
	}
}
func (h *host) fields(w *wire.Wire) {
	w.Text(&h.name)
	w.Ints(&h.heardAt, &h.until, &h.refusals, &h.refusedAt)
	for i := range wire.List(w, &h.quotas) {
		q := &h.quotas[i]
		w.Text(&q.name, &q.unit)
		w.Ints(&q.limit, &q.remaining, &q.resetAt, &q.span)
		w.Flag(&q.resets)
	}
	for i := range wire.List(w, &h.pending) {
		w.Ints(&h.pending[i])
	}
}

func (r *State) Status(now int64) (hosts []HostStatus) {
	for _, h := range r.hosts {
		s := HostStatus{Host: h.name}
		if h.until > now {
			s.Until = meter.Time(h.until)
		}
		for _, q := range h.quotas {
			if q.resetAt <= now {
				continue
			}
			if q.unit == "" {
				q.remaining = max(q.remaining-int64(len(h.pending)), 0)
			}
			s.Quotas = append(s.Quotas, Quota{
				Name: q.name, Unit: q.unit, Limit: q.limit, Remaining: q.remaining, Reset: time.Duration(q.resetAt - now),
			})
		}
		if len(s.Quotas) > 0 || !s.Until.IsZero() {
			hosts = append(hosts, s)
		}
	}
	return hosts
}

// A HostStatus is what a server has said. Times in its quotas count from Status.At.
type HostStatus struct {
	Host   string
	Until  time.Time // zero if no wait was asked for
	Quotas []Quota
}

// Backoff returns the wait after so many failures in a row: half a second,
// doubling up to a minute, plus up to a quarter of that at random.
func Backoff(failures int) time.Duration {
	d := min(time.Second/2<<min(max(failures-1, 0), 8), time.Minute)
	return d + rand.N(d/4)
}
