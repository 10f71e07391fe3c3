package cmd

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
)

// A command is what each of thr's commands has: its flags, its streams and its budget.
type command struct {
	*cobra.Command
	*console.Console
	// location is that of --store.
	location string
	// budget is the stored budget that is in use, if any.
	budget *throttle.Budget
}

// define makes cmd check its flags, and then call run.
func (c *command) define(streams *console.Console, run func(args []string) error, cmd *cobra.Command) {
	c.Command, c.Console = cmd, streams
	c.ValidArgsFunction = c.completeArgument
	c.RunE = func(_ *cobra.Command, args []string) error {
		if err := cmp.Or(c.exclusive(conflicts...), c.readEnvironment()); err != nil {
			return err
		}
		return c.explainBudget(run(args))
	}
	c.option("store", "where budgets live: a `DIR` or a redis:// URL (THR_STORE; default ~/.local/state/thr)", into(&c.location, parseName))
}

// option adds a flag that takes a value. names is its name, and after a comma any short form.
// A shell offers the samples.
func (c *command) option(names, usage string, set func(string) error, samples ...string) {
	name, short, _ := strings.Cut(names, ",")
	c.Flags().FuncP(name, short, usage, set)
	if samples != nil {
		c.completeFlag(name, func(string) []string { return samples })
	}
}

// toggle adds a flag that takes no value. names is as for option.
func (c *command) toggle(names, usage string, on *bool) {
	name, short, _ := strings.Cut(names, ",")
	c.Flags().BoolVarP(on, name, short, false, usage)
}

// given reports whether a flag is on the command line.
func (c *command) given(name string) bool { return c.Flags().Changed(name) }

// conflicts are the groups of flags of which a command takes at most one.
var conflicts = []string{
	"name private", "store private", "by key", "max-wait no-wait drop skip", "each count forever skip",
	"latest drop", "latest overflow", // either could lose the last item
	"csv json", "csv next", // a row has room for neither a record nor several pages
	"arrivals edge count", "arrivals edge every", "arrivals edge for", "arrivals edge poisson",
}

// exclusive refuses more than one flag of any group.
func (c *command) exclusive(groups ...string) error {
	for _, group := range groups {
		if given := c.givenAmong(group); len(given) > 1 {
			return fmt.Errorf("--%s cannot be used together", strings.Join(given, " and --"))
		}
	}
	return nil
}

// onlyWith refuses a group of flags that would do nothing without what, unless that is present.
func (c *command) onlyWith(present bool, what, group string) error {
	if given := c.givenAmong(group); len(given) > 0 && !present {
		return fmt.Errorf("--%s needs %s", given[0], what)
	}
	return nil
}

func (c *command) givenAmong(group string) []string {
	return slices.DeleteFunc(strings.Fields(group), func(name string) bool { return !c.given(name) })
}

// variables holds the one that stands in for each of these flags.
var variables = map[string]string{"name": "THR_NAME", "reserve": "THR_RESERVE", "yield-at": "THR_YIELD_AT"}

func (c *command) readEnvironment() error {
	for name, variable := range variables {
		if flag, value := c.Flag(name), os.Getenv(variable); flag != nil && !flag.Changed && value != "" {
			if err := flag.Value.Set(value); err != nil {
				return fmt.Errorf("%s: %w", variable, err)
			}
		}
	}
	return nil
}

// needs checks the number of a command's arguments, which are described by what.
func needs(least, most int, what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return text.WithHint(fmt.Errorf("%s takes %s", cmd.Name(), what), "see "+cmd.CommandPath()+" --help")
		}
		return nil
	}
}
