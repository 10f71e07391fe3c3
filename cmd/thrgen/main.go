// Command thrgen writes thr's shell completions or man pages into a folder,
// from the same text as its help.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd"
	"github.com/thr/thr/cmd/internal/help"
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

func writeManual(c *cobra.Command, dir string) error {
	err := os.WriteFile(filepath.Join(dir, help.ManName(c)+".1"), []byte(help.Man(c)), 0o666)
	for _, child := range c.Commands() {
		if child.IsAvailableCommand() {
			err = errors.Join(err, writeManual(child, dir))
		}
	}
	return err
}
