package cmd

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
)

const (
	// A wait over noticeAfter is explained on a terminal, once for each reason.
	// One over noticeAlways is explained each time.
	noticeAfter  = 3 * time.Second
	noticeAlways = 5 * time.Minute
)

// notices remembers which waits have been explained.
type notices struct {
	mu      sync.Mutex
	reasons map[string]time.Time // until when
	// logged means that they are explained off a terminal too.
	logged bool
}

// waiting is told of every wait, again and again while it lasts.
func (sp *spender) waiting(d throttle.Decision) {
	sp.progress.Waiting(d)
	c, n := sp.console, &sp.notices
	if !c.Verbose && d.Wait < noticeAfter || d.Wait < 10*time.Millisecond {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	reason := console.Reason(d)
	until, told := n.reasons[reason]
	if told && (d.At.Before(until) || !c.Verbose && d.Wait < noticeAlways) {
		return
	}
	first := n.reasons == nil
	if first {
		n.reasons = map[string]time.Time{}
	}
	if n.reasons[reason] = d.RetryAt(); !c.Verbose && !c.Watched() && !n.logged {
		return
	}
	if c.Say(sp.describe(d)); first && sp.hint(d) != "" {
		c.Say("hint: " + sp.hint(d))
	}
}

func (sp *spender) hint(d throttle.Decision) string {
	switch {
	case d.Cause == throttle.Server && sp.budget != nil:
		return "thr status shows what the server said, and thr reset forgets it"
	case sp.unnamed:
		return "runs with the same spec and program share this budget; give --name NAME to choose another"
	}
	return ""
}

// describe says what holds a request back, and until when.
func (sp *spender) describe(d throttle.Decision) string {
	subject := "the budget"
	if sp.budget != nil {
		subject = fmt.Sprintf("budget %q", sp.budget.Name)
	}
	switch d.Cause {
	case throttle.Spent:
		if d.Local {
			subject = "a key of " + subject
		}
		return fmt.Sprintf("%s is spent (%s), next slot %s", subject, d.Window, text.In(d.Wait))
	case throttle.Paused:
		return fmt.Sprintf("%s is paused, and resumes %s", subject, text.In(d.Wait))
	case throttle.Server:
		return fmt.Sprintf("%s is held back by the server's limit, next slot %s", subject, text.In(d.Wait))
	case throttle.Pressured:
		return fmt.Sprintf("%s is under pressure (--yield-at), next look %s", subject, text.In(d.Wait))
	case throttle.Crowded:
		return fmt.Sprintf("%s has all the keys it may (--max-keys), room %s", subject, text.In(d.Wait))
	}
	return fmt.Sprintf("%s has its next slot kept for an earlier waiter; try again %s", subject, text.In(d.Wait))
}

// refused returns the error that ends a run which left work for lack of slots.
func (sp *spender) refused(d throttle.Decision) error {
	return &exit{status: statusWorkLeft, cause: withHint(errors.New(sp.describe(d)), sp.hint(d))}
}

// explain turns a refusal into its message and status.
func (sp *spender) explain(err error) error {
	if refusal, ok := errors.AsType[*throttle.RefusedError](err); ok {
		return sp.refused(refusal.Decision)
	}
	return err
}
