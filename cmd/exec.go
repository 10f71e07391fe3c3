package cmd

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/process"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/pool"
)

type execOptions struct {
	batchFlags
	count                                 int
	each, forever, stdin, keepOrder, skip bool
	mark                                  string
	limitedIf                             *regexp.Regexp
}

func newExec(c *console.Console) *cobra.Command {
	o := &execOptions{}
	cmd := &cobra.Command{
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
		ValidArgsFunction: completeSpec(cobra.ShellCompDirectiveDefault),
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd, c, args) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.each, "each", false, "run once for each line of standard input")
	flags.VarP(parsed(&o.count, between(0, math.MaxInt32), ""), "count", "n", "run `N` times")
	flags.BoolVar(&o.forever, "forever", false, "run again and again")
	flags.StringVarP(&o.mark, "mark", "I", "{}", "the `TEXT` that stands for the item")
	flags.BoolVar(&o.stdin, "stdin", false, "feed each item to its command on standard input")
	flags.BoolVarP(&o.keepOrder, "keep-order", "k", false, "write the jobs' output in input order")
	flags.BoolVar(&o.skip, "skip", false, "with no slot, exit 0 in silence; needs --name")
	flags.Var(parsed(&o.limitedIf, regexp.Compile, ""), "limited-if", "failing with `REGEX` in its output is a refusal for rate")
	o.bind(cmd, 1)
	o.pool.bindLatest(cmd)
	o.attempts.bind(cmd, 0, "none")
	flags.SetInterspersed(false) // flags end at the command's name
	return cmd
}

// split finds SPEC and the command, and reads the flags between them.
func (o *execOptions) split(cmd *cobra.Command, args []string) (words, argv []string, err error) {
	flags := cmd.Flags()
	argv = args
	if flags.ArgsLenAtDash() != 0 && startsWithSpec(args) {
		if err := flags.Parse(args[1:]); err != nil {
			return nil, nil, flagError(cmd, err)
		}
		words, argv = args[:1], flags.Args()
	}
	if help, _ := flags.GetBool("help"); help {
		return nil, nil, pflag.ErrHelp
	}
	_, err = parseSpec(words, o.isNamed())
	switch {
	case err != nil:
	case len(argv) == 0:
		err = text.WithHint(errors.New("missing COMMAND"), "write it after --, as in thr exec 60/1m -- curl -s URL")
	case o.skip && !o.isNamed():
		err = text.WithHint(errors.New("--skip needs --name"), "otherwise another job with the same spec could silence this one")
	}
	return words, argv, err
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

func (o *execOptions) check(cmd *cobra.Command, many bool) error {
	flags := cmd.Flags()
	err := exclusive(flags, "each", "count", "forever", "skip")
	if !o.each {
		err = cmp.Or(err, onlyWith(flags, "--each", "mark", "stdin", "null", "by", "input", "latest"))
	}
	if !many {
		err = cmp.Or(err, onlyWith(flags, "--each, -n or --forever", "jobs", "jobs-per-key", "keep-order", "queue", "overflow", "drop", "fail-fast", "resume"))
	}
	return err
}

func (o *execOptions) run(cmd *cobra.Command, c *console.Console, args []string) error {
	words, argv, err := o.split(cmd, args)
	many := o.each || o.forever || cmd.Flags().Changed("count")
	if err := cmp.Or(err, o.check(cmd, many)); err != nil {
		return err
	}
	jobs := &process.Jobs{Settings: &process.Settings{Argv: argv, JSON: o.json, Timeout: o.attempts.timeout, LimitedIf: o.limitedIf, Settle: &o.settle}, Stdin: o.stdin}
	if o.each {
		marks := item.Marks{Whole: o.mark, Names: !o.stdin || o.input > item.Lines}
		if jobs.Template, err = process.ParseTemplate(argv, marks, !o.stdin); err != nil {
			return err
		}
	}
	if !o.each && slices.Contains(argv, "{}") && c.Watched() {
		c.Note("{} stands for an item only with --each")
	}
	if !o.each || jobs.Template.FixedProgram() {
		if jobs.Path, err = process.Find(argv[0]); err != nil {
			return err
		}
	}
	o.hasItems, o.noWait = o.each, o.noWait || o.skip
	if o.skip && o.margin == nil {
		o.margin = new(time.Duration(0)) // or each run would push the next one's slot later
	}
	sp, err := o.open(cmd, c, words, argv)
	if err != nil {
		return err
	}
	defer noteSettled(c, sp.settle)
	defer sp.noteLearned(cmd.Context())
	if !many {
		return o.runOne(cmd.Context(), sp, jobs.Settings)
	}
	return o.runMany(cmd, sp, jobs)
}

func (o *execOptions) runMany(cmd *cobra.Command, sp *spender, jobs *process.Jobs) error {
	source := o.repeats
	if o.each {
		in, err := openInput(sp, nil)
		if err != nil {
			return err
		}
		source = o.source(in, item.Format{Files: true, Selectors: jobs.Template.Selectors()})
	}
	s := o.settings(sp, source)
	s.Ordered, s.Job = o.keepOrder, o.describeJob(jobs.Argv)
	if !o.each {
		s.Noun, s.Count = "run", int64(o.count)
		if !cmd.Flags().Changed("queue") {
			s.Pool.Queue = s.Pool.Jobs
		}
	}
	if !o.nul {
		jobs.Terminator = "\n"
	}
	jobs.Retries = o.attempts.policy()
	if s.Pool.Jobs > 1 {
		jobs.StartUp = process.StartUpTime(sp.pool.Limiter.Windows())
	}
	jobs.Stdout, jobs.Stderr = sp.console.Writers(s.ShowProgress)
	// One job at a time may write as it goes, but not standard output that a retry would repeat.
	jobs.SpoolStderr = s.Pool.Jobs > 1 || s.Pool.Overflow == pool.Run || o.keepOrder || o.resume != ""
	jobs.SpoolStdout = jobs.SpoolStderr || jobs.Retries.Limited > 0
	jobs.Children.FollowSuspend()
	return runJobs(cmd.Context(), sp, s, jobs, jobs.Children.End)
}

// describeJob is what a journal knows the job by: the command, and the flags that shape its input and output.
func (o *execOptions) describeJob(argv []string) string {
	job := "exec"
	if o.stdin {
		job += " --stdin"
	}
	if o.json {
		job += " --json"
	}
	return job + " -- " + text.Command(argv)
}

// repeats gives an item for each run of -n or --forever.
func (o *execOptions) repeats(yield func(item.Item) error) error {
	for n := int64(1); o.forever || n <= int64(o.count); n++ {
		if err := yield(item.Item{Text: strconv.FormatInt(n, 10), Line: n}); err != nil {
			return err
		}
	}
	return nil
}
