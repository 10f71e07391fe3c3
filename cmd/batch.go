package cmd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/journal"
	"github.com/thr/thr/cmd/internal/pipe"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// limitedRetries is how often a refusal for rate is retried, unless --retries is given.
const limitedRetries = 5

// attemptFlags govern each attempt at an item.
type attemptFlags struct {
	retries *int
	timeout time.Duration
	// failedRetries is the command's default after failures.
	failedRetries int
}

func (f *attemptFlags) bind(cmd *cobra.Command, failedRetries int, timeoutDefault string) {
	f.failedRetries = failedRetries
	cmd.Flags().Var(optional(&f.retries, between(0, 1000)), "retries",
		fmt.Sprintf("try an item up to `N` more times; each try spends a slot (default %d after failures, %d after refusals for rate)", failedRetries, limitedRetries))
	cmd.Flags().Var(parsed(&f.timeout, positiveDuration, ""), "timeout", "end an attempt after `D` (default "+timeoutDefault+")")
}

func (f *attemptFlags) policy() throttle.Retries {
	if f.retries != nil {
		return throttle.Retries{Failed: *f.retries, Limited: *f.retries}
	}
	return throttle.Retries{Failed: f.failedRetries, Limited: limitedRetries}
}

// batchFlags are those of the commands that do a job for each item.
type batchFlags struct {
	budgetFlags
	pool                   poolFlags
	attempts               attemptFlags
	input                  item.Kind
	nul                    bool
	json, failFast, dryRun bool
	resume                 string
	resumeAnyway           bool
}

func (f *batchFlags) bind(cmd *cobra.Command, jobs int) {
	f.budgetFlags.bind(cmd, true)
	f.bindDeadline(cmd)
	f.pool.bindJobs(cmd, jobs, "--jobs")
	f.pool.bindQueue(cmd, defaultQueue, 0)
	flags := cmd.Flags()
	bindNUL(cmd, &f.nul)
	bindInput(cmd, &f.input)
	flags.BoolVar(&f.dryRun, "dry-run", false, "print what would be done for each item, and spend nothing")
	flags.BoolVar(&f.json, "json", false, "write one JSON object for each item")
	flags.BoolVar(&f.failFast, "fail-fast", false, "start nothing new after an item has failed")
	flags.Var(parsed(&f.resume, parseName, ""), "resume", "keep a journal of finished items in `FILE`, and do only the rest")
	flags.BoolVar(&f.resumeAnyway, "resume-anyway", false, "go on although the journal is another job's, or > has erased its output")
}

func bindNUL(cmd *cobra.Command, nul *bool) {
	cmd.Flags().BoolVarP(nul, "null", "0", false, "items end with a NUL byte, not a newline")
}

func bindInput(cmd *cobra.Command, kind *item.Kind) {
	cmd.Flags().Var(parsed(kind, item.ParseKind, ""), "input", "read items as `FORMAT`: lines, csv, rows or json (default by the file's extension)")
	completeFlag(cmd, "input", item.KindNames()...)
}

// source returns the items of in, read as --input and -0 say.
func (f *batchFlags) source(in *item.Input, format item.Format) batch.Source {
	format.Kind, format.NUL = f.input, f.nul
	return func(yield func(item.Item) error) error { return in.Read(format, yield) }
}

// settings returns what all batches have, for the items that source gives.
func (f *batchFlags) settings(sp *spender, source batch.Source) batch.Settings {
	f.pool.apply(&sp.pool)
	return batch.Settings{
		Console: sp.console, Progress: sp.progress, Pool: sp.pool, Pricer: sp.pricer, Source: source,
		Resume: f.resume, ResumeAnyway: f.resumeAnyway,
		FailFast: f.failFast, DryRun: f.dryRun, ShowProgress: sp.console.CanShowProgress() && !sp.typed && !f.dryRun,
	}
}

// runJobs does a batch with its journal and its signals. end cuts running jobs
// short, allowing them grace to finish by themselves.
func runJobs[W any](ctx context.Context, sp *spender, s batch.Settings, action batch.Action[W], end func(sig syscall.Signal, grace time.Duration)) error {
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
	ctx, stop := context.WithCancel(pipe.Watch(ctx, sp.console.Out))
	defer stop()
	signals := sp.stopOnSignals(stop, end)
	sp.progress.AnswerSignal(sp.console)
	s.Aborted = func(err error) {
		if pipe.IsBroken(err) {
			end(syscall.SIGTERM, time.Second)
		}
	}
	unread, err := batch.Run(ctx, s, action)
	if sig := signals.first(); sig != 0 {
		sp.console.Note(sp.progress.Summary(unread))
		return bySignal(sig)
	}
	return sp.finish(ctx, unread, err, s.ShowProgress)
}

// finish reports how a run went, and chooses its status. With nothing to
// report it prints nothing, unless progress was shown.
func (sp *spender) finish(ctx context.Context, unread bool, err error, shown bool) error {
	c, p := sp.console, sp.progress
	left, failed := unread || p.Left.Load() > 0, p.Failed.Load() > 0
	if pipe.IsBroken(err) || left && errors.Is(context.Cause(ctx), pipe.ErrBroken) {
		return pipe.ErrBroken
	}
	if shown || c.Verbose || failed || p.Dropped.Load() > 0 || left && (err == nil || p.Done.Load() > 0) {
		c.Note(p.Summary(unread))
	}
	sp.noteMissedKeys()
	var reason error
	refusal, refused := p.Refusal()
	switch {
	case errors.Is(err, journal.ErrBusy):
		return &exit{status: statusWorkLeft, cause: err}
	case err != nil:
		return explainBudget(sp.budget, err)
	case refused:
		reason = sp.refused(refusal)
	case left && !sp.pool.Deadline.IsZero() && time.Now().After(sp.pool.Deadline):
		reason = &exit{status: statusWorkLeft, cause: errors.New("the deadline has passed")}
	case left:
		reason = quietStatus(statusWorkLeft)
	}
	if !failed {
		return reason
	}
	if refused && !c.Quiet {
		report(c, reason)
	}
	return quietStatus(statusSomeFailed)
}

// openInput checks the files, and notices a spec that lost its quotes.
func openInput(sp *spender, paths []string) (*item.Input, error) {
	in, err := item.NewInput(paths, sp.console.In)
	if err != nil && len(paths) > 0 {
		if _, specErr := spec.Parse(paths[0]); specErr == nil {
			return nil, text.WithHint(err, "join windows with a comma, as in 60/1m,600/1h")
		}
		if strings.Contains(paths[0], "://") {
			return nil, text.WithHint(errors.New("a URL was given in place of a file"), "list URLs in a file, or on standard input")
		}
	}
	sp.typed = len(paths) == 0 && console.IsTerminal(sp.console.In)
	if sp.typed && sp.console.Watched() {
		sp.console.Note("reading items from the terminal; end with Ctrl-D")
	}
	return in, err
}

// openWithInput reads the arguments SPEC [FILE...].
func (f *budgetFlags) openWithInput(cmd *cobra.Command, c *console.Console, args []string) (*spender, *item.Input, error) {
	words, paths := f.cutSpec(args)
	sp, err := f.open(cmd, c, words, nil)
	if err != nil {
		return nil, nil, err
	}
	in, err := openInput(sp, paths)
	return sp, in, err
}
