package help

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

// maxTerm is the longest term that has its meaning beside it, rather than below.
const maxTerm = 26

// Write writes a command's help, wrapped to width columns.
func Write(out io.Writer, cmd *cobra.Command, full bool, width int) error {
	p := pageOf(cmd, full)
	var b strings.Builder
	for paragraph := range strings.SplitSeq(p.about, "\n\n") {
		if isVerbatim(paragraph) {
			b.WriteString(paragraph + "\n\n")
		} else {
			b.WriteString(wrap(paragraph, 0, width) + "\n\n")
		}
	}
	fmt.Fprintf(&b, "Usage: %s\n", p.usage)
	if len(p.examples) > 0 {
		b.WriteString("\nExamples:\n")
	}
	for _, example := range p.examples {
		b.WriteString(wrapCommand(example, width) + "\n")
	}
	for _, s := range p.sections {
		fmt.Fprintf(&b, "\n%s:\n", s.title)
		column := 0
		for _, r := range s.rows {
			if len(r.term) <= maxTerm {
				column = max(column, len(r.term))
			}
		}
		if column == 0 {
			column = maxTerm / 2
		}
		for _, r := range s.rows {
			if len(r.term) > column {
				fmt.Fprintf(&b, "  %s\n", r.term)
				r.term = ""
			}
			fmt.Fprintf(&b, "  %-*s  %s\n", column, r.term, wrap(r.meaning, column+4, width))
		}
	}
	if p.footer != "" {
		fmt.Fprintf(&b, "\n%s\n", wrap(p.footer, 0, width))
	}
	_, err := io.WriteString(out, b.String())
	return err
}

func isVerbatim(paragraph string) bool {
	return strings.ContainsAny(paragraph[:min(len(paragraph), 1)], " \t#")
}

// wrap fills lines that start at the indent, which the first already has.
func wrap(text string, indent, width int) string {
	return fill(strings.Fields(text), "\n"+strings.Repeat(" ", indent), indent, indent, width)
}

// wrapCommand breaks a command before its flags, so that it can still be pasted into a shell.
func wrapCommand(command string, width int) string {
	if utf8.RuneCountInString(command) <= width {
		return command
	}
	parts := strings.Split(command, " -")
	for i := 1; i < len(parts); i++ {
		parts[i] = "-" + parts[i]
		if strings.Count(parts[i-1], "'")%2 == 1 {
			return command // a break inside quotes would change it
		}
	}
	return fill(parts, " \\\n    ", 0, 4, width-2)
}

func fill(words []string, lineBreak string, column, indent, width int) string {
	var b strings.Builder
	for i, word := range words {
		length := utf8.RuneCountInString(word)
		switch {
		case i == 0:
		case column+1+length > width:
			b.WriteString(lineBreak)
			column = indent
		default:
			b.WriteByte(' ')
			column++
		}
		b.WriteString(word)
		column += length
	}
	return b.String()
}
