package transcript

import (
	"encoding/json"
	"io"
	"time"

	"github.com/thr/thr/cmd/internal/busiest"
	"github.com/thr/thr/cmd/internal/record"
	"github.com/thr/thr/cmd/internal/simulate/simulation"
	"github.com/thr/thr/throttle"
)

type runJSON struct {
	Mode        string         `json:"mode"`
	Arrivals    int64          `json:"arrivals"`
	Allowed     int64          `json:"allowed"`
	Denied      int64          `json:"denied"`
	Delayed     int64          `json:"delayed"`
	Start       time.Time      `json:"start,omitzero"`
	Finish      time.Time      `json:"finish,omitzero"`
	LongestWait float64        `json:"longest_wait_seconds"`
	MeanWait    float64        `json:"mean_wait_seconds"`
	Bottleneck  string         `json:"bottleneck,omitempty"`
	Windows     []obstacleJSON `json:"windows"`
	Sustained   []string       `json:"sustained,omitempty"`
	Peaks       []peakJSON     `json:"peaks,omitempty"`
	DeniedMost  []busiest.Key  `json:"denied_most,omitempty"`
}

type peakJSON struct {
	Period float64     `json:"period_seconds"`
	Unit   string      `json:"unit,omitempty"`
	PerKey bool        `json:"per_key,omitempty"`
	Key    string      `json:"key,omitempty"`
	Peak   json.Number `json:"peak"`
	Rough  bool        `json:"peak_is_rough,omitempty"`
}

type obstacleJSON struct {
	Window    string      `json:"window"`
	Limit     json.Number `json:"limit,omitempty"`
	Peak      json.Number `json:"peak,omitempty"`
	Rough     bool        `json:"peak_is_rough,omitempty"`
	Refusals  int64       `json:"refusals"`
	FirstItem int64       `json:"first_item,omitempty"`
	FirstAt   time.Time   `json:"first_at,omitzero"`
}

// SummaryJSON writes an object for each run, a line each.
func SummaryJSON(out io.Writer, runs []*simulation.Run) error {
	for i, r := range runs {
		j := runJSON{
			Mode: r.Mode.String(), Arrivals: r.Arrivals, Allowed: r.Allowed, Denied: r.Denied, Delayed: r.Delayed,
			LongestWait: r.LongestWait.Seconds(), MeanWait: r.MeanWait().Seconds(),
			Windows: []obstacleJSON{}, Sustained: Sustained(runs[i : i+1]), DeniedMost: deniedKeys(r),
		}
		if r.Arrivals > 0 {
			j.Start, j.Finish = r.Time(r.First), r.Time(r.Finish)
		}
		if h := r.Bottleneck(); h != nil {
			j.Bottleneck = h.Name
		}
		for _, h := range r.Obstacles() {
			w := obstacleJSON{Window: h.Name, Refusals: h.Refusals, FirstItem: h.FirstItem}
			if h.Peak != nil {
				w.Limit, w.Peak, w.Rough = record.Number(throttle.Cost{Amount: h.Window.Count, Millionths: h.Window.Millionths}), record.Number(h.Peak.Most), h.Peak.Rough
			}
			if h.Refusals > 0 {
				w.FirstAt = r.Time(h.FirstAt)
			}
			j.Windows = append(j.Windows, w)
		}
		for _, p := range r.Demand {
			j.Peaks = append(j.Peaks, peakJSON{p.Period.Seconds(), p.Most.Unit, p.PerKey, p.Key, record.Number(p.Most), p.Rough})
		}
		if err := json.NewEncoder(out).Encode(j); err != nil {
			return err
		}
	}
	return nil
}
