package help

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// ManName is the name of a command's man page, such as thr-exec.
func ManName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

// Man returns a command's full help as a man page.
func Man(cmd *cobra.Command) string {
	p := pageOf(cmd, true)
	var b strings.Builder
	fmt.Fprintf(&b, ".TH %s 1 \"\" thr \"User Commands\"\n.ad l\n.nh\n", strings.ToUpper(ManName(cmd)))
	fmt.Fprintf(&b, ".SH NAME\n%s \\- %s\n.SH SYNOPSIS\n%s\n.SH DESCRIPTION\n", roff(ManName(cmd)), roff(cmd.Short), roff(p.usage))
	for _, paragraph := range p.paragraphs {
		if isVerbatim(paragraph) {
			fmt.Fprintf(&b, ".PP\n.nf\n%s\n.fi\n", roff(paragraph))
		} else {
			fmt.Fprintf(&b, ".PP\n%s\n", roff(paragraph))
		}
	}
	if cmd.Example != "" {
		fmt.Fprintf(&b, ".SH EXAMPLES\n.nf\n%s\n.fi\n", roff(cmd.Example))
	}
	for _, s := range p.sections {
		fmt.Fprintf(&b, ".SH %s\n", roff(strings.ToUpper(s.title)))
		for _, r := range s.rows {
			fmt.Fprintf(&b, ".TP\n\\fB%s\\fP\n%s\n", roff(strings.TrimSpace(r.term)), roff(r.meaning))
		}
	}
	if cmd.HasParent() {
		b.WriteString(".SH SEE ALSO\n\\fBthr\\fP(1)\n")
	}
	return b.String()
}

// roff escapes text, so that it shows and pastes as it was written.
func roff(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "\n", "\n\\&").Replace(text)
}
