package cmd

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/process"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/pool"
)

type execCommand struct {
	batchCommand
	each, forever, skip bool
	mark                string
	// words are those of SPEC.
	words []string
	jobs  process.Jobs
}

func newExec(streams *console.Console) *cobra.Command {
	c := &execCommand{mark: "{}", jobs: process.Jobs{Settings: &process.Settings{}}}
	c.define(streams, c.run, &cobra.Command{
		Use:   "exec SPEC [flags] -- COMMAND [ARG...]",
		Short: "Run a command once, repeatedly, or for each line of input",
		Long: `Run COMMAND when the budget has a slot: once, or with --each for each line of
standard input, where {} stands for the line. Runs with the same --name share a
budget, as do runs with the same SPEC and program.

No shell is involved, and a single command behaves as if run directly.

With --each, {field:2}, {json:id} or {column} stands for a part of the item. With
no mark, the item is the last argument. THR_ITEM holds it too. THR_KEY holds the
key, and THR_DROPPED how many of that key were dropped or skipped since the last.

A job that exits 75, or fails with output that matches --limited-if, was rate
limited. The budget slows down to the server's pace, and the item goes again.`,
		Example: `  thr exec 60/1m --name api -- curl -fsS "$url"
  thr exec 60/1m --name api --each -j 8 -- curl -fsS {} < urls.txt
  thr exec 10000/day@UTC --each --resume done.log --max-wait 1m -- ./sync < ids
  thr exec '1/day@local,1 at once' --name backup --skip -- ./backup.sh
  thr exec 1/5s -n 100 -- ./poll.sh`,
		PreRunE: c.split,
	})
	c.toggle("each", "run once for each line of standard input", &c.each)
	c.option("count,n", "run `N` times", into(&c.batch.Count, between[int64](0, math.MaxInt32)))
	c.toggle("forever", "run again and again", &c.forever)
	c.option("mark,I", "the `TEXT` that stands for the item (default {})", into(&c.mark, anyText))
	c.toggle("stdin", "feed each item to its command on standard input", &c.jobs.Stdin)
	c.toggle("keep-order,k", "write the jobs' output in input order", &c.batch.Ordered)
	c.toggle("skip", "with no slot, exit 0 in silence; needs --name", &c.skip)
	c.option("limited-if", "failing with `REGEX` in its output is a refusal for rate", into(&c.jobs.LimitedIf, regexp.Compile))
	c.toggle("latest", latestUsage, &c.pool.Latest)
	c.bindBatch(1)
	c.bindAttempts(0, "none")
	c.Flags().SetInterspersed(false) // flags end at the command's name
	return c.Command
}

// split finds SPEC and the command, and reads the flags between them.
func (c *execCommand) split(cmd *cobra.Command, args []string) error {
	flags := cmd.Flags()
	if flags.ArgsLenAtDash() != 0 && startsWithSpec(args) {
		if err := flags.Parse(args[1:]); err != nil {
			return flagError(cmd, err)
		}
		c.words = args[:1]
	}
	c.jobs.Argv = flags.Args()
	if c.given("help") {
		return pflag.ErrHelp
	}
	return nil
}

// startsWithSpec reports whether the first argument is a spec, or is meant as
// one and names no program.
func startsWithSpec(args []string) bool {
	if len(args) == 0 {
		return false
	}
	if _, err := spec.Parse(args[0]); err == nil {
		return true
	}
	if !looksLikeSpec(args[0]) && !slices.Contains(args, "--") {
		return false
	}
	_, err := process.Find(args[0])
	return err != nil
}

func (c *execCommand) check(many bool) error {
	_, err := parseSpec(c.words, c.isNamed())
	switch {
	case err != nil:
		return err
	case len(c.jobs.Argv) == 0:
		return text.WithHint(errors.New("missing COMMAND"), "write it after --, as in thr exec 60/1m -- curl -s URL")
	case c.skip && !c.isNamed():
		return text.WithHint(errors.New("--skip needs --name"), "otherwise another job with the same spec could silence this one")
	}
	return cmp.Or(c.onlyWith(c.each, "--each", "mark stdin null by input latest"),
		c.onlyWith(many, "--each, -n or --forever", "jobs jobs-per-key keep-order queue overflow drop fail-fast resume"))
}

func (c *execCommand) run([]string) error {
	jobs, many := &c.jobs, c.each || c.forever || c.given("count")
	err := c.check(many)
	if err == nil && c.each {
		marks := item.Marks{Whole: c.mark, Names: !jobs.Stdin || c.format.Kind > item.Lines}
		jobs.Template, err = process.ParseTemplate(jobs.Argv, marks, !jobs.Stdin)
	}
	if err == nil && (!c.each || jobs.Template.FixedProgram()) {
		jobs.Path, err = process.Find(jobs.Argv[0])
	}
	if err != nil {
		return err
	}
	if !c.each && slices.Contains(jobs.Argv, "{}") {
		c.Notice("{} stands for an item only with --each")
	}
	c.hasItems, c.noWait = c.each, c.noWait || c.skip
	if c.skip && !c.given("margin") {
		c.options.Margin = nil // or each run would push the next one's slot later
	}
	if err := c.open(c.words, jobs.Argv); err != nil {
		return err
	}
	defer c.noteOutcome()
	jobs.JSON, jobs.Timeout, jobs.Settle = c.json, c.timeout, &c.settle
	if many || c.given("retries") || jobs.LimitedIf != nil {
		jobs.Retries = c.retries
	}
	if !many {
		return c.runOne(jobs.Settings)
	}
	return c.runMany(jobs)
}

func (c *execCommand) runMany(jobs *process.Jobs) error {
	if c.each {
		in, err := c.openInput(nil)
		if err != nil {
			return err
		}
		c.readFrom(in, item.Format{Files: true, Selectors: jobs.Template.Selectors()})
	} else {
		c.batch.Source, c.batch.Noun = c.repeats, "run"
		if !c.given("queue") {
			c.pool.Queue = c.pool.Jobs
		}
	}
	c.batch.Job = c.describeJob()
	if !c.format.NUL {
		jobs.Terminator = "\n"
	}
	if c.pool.Jobs > 1 {
		jobs.StartUp = process.StartUpTime(c.pool.Limiter.Windows())
	}
	jobs.Stdout, jobs.Stderr = c.Writers(c.showsProgress())
	// One job at a time may write as it goes, but not standard output that a retry would repeat.
	jobs.SpoolStderr = c.pool.Jobs > 1 || c.pool.Overflow == pool.Run || c.batch.Ordered || c.given("resume")
	jobs.SpoolStdout = jobs.SpoolStderr || jobs.Retries.Limited > 0
	jobs.Children.FollowSuspend()
	return runJobs(&c.batchCommand, jobs, jobs.Children.End)
}

// describeJob is what a journal knows the job by: the command, and the flags that shape its input and output.
func (c *execCommand) describeJob() string {
	job := "exec"
	if c.jobs.Stdin {
		job += " --stdin"
	}
	if c.json {
		job += " --json"
	}
	return job + " -- " + text.Command(c.jobs.Argv)
}

// repeats gives an item for each run of -n or --forever.
func (c *execCommand) repeats(yield func(item.Item) error) error {
	for n := int64(1); c.forever || n <= c.batch.Count; n++ {
		if err := yield(item.Item{Text: strconv.FormatInt(n, 10), Line: n}); err != nil {
			return err
		}
	}
	return nil
}
