// Package cmd is thr's command line: flags, streams, signals, messages and
// exit statuses. It holds no rate arithmetic.
package cmd

import (
	"cmp"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/help"
	"github.com/thr/thr/cmd/internal/text"
)

// version is set when a release is built.
var version string

const rootHelp = `thr keeps pipelines, loops and cron jobs inside rate limits: every window at
once, across processes and machines.

A SPEC is one or more windows:

  60/1m,600/1h            both at once
  10/s  0.5/s  5k/day     periods, fractions and multipliers
  500/1m,90k tokens/1m    a unit counts costs, given with --cost
  1MB/s  8Mbps            bytes of input
  10000/day@UTC           resets on that zone's clock
  5 usd/ever              never refills
  4 at once               caps the work that is running
  unlimited               only what thr learns from the server

With no slot, thr waits. To do otherwise:

  --no-wait               stop now, with status 75
  --max-wait D            stop, with status 75, if the slot is over D away
  --deadline D            stop, with status 75, once the run has lasted D
  --skip                  run nothing, and exit 0 in silence, as cron jobs want
  --drop                  throw the item away, and go on
  --latest                wait with only the newest item of each key

thr COMMAND -h shows a command's common flags, and --help all of them.

Exit status: 0 done; 75 no slot in time, so work is left; 123 some items failed;
124 timed out; 125 thr's own error; 126 or 127 the command cannot be run.`

const rootExamples = `  tail -f app.log | thr 10/s
  thr exec 60/1m,600/1h --name api -- curl -fsS "$url"
  thr urls unlimited < urls.txt
  thr proxy 60/1m --to https://api.example.com -- ./script.sh`

// maxHelpWidth keeps lines readable on a wide terminal.
const maxHelpWidth = 100

// Main runs thr with the given arguments, and returns its exit status.
func Main(args []string) int {
	c := &console.Console{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}
	root := newRoot(c, args)
	args, err := route(root, args)
	if err == nil {
		root.SetArgs(args)
		err = root.Execute()
	}
	return conclude(c, err)
}

// NewRoot returns all the commands, for writing manuals and completions.
func NewRoot() *cobra.Command {
	return newRoot(&console.Console{}, nil)
}

func newRoot(c *console.Console, args []string) *cobra.Command {
	root := &cobra.Command{
		Use:     "thr SPEC [FILE...], or thr COMMAND [ARG...]",
		Short:   "Keep pipelines, loops and cron jobs inside rate limits",
		Long:    rootHelp,
		Example: rootExamples,
		Version: versionText(),

		SilenceErrors: true, SilenceUsage: true, SuggestionsMinimumDistance: 2,
		ValidArgsFunction: new(command).completeArgument,
		Args:              cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cmd.SetOut(c.Err)
			return cmp.Or(cmd.Help(), quietStatus(statusError))
		},
	}
	root.PersistentFlags().BoolVarP(&c.Quiet, "quiet", "q", false, "report only errors and failed items")
	root.PersistentFlags().BoolVarP(&c.Verbose, "verbose", "v", false, "also report every wait and retry")
	root.SetFlagErrorFunc(flagError)
	root.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		full := slices.Contains(args, "--help") || slices.Index(args, "help") == 0
		_, _ = fmt.Fprint(cmd.OutOrStdout(), help.Text(cmd, full, min(console.Width(c.Out), maxHelpWidth)))
	})
	exec, completing := newExec(c), len(args) > 0 && isCompletion(args[0])
	// Completion cannot parse in two steps, as exec does.
	exec.Flags().SetInterspersed(completing)
	cobra.EnableCommandSorting = false
	addGroup(root, "Run work inside a limit", newLines(c), exec, newURLs(c), newProxy(c), newWait(c))
	addGroup(root, "Look after a budget", newStatus(c), newSet(c), newPause(c), newReset(c), newRemove(c), newObserve(c))
	addGroup(root, "Plan and set up", newSimulate(c))
	root.SetCompletionCommandGroupID("Plan and set up")
	root.InitDefaultHelpCmd()
	// The completion command keeps the output that it is made with.
	root.SetOut(help.CompleteCommands(c.Out))
	root.InitDefaultCompletionCmd(args...)
	root.SetOut(nil)
	if completing {
		// Backquotes name a flag's value for help, and a shell would show them.
		for _, cmd := range root.Commands() {
			cmd.Flags().VisitAll(func(f *pflag.Flag) { f.Usage = strings.ReplaceAll(f.Usage, "`", "") })
		}
	}
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}

func versionText() string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return cmp.Or(version, info.Main.Version)
	}
	return cmp.Or(version, "devel")
}

func isCompletion(arg string) bool {
	return arg == cobra.ShellCompRequestCmd || arg == cobra.ShellCompNoDescRequestCmd
}

// route makes "thr SPEC" mean "thr lines SPEC".
func route(root *cobra.Command, args []string) ([]string, error) {
	if len(args) > 2 && isCompletion(args[0]) {
		// The last word is still being typed.
		if routed, err := route(root, args[1:len(args)-1]); err == nil {
			return slices.Concat(args[:1], routed, args[len(args)-1:]), nil
		}
	}
	for _, arg := range args {
		switch arg {
		case "-q", "--quiet", "-v", "--verbose":
			continue
		case "-h", "--help", "--version", cobra.ShellCompRequestCmd, cobra.ShellCompNoDescRequestCmd:
			return args, nil
		}
		if found, _, _ := root.Find([]string{arg}); found != root {
			return args, nil
		}
		if strings.HasPrefix(arg, "-") || looksLikeSpec(arg) || strings.Contains(arg, "/") {
			return append([]string{"lines"}, args...), nil
		}
		hint := "see thr --help; a spec looks like 10/s"
		if similar := root.SuggestionsFor(arg); len(similar) > 0 {
			hint = "did you mean thr " + strings.Join(similar, " or thr ") + "?"
		} else if slices.ContainsFunc(args, looksLikeSpec) {
			hint = "the spec comes first: thr SPEC FILE"
		}
		return nil, text.WithHint(fmt.Errorf("unknown command %q", arg), hint)
	}
	return args, nil
}
