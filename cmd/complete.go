package cmd

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/text"
)

var sampleSpecs = []string{
	"1/s\tone a second", "10/s\tten a second", "60/1m\tsixty in any minute", "60/1m,600/1h\ttwo windows at once",
	"5000/1h\tfive thousand in any hour", "1000/day@UTC\tresets at midnight", "1MB/s\tbytes of input", "unlimited\tlearn it from the server",
}

// offer completes a word with the choices that start with it, and with no files.
func offer(choices []string, typed string) ([]string, cobra.ShellCompDirective) {
	unfit := func(choice string) bool { return !strings.HasPrefix(choice, typed) }
	return slices.DeleteFunc(slices.Clone(choices), unfit), cobra.ShellCompDirectiveNoFileComp
}

func (c *command) completeFlag(name string, choices func(typed string) []string) {
	cobra.CheckErr(c.RegisterFlagCompletionFunc(name, func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return offer(choices(typed), typed)
	}))
}

// completeArgument goes by the word that stands for the argument in the command's usage.
func (c *command) completeArgument(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	var choices []string
	words := strings.Fields(cmd.Use + " ...")
	switch words[min(len(args)+1, len(words)-1)] {
	case "SPEC":
		choices = sampleSpecs
	case "NAME", "[NAME]":
		choices = c.storedNames(typed)
	default:
		if strings.Contains(cmd.Use, "...]") { // files, or a command
			return nil, cobra.ShellCompDirectiveDefault
		}
	}
	return offer(choices, typed)
}

// storedNames lists the budgets. A store that fails has none.
func (c *command) storedNames(string) []string {
	store, err := c.openStore()
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.Context(), time.Second)
	defer cancel()
	names, _ := store.Names(ctx)
	slices.Sort(names)
	// A name must not carry control characters into the shell.
	return slices.DeleteFunc(names, func(name string) bool { return text.Printable(name) != name })
}
