package help

import (
	"io"
	"strings"
	"text/template"

	"github.com/spf13/cobra"
)

const manPage = `.TH {{upper (name .Command)}} 1 "" thr "User Commands"
.ad l
.nh
.SH NAME
{{roff (name .Command)}} \- {{roff .Short}}
.SH SYNOPSIS
{{roff .Synopsis}}
.SH DESCRIPTION
{{range .Paragraphs}}.PP
{{if verbatim .}}.nf
{{roff .}}
.fi
{{else}}{{roff .}}
{{end}}{{end}}{{with .Example}}.SH EXAMPLES
.nf
{{roff .}}
.fi
{{end}}{{range .Sections}}.SH {{roff (upper .Title)}}
{{range .Rows}}.TP
\fB{{roff (trim .Term)}}\fP
{{roff .Meaning}}
{{end}}{{end}}{{if .HasParent}}.SH SEE ALSO
\fBthr\fP(1)
{{end}}`

// ManName is the name of a command's man page, such as thr-exec.
func ManName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

// WriteMan writes a command's full help as a man page.
func WriteMan(out io.Writer, cmd *cobra.Command) error {
	functions := template.FuncMap{"name": ManName, "roff": roff, "verbatim": isVerbatim, "upper": strings.ToUpper, "trim": strings.TrimSpace}
	return template.Must(template.New("man").Funcs(functions).Parse(manPage)).Execute(out, pageOf(cmd, true))
}

// roff escapes text, so that it shows and pastes as it was written.
func roff(s string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "\n", "\n\\&").Replace(s)
}
