// Package feedback decides what servers' answers mean for the next request: it
// keeps their quotas and waits, and learns the limits that they do not state.
// It takes the time as an argument, and touches nothing else.
//
// State is shared by all callers of a budget. Contacts is what one process has
// seen for itself.
package feedback

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/thr/thr/throttle/internal/meter"
)

// MaxServerWait is the longest wait that a server is believed about.
const MaxServerWait = 32 * 24 * time.Hour

// Unknown stands for a count or a time that a server did not state.
const Unknown = -1

const (
	millisecond = meter.Millisecond
	second      = meter.Second
	minute      = 60 * second
	hour        = 60 * minute
	day         = meter.Day

	// margin is added to a server's times, since some refuse on the dot.
	margin = 50 * millisecond
	// answerPoll is how often a caller looks for answers that others got.
	answerPoll = 20 * millisecond
)

// A Request is what feedback needs to know of one.
type Request struct {
	Scope Scope
	// Open means that the caller will say how the request ended.
	Open    bool
	Cost    func(unit string) int64
	Reserve func(limit int64) int64
}

// An Answer is how one request ended.
type Answer struct {
	Scope   Scope
	Receipt Receipt
	Quotas  []Quota
	Wait    int64
	Outcome Outcome
	Reason  string
	// These are as in Feedback. An answer that depends on them is not Routine, so they are never logged.
	Sign, Proves                   string
	Mistaken, Unexplained, Retried bool
	// Others lists the caller's other open requests to the host, if State may not know of them.
	Others []Open
	// Crowd is how many requests the caller had running when it set out. It counts only if State did not track it.
	Crowd int64
}

// Speaks reports whether the answer says anything about limits.
func (a *Answer) Speaks() bool {
	return a.Outcome.refused() || a.Wait > 0 || len(a.Quotas) > 0 || a.Proves != "" || a.Mistaken
}

// Routine reports whether the answer is a pass from a server that is already
// on record, and leaves room for more. A caller that has not yet seen it comes to no harm.
func (a *Answer) Routine() bool {
	return a.Outcome == Passed && a.Wait == 0 && a.Receipt.Tracked && len(a.Others) == 0 && !a.hasEmptyQuota() &&
		a.Sign == "" && a.Proves == "" && !a.Mistaken
}

func (a *Answer) hasEmptyQuota() bool {
	return slices.ContainsFunc(a.Quotas, func(q Quota) bool { return q.Remaining <= 0 })
}

// An Outcome is what became of a request.
type Outcome uint8

// The outcomes.
const (
	Passed     Outcome = iota // the server's limits let it through
	Limited                   // refused for its rate
	Overloaded                // not carried out, through no fault of the caller's
	Failed                    // a server error
	Denied                    // the credential was not accepted
	Exhausted                 // refused for a reason that no wait cures
	Lost                      // no answer came
)

func (o Outcome) refused() bool { return o == Limited || o == Overloaded }

// A Receipt ties an answer to its request. The zero value stands for the latest request.
type Receipt struct {
	Granted int64
	// Number is the request's place among those sent to its host.
	Number int64
	// Tracked means that State waits to hear how the request ended.
	Tracked bool
	// RefusesWith is the sign that the host has been shown to refuse with.
	RefusesWith string
	// Refusal is set once the request has been refused.
	Refusal *Refusal
}

// A Verdict says how many requests may go now, and if none, when to ask again.
type Verdict struct {
	Room, Due, Slack int64
	Local, Final     bool
	Reason           string
	// Routed means that the wait is for a quota which other routes may not draw on.
	Routed bool

	now int64
	// informed means that a quota or a learned limit governs the request, so it needs no slow start.
	informed bool
	// quietPasses is how many requests the host has taken without a word.
	quietPasses int64
}

func allow(now int64) Verdict { return Verdict{Room: math.MaxInt64, Due: now, now: now} }

// holdBack keeps the request back until due, and reports whether that is still to come.
func (v *Verdict) holdBack(due, slack int64) bool {
	if due > v.Due {
		v.Room, v.Due, v.Slack = 0, due, slack
	}
	return due > v.now
}

// admit lets at most n requests go. If that is none, the caller asks again soon, since any answer may make room.
func (v *Verdict) admit(n int64) {
	v.Room = min(v.Room, max(n, 0))
	if n <= 0 {
		v.holdBack(v.now+answerPoll, answerPoll)
	}
}

// add makes v the stricter of v and other.
func (v *Verdict) add(other *Verdict, local bool) {
	v.Room, v.informed = min(v.Room, other.Room), v.informed || other.informed
	if other.Final || other.Due > v.Due && !v.Final {
		v.Final, v.Reason, v.Routed = other.Final, other.Reason, other.Routed
	}
	if v.holdBack(other.Due, other.Slack) && local {
		v.Local = true
	}
}

// Backoff returns the wait after so many failures in a row: half a second,
// doubling up to a minute, plus up to a quarter of that at random.
func Backoff(failures int) time.Duration {
	d := time.Duration(doubled(second/2, int64(failures-1), minute))
	return d + rand.N(d/4)
}

// doubled returns first after that many doublings, but no more than most.
func doubled(first, times, most int64) int64 {
	return max(first, min(meter.Scale(first, 1<<min(max(times, 0), 40), 1), most))
}

func seconds(span int64) float64 { return float64(span) / float64(second) }

// timeFor returns how long amount takes at a rate a second.
func timeFor(amount, rate float64) int64 {
	return int64(math.Ceil(min(amount/rate, MaxServerWait.Seconds()) * float64(second)))
}

// shift moves back the instants that are set.
func shift(step int64, instants ...*int64) {
	for _, at := range instants {
		if *at != 0 {
			*at = max(*at-step, 1)
		}
	}
}
