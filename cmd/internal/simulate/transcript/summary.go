package transcript

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/thr/thr/cmd/internal/busiest"
	"github.com/thr/thr/cmd/internal/simulate/simulation"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// A table has a label, then a column for each run.
type table struct {
	runs []*simulation.Run
	rows [][]string
}

// add leaves out a row that is empty for every run, or that says nothing new, as from two windows of one period.
func (t *table) add(label string, of func(*simulation.Run) string) {
	row, filled := []string{label}, false
	for _, r := range t.runs {
		value := of(r)
		row, filled = append(row, cmp.Or(value, "-")), filled || value != ""
	}
	says := func(other []string) bool {
		return slices.EqualFunc(other, row, func(theirs, ours string) bool { return ours == theirs || ours == "-" })
	}
	if filled && (label == "" || !slices.ContainsFunc(t.rows, says)) {
		t.rows = append(t.rows, row)
	}
}

// addObstacles adds a row for each window, and each other cause, that any run met.
// On a stored budget a run has a window twice, if its mode is not the budget's.
func (t *table) addObstacles(label func(*simulation.Obstacle) string, of func(*simulation.Run, *simulation.Obstacle) string) {
	named := func(r *simulation.Run, name string) []*simulation.Obstacle {
		return slices.DeleteFunc(r.Obstacles(), func(o *simulation.Obstacle) bool { return o.Name != name })
	}
	rows := map[string]int{}
	for _, r := range t.runs {
		for _, o := range r.Obstacles() {
			nth := slices.Index(named(r, o.Name), o)
			if nth < rows[o.Name] {
				continue
			}
			rows[o.Name]++
			t.add(label(o), func(r *simulation.Run) string {
				if own := named(r, o.Name); nth < len(own) {
					return of(r, own[nth])
				}
				return ""
			})
		}
	}
}

// Summary writes runs of the same arrivals side by side.
func Summary(out io.Writer, title string, runs []*simulation.Run) error {
	first, alone := runs[0], len(runs) == 1
	t := &table{runs: runs}
	t.add("mode", func(r *simulation.Run) string { return r.Mode.String() })
	t.add("allowed", func(r *simulation.Run) string { return share(r.Allowed, r.Arrivals) })
	if first.Queued {
		t.addWaits(alone)
	} else {
		t.add("denied", func(r *simulation.Run) string { return share(r.Denied, r.Arrivals) })
	}
	t.add("bottleneck", bottleneck)
	verb := "first denied by "
	if first.Queued {
		verb = "first stall on "
	}
	t.addObstacles(func(h *simulation.Obstacle) string { return verb + h.Name }, func(r *simulation.Run, h *simulation.Obstacle) string {
		switch {
		case h.Refusals == 0:
			return ""
		case alone:
			return fmt.Sprintf("item %d, at %s", h.FirstItem, instant(r, h.FirstAt))
		}
		return fmt.Sprintf("item %d", h.FirstItem)
	})
	t.addObstacles(peakLabel, func(_ *simulation.Run, h *simulation.Obstacle) string { return peak(h.Peak, h.Window, alone) })
	for i, p := range first.Demand {
		t.add(demandLabel(p), func(r *simulation.Run) string { return peak(r.Demand[i], nil, alone) })
	}
	t.addDeniedKeys()

	var b strings.Builder
	fmt.Fprintf(&b, "%s: %s\n\n", text.Printable(title), arrivals(first))
	columns := tabwriter.NewWriter(&b, 0, 0, 3, ' ', 0)
	for _, row := range t.rows {
		_, _ = fmt.Fprintln(columns, strings.Join(row, "\t")) // a Builder cannot fail
	}
	_ = columns.Flush()
	if notes := Sustained(runs); len(notes) > 0 {
		fmt.Fprintf(&b, "\n%s\n", strings.Join(notes, "\n"))
	}
	_, err := io.WriteString(out, b.String())
	return err
}

// namedKeys is how many of the keys that were denied most a summary names.
const namedKeys = 5

func deniedKeys(r *simulation.Run) []busiest.Key {
	if r.DeniedKeys == nil {
		return nil
	}
	return r.DeniedKeys.Top(namedKeys)
}

func (t *table) addDeniedKeys() {
	top := map[*simulation.Run][]busiest.Key{}
	t.add("keys denied", func(r *simulation.Run) string {
		if top[r] = deniedKeys(r); len(top[r]) == 0 {
			return ""
		}
		return humanize.Comma(int64(r.DeniedKeys.Len()))
	})
	for i, label := 0, "denied most"; i < namedKeys; i, label = i+1, "" {
		t.add(label, func(r *simulation.Run) string {
			if i < len(top[r]) {
				return top[r][i].String()
			}
			return ""
		})
	}
}

