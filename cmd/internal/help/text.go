package help

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/text"
)

// maxTerm is the longest term that has its meaning beside it, rather than below.
const maxTerm = 24

// Text returns a command's help, wrapped to width columns.
func Text(cmd *cobra.Command, full bool, width int) string {
	p := pageOf(cmd, full)
	var b strings.Builder
	for _, paragraph := range p.Paragraphs {
		if !isVerbatim(paragraph) {
			paragraph = text.Wrap(strings.Join(strings.Fields(paragraph), " "), 0, width)
		}
		b.WriteString(paragraph + "\n\n")
	}
	fmt.Fprintf(&b, "Usage: %s\n", p.Synopsis)
	if cmd.Example != "" {
		fmt.Fprintf(&b, "\nExamples:\n%s\n", cmd.Example)
	}
	for _, s := range p.Sections {
		fmt.Fprintf(&b, "\n%s:\n", s.Title)
		column := 0
		for _, r := range s.Rows {
			column = max(column, min(len(r.Term), maxTerm))
		}
		for _, r := range s.Rows {
			if len(r.Term) > column {
				fmt.Fprintf(&b, "  %s\n", r.Term)
				r.Term = ""
			}
			fmt.Fprintf(&b, "  %-*s  %s\n", column, r.Term, text.Wrap(r.Meaning, column+4, width))
		}
	}
	return b.String() + p.Footer
}
