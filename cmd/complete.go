package cmd

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/text"
)

func sampleSpecs() []string {
	return []string{
		"1/s\tone a second", "10/s\tten a second", "60/1m\tsixty in any minute", "60/1m,600/1h\ttwo windows at once",
		"5000/1h\tfive thousand in any hour", "1000/day@UTC\tresets at midnight", "1MB/s\tbytes of input", "unlimited\tlearn it from the server",
	}
}

// completeSpec offers sample specs for the first argument, and the given directive for the rest.
func completeSpec(rest cobra.ShellCompDirective) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, rest
		}
		return matching(sampleSpecs(), typed), cobra.ShellCompDirectiveNoFileComp
	}
}

func matching(choices []string, typed string) []string {
	return slices.DeleteFunc(slices.Clone(choices), func(choice string) bool { return !strings.HasPrefix(choice, typed) })
}

func register(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(flag, complete); err != nil {
		panic(err)
	}
}

func completeFlag(cmd *cobra.Command, flag string, choices ...string) {
	register(cmd, flag, func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return matching(choices, typed), cobra.ShellCompDirectiveNoFileComp
	})
}

func completeNameFlag(cmd *cobra.Command, store *storeFlag) {
	register(cmd, "name", func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return store.completeName(cmd, nil, typed)
	})
}

func (f *storeFlag) completeNameThenSpec(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) == 0 {
		return f.completeName(cmd, nil, typed)
	}
	return completeSpec(cobra.ShellCompDirectiveNoFileComp)(cmd, args[1:], typed)
}

// completeName offers the stored budgets. A store that fails offers none.
func (f *storeFlag) completeName(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	store, err := f.open()
	if err != nil || len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), time.Second)
	defer cancel()
	names, _ := store.Names(ctx)
	// A name must not carry control characters into the shell.
	names = slices.DeleteFunc(names, func(name string) bool { return text.Printable(name) != name })
	slices.Sort(names)
	return matching(names, typed), cobra.ShellCompDirectiveNoFileComp
}