func (t *table) addWaits(alone bool) {
	if slices.ContainsFunc(t.runs, func(r *simulation.Run) bool { return r.Denied > 0 }) {
		t.add("left", func(r *simulation.Run) string { return share(r.Denied, r.Arrivals) })
	}
	t.add("delayed", func(r *simulation.Run) string { return share(r.Delayed, r.Arrivals) })
	if t.runs[0].Arrivals == 0 {
		return
	}
	t.add("finish", func(r *simulation.Run) string { return instant(r, r.Finish) })
	t.add("takes", func(r *simulation.Run) string { return length(r.Length()) })
	t.add("longest wait", func(r *simulation.Run) string {
		if alone && r.Delayed > 0 {
			return fmt.Sprintf("%s (item %d)", length(r.LongestWait), r.LongestItem)
		}
		return length(r.LongestWait)
	})
	t.add("mean wait", func(r *simulation.Run) string { return length(r.MeanWait()) })
}

func arrivals(r *simulation.Run) string {
	count := text.Count(r.Arrivals, "arrival")
	if r.Arrivals == 0 {
		return count
	}
	from := instant(r, r.First) + r.Time(r.First).Format(" MST")
	if r.LastArrival == r.First {
		return count + " at " + from
	}
	return fmt.Sprintf("%s in %s from %s", count, length(time.Duration(r.LastArrival-r.First)), from)
}

func instant(r *simulation.Run, at int64) string { return r.Time(at).Format("2006-01-02 15:04:05.999") }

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
	if n == 0 || n == of {
		return humanize.Comma(n)
	}
	// Rounding must not turn some into none, or most into all.
	percent := min(max(100*float64(n)/float64(of), 0.1), 99.9)
	return fmt.Sprintf("%s (%.1f%%)", humanize.Comma(n), percent)
}

func bottleneck(r *simulation.Run) string {
	if h := r.Bottleneck(); h != nil {
		return h.Name
	}
	return "none"
}

func peakLabel(h *simulation.Obstacle) string {
	if h.Peak == nil {
		return ""
	}
	scope := strings.TrimPrefix(h.Name, h.Window.String())
	switch {
	case h.Window.AtOnce:
		return "most at once" + scope
	case h.Window.Ever:
		return strings.TrimSpace(h.Window.Unit+" spent in all") + scope
	}
	return spanLabel(h.Peak) + scope
}

func spanLabel(p *simulation.Peak) string {
	return strings.TrimSpace("most "+p.Most.Unit) + " in any " + spec.FormatDuration(p.Period)
}

func demandLabel(p *simulation.Peak) string {
	if p.PerKey {
		return spanLabel(p) + " per key"
	}
	return spanLabel(p)
}

// Number writes an amount without its unit.
func Number(c throttle.Cost) string {
	return humanize.Comma(c.Amount) + strings.TrimPrefix(throttle.Cost{Millionths: c.Millionths}.String(), "0")
}

// peak also says how far p is over the limit of w, which may be nil.
func peak(p *simulation.Peak, w *spec.Window, withKey bool) string {
	if p == nil {
		return ""
	}
	most := Number(p.Most)
	if p.Rough {
		most = "~" + most
	}
	if w != nil {
		if times := (float64(p.Most.Amount) + float64(p.Most.Millionths)/1e6) / (float64(w.Count) + float64(w.Millionths)/1e6); times > 1 {
			most += fmt.Sprintf(" (%.2fx)", times)
		}
	}
	if withKey && p.Key != "" {
		most += ", key " + busiest.Key{Key: p.Key}.Name()
	}
	return most
}

// Sustained states the long-run rate of each window that is a bucket.
func Sustained(runs []*simulation.Run) (notes []string) {
	for _, r := range runs {
		for _, h := range r.Windows {
			if r.Mode == throttle.Burst && h.Window.Zone == nil && h.Window.Timed() {
				notes = append(notes, text.Sustained(*h.Window))
			}
		}
	}
	return notes
}

// Findings returns what a list of events does not show, as messages.
func Findings(r *simulation.Run) (notes []string) {
	if r.Queued && r.Arrivals > 0 {
		notes = append(notes, fmt.Sprintf("finish at %s, after %s; longest wait %s; bottleneck %s",
			instant(r, r.Finish), length(r.Length()), length(r.LongestWait), bottleneck(r)))
	}
	if r.Queued && r.Denied > 0 {
		notes = append(notes, text.Count(r.Denied, "item")+" would be left, because no wait would help")
	}
	for _, h := range r.Obstacles() {
		if r.Queued && h.Refusals > 0 {
			notes = append(notes, fmt.Sprintf("first stall on %s: item %d, at %s", h.Name, h.FirstItem, instant(r, h.FirstAt)))
		}
		if h.Peak != nil {
			notes = append(notes, peakLabel(h)+": "+peak(h.Peak, h.Window, true))
		}
	}
	for _, p := range r.Demand {
		notes = append(notes, demandLabel(p)+": "+peak(p, nil, true))
	}
	return notes
}
