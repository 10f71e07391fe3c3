package cmd

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/dump"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
)

// maxDump is how much of the input is searched for headers.
const maxDump = 4 << 20

func newObserve(streams *console.Console) *cobra.Command {
	c := &command{}
	c.define(streams, c.onBudget(c.observe), &cobra.Command{
		Use:   "observe NAME",
		Short: "Teach a budget what a server's response headers say",
		Long: `Read what curl -D -, curl -i or gh api -i print, and store the quota and any
Retry-After in the budget. Everything that spends from it then obeys them, and
refusals teach it the server's rate. A body after the headers is searched for
a well-known refusal, and not kept.`,
		Example: `  thr wait 5000/1h --name github &&
    curl -sD - -o out.json "$url" | thr observe github`,
		Args: needs(1, 1, "NAME"),
	})
	return c.Command
}

func (c *command) observe() error {
	in := item.Decode(c.In)
	printed, err := io.ReadAll(io.LimitReader(in, maxDump))
	if err != nil {
		return err
	}
	responses, err := dump.Read(printed, time.Now())
	if err != nil {
		return text.WithHint(fmt.Errorf("read standard input: %w", err), "pipe in the output of curl -D -, curl -i or gh api -i")
	}
	c.noteIfNew()
	c.budget.Keep = namedKeep
	for _, f := range responses {
		if f.Exhausted {
			c.Note("the server refuses for a reason that waiting will not cure: " + f.Reason)
		}
		err = errors.Join(err, c.budget.Observe(c.Context(), throttle.Answer{Feedback: f}))
		c.Detail(fmt.Sprintf("read %s, and a wait of %s", text.Count(int64(len(f.Quotas)), "quota"), text.Duration(f.Wait)))
	}
	// The writer must not meet a broken pipe.
	_, drainErr := io.Copy(io.Discard, in)
	return errors.Join(err, drainErr)
}
