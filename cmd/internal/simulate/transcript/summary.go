package transcript

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/thr/thr/cmd/internal/busiest"
	"github.com/thr/thr/cmd/internal/simulate/simulation"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
)

const instantLayout = "2006-01-02 15:04:05.999"

// A fact is one row of a run's summary. It is not shown if it has no value. A
// label that starts with a space only tells rows apart.
type fact struct{ label, value string }

// Summary returns runs of the same arrivals side by side.
func Summary(title string, runs []*simulation.Run) string {
	var labels []string
	values := map[string][]string{}
	for i, r := range runs {
		for _, f := range slices.Concat(counts(r), findings(r, len(runs) == 1)) {
			if values[f.label] == nil {
				labels, values[f.label] = append(labels, f.label), slices.Repeat([]string{"-"}, len(runs))
			}
			values[f.label][i] = cmp.Or(f.value, values[f.label][i])
		}
	}
	var out strings.Builder // which never fails
	table := tabwriter.NewWriter(&out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(&out, "%s: %s\n\n", text.Printable(title), arrivals(runs[0]))
	for _, label := range labels {
		row := strings.Join(values[label], "\t")
		if strings.Trim(row, "-\t") != "" {
			_, _ = fmt.Fprintf(table, "%s\t%s\n", when(label[0] != ' ', label), row)
		}
	}
	_ = table.Flush()
	if sustained := Notes(runs, false); len(sustained) > 0 {
		fmt.Fprintf(&out, "\n%s\n", strings.Join(sustained, "\n"))
	}
	return out.String()
}

// Notes returns what the events of runs do not show, as messages. withFindings
// adds those of the first run's summary.
func Notes(runs []*simulation.Run, withFindings bool) (notes []string) {
	for _, r := range runs {
		notes = append(notes, r.Sustained...)
	}
	r := runs[0]
	if !withFindings || !r.Wait && !r.Peaks && len(r.Demand) == 0 {
		return notes
	}
	if r.Wait && r.Denied > 0 {
		notes = append(notes, text.Count(r.Denied, "item")+" would be left, because no wait would help")
	}
	for _, f := range findings(r, true) {
		if f.value != "" && f.label[0] != ' ' {
			notes = append(notes, f.label+": "+f.value)
		}
	}
	return notes
}

func counts(r *simulation.Run) []fact {
	facts := []fact{{"mode", r.ModeName}, {"allowed", share(r.Allowed, r.Arrivals)}}
	if !r.Wait {
		return append(facts, fact{"denied", share(r.Denied, r.Arrivals)})
	}
	return append(facts, fact{"left", when(r.Denied > 0, share(r.Denied, r.Arrivals))}, fact{"delayed", share(r.Delayed, r.Arrivals)})
}

// findings gives more detail for a run that is shown alone.
func findings(r *simulation.Run, alone bool) (facts []fact) {
	add := func(label, value string) { facts = append(facts, fact{label, value}) }
	first := "first denied by "
	if r.Wait && r.Arrivals > 0 {
		first = "first stall on "
		add("finish", r.Finish.Format(instantLayout))
		add("takes", length(r.Length()))
		add("longest wait", length(time.Duration(r.LongestWait))+when(alone && r.Delayed > 0, fmt.Sprintf(" (item %d)", r.LongestItem)))
		add("mean wait", length(time.Duration(r.MeanWait)))
	}
	add("bottleneck", cmp.Or(r.Bottleneck, "none"))
	for _, o := range r.Obstacles {
		add(first+o.Name, when(o.Refusals > 0, fmt.Sprint("item ", o.FirstItem)+when(alone, ", at "+o.FirstAt.Format(instantLayout))))
	}
	for _, o := range r.Obstacles {
		if o.Peak == nil {
			continue
		}
		label := peakLabel(o)
		if slices.ContainsFunc(facts, func(f fact) bool { return f.label == label }) {
			label += ", under " + o.Window.String() // two windows have one period
		}
		times := o.Most / o.Limit
		add(label, peak(o.Peak, when(times > 1, fmt.Sprintf(" (%.2fx)", times)), alone))
	}
	for _, p := range r.Demand {
		add(spanLabel(p)+when(p.PerKey, " per key"), peak(p, "", alone))
	}
	add("keys denied", when(r.DeniedKeys > 0, humanize.Comma(r.DeniedKeys)))
	for i, key := range r.DeniedMost {
		add(cmp.Or(strings.Repeat(" ", i), "denied most"), key.String())
	}
	return facts
}

// when returns s, or nothing if it does not apply.
func when(applies bool, s string) string {
	if applies {
		return s
	}
	return ""
}

func arrivals(r *simulation.Run) string {
	count, from := text.Count(r.Arrivals, "arrival"), r.Start.Format(instantLayout+" MST")
	if r.LastArrival.Equal(r.Start) {
		return count + when(r.Arrivals > 0, " at "+from)
	}
	return fmt.Sprintf("%s in %s from %s", count, length(r.LastArrival.Sub(r.Start)), from)
}

// length keeps more than text.Duration does, since a plan's figures get compared.
func length(d time.Duration) string {
	switch {
	case d >= time.Hour:
		d = d.Round(time.Second)
	case d >= time.Second:
		d = d.Round(time.Millisecond)
	}
	return spec.FormatDuration(d)
}

func share(n, of int64) string {
	// Rounding must not turn some into none, or most into all.
	percent := min(max(100*float64(n)/float64(of), 0.1), 99.9)
	return humanize.Comma(n) + when(0 < n && n < of, fmt.Sprintf(" (%.1f%%)", percent))
}

func peakLabel(o *simulation.Obstacle) string {
	scope := strings.TrimPrefix(o.Name, o.Window.String())
	switch {
	case o.Window.AtOnce:
		return "most at once" + scope
	case o.Window.Ever:
		return strings.TrimSpace(o.Unit+" spent in all") + scope
	}
	return spanLabel(o.Peak) + scope
}

func spanLabel(p *simulation.Peak) string {
	return strings.TrimSpace("most "+p.Unit) + " in any " + spec.FormatDuration(time.Duration(p.Period))
}

func peak(p *simulation.Peak, excess string, withKey bool) string {
	return when(p.Rough, "~") + humanize.Commaf(p.Most) + excess + when(withKey && p.Key != "", ", key "+busiest.Key{Key: p.Key}.Name())
}
