// Command thrgen writes thr's shell completions or man pages into a folder,
// from the same text as its help.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"github.com/thr/thr/cmd"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "thrgen:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	writers := map[string]func(*cobra.Command, string) error{"completions": writeCompletions, "man": writeManual}
	if len(args) != 2 || writers[args[0]] == nil {
		return errors.New("usage: thrgen completions|man DIR")
	}
	if err := os.MkdirAll(args[1], 0o777); err != nil {
		return err
	}
	return writers[args[0]](cmd.NewRoot(), args[1])
}

func writeCompletions(root *cobra.Command, dir string) error {
	return errors.Join(
		root.GenBashCompletionFileV2(filepath.Join(dir, "thr.bash"), true),
		root.GenZshCompletionFile(filepath.Join(dir, "_thr")),
		root.GenFishCompletionFile(filepath.Join(dir, "thr.fish"), true),
		root.GenPowerShellCompletionFileWithDesc(filepath.Join(dir, "thr.ps1")),
	)
}

func writeManual(root *cobra.Command, dir string) error {
	toMarkdown(root)
	return doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "thr", Manual: "User Commands"}, dir)
}

// toMarkdown adapts help text to the generator, which reads Markdown and shows
// no names for flags' values.
func toMarkdown(c *cobra.Command) {
	c.DisableAutoGenTag = true
	c.Long = strings.ReplaceAll(c.Long, "\n  ", "\n    ")
	c.LocalNonPersistentFlags().VisitAll(func(f *pflag.Flag) {
		if name, usage := pflag.UnquoteUsage(f); name != "" {
			f.Usage, f.DefValue = usage, name
		}
	})
	for _, child := range c.Commands() {
		toMarkdown(child)
	}
}
