// Package help writes a command's help: briefly for -h, in full for --help, and as a man page.
package help

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A page is a command's help, before it is laid out.
type page struct {
	// about is paragraphs to wrap. Those that are indented are kept as they are.
	about    string
	usage    string
	examples []string
	sections []section
	footer   string
}

// A section is a titled list of terms, each with its meaning.
type section struct {
	title string
	rows  []row
}

type row struct{ term, meaning string }

// flagGroups puts every flag in a named group, the most needed first.
var flagGroups = []struct{ title, names string }{
	{"Jobs", "each count forever mark stdin keep-order"},
	{"Requests", "to listen header request data user-agent next cacert insecure"},
	{"Arrivals", "every for poisson seed edge arrivals time start wait takes"},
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
func commonFlags(command string) string {
	return map[string]string{
		"thr":      "version",
		"lines":    "by drop latest total mode name max-wait progress null",
		"exec":     "name each jobs count resume retries limited-if max-wait skip",
		"urls":     "header to jobs json pick next output-dir resume name dry-run",
		"wait":     "name no-wait max-wait key cost mode",
		"set":      "per-key key price mode burst",
		"proxy":    "to listen name by max-wait cost actual retries",
		"simulate": "count every arrivals by wait summary format mode name",
	}[command]
}

// whenFull says which flag to choose when there is no slot.
var whenFull = []row{
	{"--no-wait", "stop now, with status 75"},
	{"--max-wait D", "stop, with status 75, if the next slot is more than D away"},
	{"--deadline D", "stop, with status 75, once the run has lasted D"},
	{"--skip", "run nothing, and exit 0 in silence, as cron jobs want"},
	{"--drop", "throw the item away, and go on"},
	{"--latest", "wait with only the newest item of each key"},
}

const briefExamples = 5

func pageOf(cmd *cobra.Command, full bool) page {
	cmd.InitDefaultHelpFlag()
	p := page{about: cmd.Long, usage: strings.TrimSuffix(cmd.UseLine(), " [flags]"), sections: commandSections(cmd)}
	if p.about == "" {
		p.about = cmd.Short + "."
	}
	if cmd.Example != "" {
		p.examples = strings.Split(cmd.Example, "\n")
	}
	if common := commonFlags(cmd.Name()); !full && common != "" {
		p.about, _, _ = strings.Cut(p.about, "\n\n")
		p.examples, p.footer = p.examples[:min(len(p.examples), briefExamples)], cmd.CommandPath()+" --help has the rest."
		if cmd.HasParent() {
			p.sections = append(p.sections, flagSection(cmd, "Common flags", common))
		} else {
			p.footer = "thr --help explains SPEC, and thr COMMAND -h a command."
		}
		return p
	}
	for _, group := range flagGroups {
		if group.title == "Arrivals" && cmd.Flags().Lookup("every") != nil {
			group.names = "count " + group.names
		} else if group.title == "Jobs" && cmd.Flags().Lookup("each") == nil {
			continue
		}
		p.sections = append(p.sections, flagSection(cmd, group.title, group.names))
	}
	if !cmd.HasParent() {
		p.sections = slices.Insert(p.sections, len(cmd.Groups()), section{"With no slot, thr waits. To do otherwise", whenFull})
		p.footer = "thr COMMAND -h shows its common flags, and --help all of them."
	}
	p.sections = slices.DeleteFunc(p.sections, func(s section) bool { return len(s.rows) == 0 })
	return p
}

func commandSections(cmd *cobra.Command) (sections []section) {
	groups := cmd.Groups()
	if len(groups) == 0 && cmd.HasAvailableSubCommands() {
		groups = []*cobra.Group{{Title: "Commands"}}
	}
	for _, group := range groups {
		s := section{title: group.Title}
		for _, child := range cmd.Commands() {
			if child.GroupID == group.ID && child.IsAvailableCommand() {
				s.rows = append(s.rows, row{child.Name(), child.Short})
			}
		}
		sections = append(sections, s)
	}
	return sections
}

func flagSection(cmd *cobra.Command, title, names string) section {
	s := section{title: title}
	for name := range strings.FieldsSeq(names) {
		if f := cmd.Flag(name); f != nil && !f.Hidden {
			s.rows = append(s.rows, flagRow(f))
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
