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
	unlike := func(choice string) bool { return !strings.HasPrefix(choice, typed) }
	return slices.DeleteFunc(slices.Clone(choices), unlike), cobra.ShellCompDirectiveNoFileComp
}

// completeSpec offers sample specs for the first argument, and the given directive for the rest.
func completeSpec(rest cobra.ShellCompDirective) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, rest
		}
		return offer(sampleSpecs, typed)
	}
}

func completeFlag(cmd *cobra.Command, flag string, choices ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return offer(choices, typed)
	}))
}

func completeNameFlag(cmd *cobra.Command, store *storeFlag) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("name", func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return store.completeName(cmd, nil, typed)
	}))
}

// completeName offers the stored budgets for the first argument, and specs for the
// second of thr set. A store that fails offers none.
func (f *storeFlag) completeName(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) == 1 && cmd.Name() == "set" {
		return offer(sampleSpecs, typed)
	}
	store, err := f.open()
	if err != nil || len(args) > 0 {
		return offer(nil, typed)
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), time.Second)
	defer cancel()
	names, _ := store.Names(ctx)
	slices.Sort(names)
	// A name must not carry control characters into the shell.
	return offer(slices.DeleteFunc(names, func(name string) bool { return text.Printable(name) != name }), typed)
}
