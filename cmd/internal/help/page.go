// Package help writes a command's help: briefly for -h, in full for --help, and as a man page.
package help

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A page is a command's help, before it is laid out.
type page struct {
	*cobra.Command
	Paragraphs []string
	Synopsis   string
	Sections   []section
	Footer     string
}

// isVerbatim reports whether a paragraph is indented or a script's comment, and so is not wrapped.
func isVerbatim(paragraph string) bool { return strings.IndexAny(paragraph, " \t#") == 0 }

// A section is a titled list of terms, each with its meaning.
type section struct {
	Title string
	Rows  []row
}

type row struct{ Term, Meaning string }

// flagGroups puts every flag in a named group, the most needed first.
var flagGroups = []struct{ title, names string }{
	{"Work", "each count forever mark stdin keep-order every for poisson seed edge arrivals time start wait takes"},
	{"Requests", "to listen header request data user-agent next cacert insecure"},
	{"Budget", "name per-key mode burst margin private store"},
	{"Input and output", "input null pick json csv output-dir resume resume-anyway dry-run format summary group progress"},
	{"Keys", "by key total max-keys"},
	{"Costs", "cost price actual refund"},
	{"Waiting", "max-wait no-wait deadline skip drop latest"},
	{"Workers and queue", "jobs jobs-per-key queue overflow"},
	{"Failures", "retries timeout limited-if accept retry-unsafe fail-fast"},
	{"Leaving room for others", "reserve yield-at pressure-thresholds pressure-sample"},
	{"Other", "no-descriptions quiet verbose version help"},
}

// commonFlags are those that -h shows. A command that has few shows them all.
var commonFlags = map[string]string{
	"lines":    "by drop latest total mode name max-wait progress null",
	"exec":     "name each jobs count resume retries limited-if max-wait skip",
	"urls":     "header to jobs json pick next output-dir resume name dry-run",
	"wait":     "name no-wait max-wait key cost mode",
	"set":      "per-key key price mode burst",
	"proxy":    "to listen name by max-wait cost actual retries",
	"simulate": "count every arrivals by wait summary format mode name",
}

func pageOf(cmd *cobra.Command, full bool) page {
	cmd.InitDefaultHelpFlag()
	p := page{
		Command:    cmd,
		Paragraphs: strings.Split(cmp.Or(cmd.Long, cmd.Short+"."), "\n\n"),
		Synopsis:   strings.TrimSuffix(cmd.UseLine(), " [flags]"),
		Sections:   commandSections(cmd),
	}
	if common := commonFlags[cmd.Name()]; !full && (common != "" || !cmd.HasParent()) {
		p.Paragraphs, p.Footer = p.Paragraphs[:1], "\n"+cmd.CommandPath()+" --help has the rest.\n"
		p.Sections = append(p.Sections, flagSection(cmd, "Common flags", common))
	} else {
		for _, group := range flagGroups {
			p.Sections = append(p.Sections, flagSection(cmd, group.title, group.names))
		}
	}
	p.Sections = slices.DeleteFunc(p.Sections, func(s section) bool { return len(s.Rows) == 0 })
	return p
}

func commandSections(cmd *cobra.Command) (sections []section) {
	groups := cmd.Groups()
	if len(groups) == 0 {
		groups = []*cobra.Group{{Title: "Commands"}}
	}
	for _, group := range groups {
		s := section{Title: group.Title}
		for _, child := range cmd.Commands() {
			if child.GroupID == group.ID && child.IsAvailableCommand() {
				s.Rows = append(s.Rows, row{child.Name(), child.Short})
			}
		}
		sections = append(sections, s)
	}
	return sections
}

func flagSection(cmd *cobra.Command, title, names string) section {
	s := section{Title: title}
	for name := range strings.FieldsSeq(names) {
		if f := cmd.Flag(name); f != nil {
			s.Rows = append(s.Rows, flagRow(f))
		}
	}
	return s
}

func flagRow(f *pflag.Flag) row {
	value, usage := pflag.UnquoteUsage(f)
	term := "    --" + f.Name
	if f.Shorthand != "" {
		term = "-" + f.Shorthand + ", --" + f.Name
	}
	if f.Name == "help" {
		usage = "-h is brief, and --help has everything"
	}
	if !slices.Contains([]string{"", "false", "[]"}, f.DefValue) {
		usage += " (default " + f.DefValue + ")"
	}
	return row{strings.TrimRight(term+" "+value, " "), usage}
}
