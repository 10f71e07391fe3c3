package cmd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/journal"
	"github.com/thr/thr/cmd/internal/pipe"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

// limitedRetries is how often a refusal for rate is retried, unless --retries is given.
const limitedRetries = 5

// bindAttempts adds the flags that govern each attempt at an item.
func (c *spender) bindAttempts(failedRetries int, timeoutDefault string) {
	c.retries = throttle.Retries{Failed: failedRetries, Limited: limitedRetries}
	usage := fmt.Sprintf("try an item up to `N` more times; each try spends a slot (default %d after failures, %d after refusals for rate)", failedRetries, limitedRetries)
	c.option("retries", usage, func(value string) error {
		n, err := between(0, 1000)(value)
		c.retries = throttle.Retries{Failed: n, Limited: n}
		return err
	})
	c.option("timeout", "end an attempt after `D` (default "+timeoutDefault+")", into(&c.timeout, positiveDuration))
}

// A batchCommand does a job for each item.
type batchCommand struct {
	spender
	batch batch.Settings
	json  bool
	// format has what --input and -0 say.
	format item.Format
}

const (
	nulUsage   = "items end with a NUL byte, not a newline"
	inputUsage = "read items as `FORMAT`: lines, csv, rows or json (default by the file's extension)"
)

func (c *batchCommand) bindBatch(jobs int) {
	c.bindBudget(true)
	c.bindDeadline()
	c.bindJobs(jobs, "--jobs")
	c.bindQueue(defaultQueue, pool.Block)
	c.toggle("null,0", nulUsage, &c.format.NUL)
	c.option("input", inputUsage, into(&c.format.Kind, item.ParseKind), item.KindNames()...)
	c.toggle("dry-run", "print what would be done for each item, and spend nothing", &c.batch.DryRun)
	c.toggle("json", "write one JSON object for each item", &c.json)
	c.toggle("fail-fast", "start nothing new after an item has failed", &c.batch.FailFast)
	c.option("resume", "keep a journal of finished items in `FILE`, and do only the rest", into(&c.batch.Resume, parseName))
	c.toggle("resume-anyway", "go on although the journal is another job's, or > has erased its output", &c.batch.ResumeAnyway)
}

// readFrom makes in the source of items.
func (c *batchCommand) readFrom(in *item.Input, format item.Format) {
	format.Kind, format.NUL = c.format.Kind, c.format.NUL
	c.batch.Source = func(yield func(item.Item) error) error { return in.Read(format, yield) }
}

func (c *batchCommand) showsProgress() bool {
	return c.CanShowProgress() && !c.typed && !c.batch.DryRun
}

// runJobs does a batch with its journal and its signals. end cuts running jobs
// short, allowing them grace to finish by themselves.
func runJobs[W any](c *batchCommand, action batch.Action[W], end func(sig syscall.Signal, grace time.Duration)) error {
	s := c.batch
	s.Console, s.Progress, s.Pool, s.Pricer, s.ShowProgress = c.Console, c.progress, c.pool, &c.pricer, c.showsProgress()
	switch {
	case s.ResumeAnyway && s.Resume == "":
		return errors.New("--resume-anyway goes only with --resume FILE")
	case s.DryRun:
		err := batch.DryRun(s, action)
		if err == nil && s.Progress.Failed.Load() > 0 {
			return quietStatus(statusSomeFailed)
		}
		return err
	}
	ctx, stop := context.WithCancel(pipe.Watch(c.Context(), c.Out))
	defer stop()
	signals := c.stopOnSignals(stop, end)
	c.progress.AnswerSignal(c.Console)
	s.Aborted = func(err error) {
		if pipe.IsBroken(err) {
			end(syscall.SIGTERM, time.Second)
		}
	}
	unread, err := batch.Run(ctx, s, action)
	if sig := signals.first(); sig != 0 {
		c.Note(c.progress.Summary(unread))
		return bySignal(sig)
	}
	return c.finish(ctx, unread, err, s.ShowProgress)
}

// finish reports how a run went, and chooses its status. With nothing to
// report it prints nothing, unless progress was shown.
func (c *spender) finish(ctx context.Context, unread bool, err error, shown bool) error {
	p := c.progress
	left, failed := unread || p.Left.Load() > 0, p.Failed.Load() > 0
	if pipe.IsBroken(err) || left && errors.Is(context.Cause(ctx), pipe.ErrBroken) {
		return pipe.ErrBroken
	}
	if shown || c.Verbose || failed || p.Dropped.Load() > 0 || left && (err == nil || p.Done.Load() > 0) {
		c.Note(p.Summary(unread))
	}
	c.noteMissedKeys("item")
	var reason error
	refusal, refused := p.Refusal()
	switch {
	case errors.Is(err, journal.ErrBusy):
		return &exit{status: statusWorkLeft, cause: err}
	case err != nil:
		return err
	case refused:
		reason = c.refused(refusal)
	case left && !c.pool.Deadline.IsZero() && time.Now().After(c.pool.Deadline):
		reason = &exit{status: statusWorkLeft, cause: errors.New("the deadline has passed")}
	case left:
		reason = quietStatus(statusWorkLeft)
	}
	if !failed {
		return reason
	}
	if refused && !c.Quiet {
		report(c.Console, reason)
	}
	return quietStatus(statusSomeFailed)
}

// openInput checks the files, and notices a spec that lost its quotes.
func (c *spender) openInput(paths []string) (*item.Input, error) {
	in, err := item.NewInput(paths, c.In)
	if err != nil && len(paths) > 0 {
		if _, specErr := spec.Parse(paths[0]); specErr == nil {
			return nil, text.WithHint(err, "join windows with a comma, as in 60/1m,600/1h")
		}
		if strings.Contains(paths[0], "://") {
			return nil, text.WithHint(errors.New("a URL was given in place of a file"), "list URLs in a file, or on standard input")
		}
	}
	c.typed = len(paths) == 0 && console.IsTerminal(c.In)
	if c.typed {
		c.Notice("reading items from the terminal; end with Ctrl-D")
	}
	return in, err
}

// openWithInput reads the arguments SPEC [FILE...].
func (c *spender) openWithInput(args []string) (*item.Input, error) {
	words, paths := c.cutSpec(args)
	if err := c.open(words, nil); err != nil {
		return nil, err
	}
	return c.openInput(paths)
}
