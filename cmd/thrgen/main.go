// Command thrgen writes thr's man pages into a folder, from the same text as its help.
package main

import (
	"bytes"
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd"
	"github.com/thr/thr/cmd/internal/help"
)

func main() {
	if len(os.Args) != 3 || os.Args[1] != "man" {
		log.Fatal("usage: thrgen man DIR")
	}
	if err := errors.Join(os.MkdirAll(os.Args[2], 0o777), writeManual(cmd.NewRoot(), os.Args[2])); err != nil {
		log.Fatal(err)
	}
}

func writeManual(c *cobra.Command, dir string) error {
	var page bytes.Buffer
	err := help.WriteMan(&page, c)
	err = errors.Join(err, os.WriteFile(filepath.Join(dir, help.ManName(c)+".1"), page.Bytes(), 0o666))
	for _, child := range c.Commands() {
		if child.IsAvailableCommand() {
			err = errors.Join(err, writeManual(child, dir))
		}
	}
	return err
}
