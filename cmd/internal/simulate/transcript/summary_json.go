package transcript

import (
	"encoding/json"
	"io"
	"time"

	"github.com/thr/thr/cmd/internal/simulate/simulation"
)

type runJSON struct {
	Mode        string     `json:"mode"`
	Arrivals    int64      `json:"arrivals"`
	Allowed     int64      `json:"allowed"`
	Denied      int64      `json:"denied"`
	Delayed     int64      `json:"delayed"`
	Start       time.Time  `json:"start,omitzero"`
	Finish      time.Time  `json:"finish,omitzero"`
	LongestWait float64    `json:"longest_wait_seconds"`
	MeanWait    float64    `json:"mean_wait_seconds"`
	Bottleneck  string     `json:"bottleneck,omitempty"`
	Windows     []holdJSON `json:"windows"`
	Sustained   []string   `json:"sustained,omitempty"`
}

type holdJSON struct {
	Window    string    `json:"window"`
	Limit     int64     `json:"limit,omitempty"`
	Peak      *int64    `json:"peak,omitempty"`
	Rough     bool      `json:"peak_is_rough,omitempty"`
	Refusals  int64     `json:"refusals"`
	FirstItem int64     `json:"first_item,omitempty"`
	FirstAt   time.Time `json:"first_at,omitzero"`
}

// SummaryJSON writes an object for each run, a line each.
func SummaryJSON(out io.Writer, runs []*simulation.Run) error {
	for i, r := range runs {
		j := runJSON{
			Mode: r.Mode.String(), Arrivals: r.Arrivals, Allowed: r.Allowed, Denied: r.Denied, Delayed: r.Delayed,
			LongestWait: r.LongestWait.Seconds(), MeanWait: r.MeanWait().Seconds(),
			Windows: []holdJSON{}, Sustained: Sustained(runs[i : i+1]),
		}
		if r.Arrivals > 0 {
			j.Start, j.Finish = r.Time(r.First), r.Time(r.Finish)
		}
		if h := r.Bottleneck(); h != nil {
			j.Bottleneck = h.Name
		}
		for _, h := range r.Holds() {
			w := holdJSON{Window: h.Name, Refusals: h.Refusals, FirstItem: h.FirstItem}
			if h.Peak != nil {
				w.Limit, w.Peak, w.Rough = h.Window.Count, &h.Peak.Most, h.Peak.Rough
			}
			if h.Refusals > 0 {
				w.FirstAt = r.Time(h.FirstAt)
			}
			j.Windows = append(j.Windows, w)
		}
		if err := json.NewEncoder(out).Encode(j); err != nil {
			return err
		}
	}
	return nil
}
