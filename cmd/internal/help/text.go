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
	for _, paragraph := range p.paragraphs {
		if !isVerbatim(paragraph) {
			paragraph = text.Wrap(strings.Join(strings.Fields(paragraph), " "), 0, width)
		}
		b.WriteString(paragraph + "\n\n")
	}
	fmt.Fprintf(&b, "Usage: %s\n", p.usage)
	if cmd.Example != "" {
		fmt.Fprintf(&b, "\nExamples:\n%s\n", cmd.Example)
	}
	for _, s := range p.sections {
		fmt.Fprintf(&b, "\n%s:\n", s.title)
		column := 0
		for _, r := range s.rows {
			column = max(column, min(len(r.term), maxTerm))
		}
		for _, r := range s.rows {
			if len(r.term) > column {
				fmt.Fprintf(&b, "  %s\n", r.term)
				r.term = ""
			}
			fmt.Fprintf(&b, "  %-*s  %s\n", column, r.term, text.Wrap(r.meaning, column+4, width))
		}
	}
	return b.String() + p.footer
}
