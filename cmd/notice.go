package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

const (
	// A wait over noticeAfter is explained on a terminal, once for each reason.
	// One over noticeAlways is explained each time.
	noticeAfter  = 3 * time.Second
	noticeAlways = 5 * time.Minute
	// A server's wait over noticeLogged is explained off a terminal too.
	noticeLogged = time.Minute
)

// notices remembers which waits have been explained.
type notices struct {
	// logged means that waits are explained off a terminal too.
	logged bool

	mu sync.Mutex
	// explainedUntil holds, for each reason, the end of the last wait that was explained.
	explainedUntil map[string]time.Time
	// The waits for running work have been unbroken from busySince to busyAt.
	busySince, busyAt time.Time
}

// waiting is told of every wait, again and again while it lasts.
func (c *spender) waiting(d throttle.Decision) {
	c.progress.Waiting(d)
	n := &c.notices
	always := c.Verbose || d.Cause == throttle.Server && d.Wait > noticeLogged && !c.Quiet
	n.mu.Lock()
	defer n.mu.Unlock()
	if d.Cause == throttle.Busy || d.Cause == throttle.Reserved {
		// Nobody knows when running work will end, so it is the time so far that counts.
		if d.At.Sub(n.busyAt) > time.Second {
			n.busySince = d.At
		}
		n.busyAt = d.At
		if d.At.Sub(n.busySince) < noticeAfter {
			return
		}
		d.Wait = spec.Day // so that it is explained once
	}
	if d.Wait < noticeAfter && !c.Verbose || d.Wait < 10*time.Millisecond || !always && !n.logged && !c.Watched() {
		return
	}
	reason := text.Reason(d)
	if until, told := n.explainedUntil[reason]; told && (d.At.Before(until) || !always && d.Wait < noticeAlways) {
		return
	}
	c.Say(c.describe(d))
	if hint := c.hint(d); len(n.explainedUntil) == 0 && hint != "" {
		c.Say("hint: " + hint)
	}
	n.explainedUntil[reason] = d.RetryAt()
}

// hint says what the user can do about a refusal, if anything.
func (c *spender) hint(d throttle.Decision) string {
	if c.budget == nil || d.Cause == throttle.Server && d.Final {
		return ""
	}
	name := text.Quote(c.budget.Name)
	switch {
	case d.Cause == throttle.Server:
		return "thr status shows what the server said"
	case d.Cause == throttle.Busy:
		return fmt.Sprintf("thr status %s shows who holds the places", name)
	case d.Final && d.Cause == throttle.Spent && d.Origin == throttle.Brought:
		return fmt.Sprintf("raise the cap with thr set %[1]s SPEC, and leave the spec out of this command; or start afresh with thr reset %[1]s", name)
	case d.Final && d.Cause == throttle.Spent:
		return fmt.Sprintf("raise the cap with thr set %[1]s SPEC, or start afresh with thr reset %[1]s", name)
	case d.Origin == throttle.Remembered:
		return fmt.Sprintf("a budget remembers every window that callers have brought; only thr set %s SPEC loosens it", name)
	case !c.isNamed():
		return "runs with the same spec and program share this budget; give --name NAME to choose another"
	}
	return ""
}

// describe says what holds a request back, and until when.
func (c *spender) describe(d throttle.Decision) string {
	subject := "the budget"
	if c.budget != nil {
		subject = fmt.Sprintf("budget %q", c.budget.Name)
	}
	if d.Local && d.Window != nil {
		subject = "a key of " + subject
	}
	next := ""
	if !d.Final {
		next = ", next slot " + text.In(d.Wait)
	}
	switch d.Cause {
	case throttle.Busy:
		return fmt.Sprintf("%s has no free place (%s)", subject, d.Window)
	case throttle.Reserved:
		return fmt.Sprintf("%s is spent (%s), unless running work gives some back", subject, d.Window)
	case throttle.Spent:
		return fmt.Sprintf("%s is spent (%s)%s", subject, d.Window, next)
	case throttle.Paused:
		return subject + " is paused, and resumes " + text.In(d.Wait)
	case throttle.Server:
		if d.Final {
			return d.Reason
		}
		return strings.TrimSuffix(subject+" is held back by the server's limit"+next+": "+d.Reason, ": ")
	case throttle.Pressured:
		return subject + " is under pressure (--yield-at), next look " + text.In(d.Wait)
	case throttle.TooManyKeys:
		return subject + " has all the keys it may (--max-keys)" + cmp.Or(next, ", and under N/ever none of them expires")
	}
	return subject + " has its next slot kept for an earlier waiter; try again " + text.In(d.Wait)
}

// refused returns the error for work that is left for lack of slots.
func (c *spender) refused(d throttle.Decision) error {
	return &exit{status: statusWorkLeft, cause: text.WithHint(errors.New(c.describe(d)), c.hint(d))}
}

// explain turns a refusal into its message and status.
func (c *spender) explain(err error) error {
	if refusal, ok := errors.AsType[*throttle.RefusedError](err); ok {
		return c.refused(refusal.Decision)
	}
	return err
}
