package status

import (
	"io"
	"time"

	"github.com/thr/thr/cmd/internal/record"
	"github.com/thr/thr/throttle"
)

type budgetJSON struct {
	Name        string       `json:"name"`
	Spec        string       `json:"spec"`
	Total       string       `json:"total,omitempty"`
	Mode        string       `json:"mode"`
	Pressure    string       `json:"pressure"`
	At          time.Time    `json:"at"`
	NextAt      time.Time    `json:"next_at"`
	PausedUntil time.Time    `json:"paused_until,omitzero"`
	Windows     []windowJSON `json:"windows"`
	Keys        int64        `json:"keys"`
	Busiest     []keyJSON    `json:"busiest,omitempty"`
	Hosts       []hostJSON   `json:"hosts,omitempty"`
	Store       string       `json:"store"`
}

type windowJSON struct {
	Window    string    `json:"window"`
	Limit     int64     `json:"limit"`
	Used      int64     `json:"used"`
	Remaining int64     `json:"remaining"`
	NextAt    time.Time `json:"next_at"`
	ResetAt   time.Time `json:"reset_at"`
	PerKey    bool      `json:"per_key,omitempty"`
}

type keyJSON struct {
	Key     string       `json:"key"`
	NextAt  time.Time    `json:"next_at"`
	Windows []windowJSON `json:"windows"`
}

type hostJSON struct {
	Host        string      `json:"host"`
	PausedUntil time.Time   `json:"paused_until,omitzero"`
	Quotas      []quotaJSON `json:"quotas"`
}

type quotaJSON struct {
	Name      string    `json:"name"`
	Limit     *int64    `json:"limit"`
	Remaining int64     `json:"remaining"`
	ResetAt   time.Time `json:"reset_at"`
}

// WriteJSON writes a budget's status as one line.
func WriteJSON(out io.Writer, name, store string, s *throttle.Status) error {
	b := budgetJSON{
		Name: name, Spec: s.Policy.Spec.String(), Total: "", Mode: s.Policy.Mode.String(),
		Pressure: s.Pressure.String(), At: s.At.UTC(), NextAt: s.NextAt.UTC(), PausedUntil: s.PausedUntil.UTC(),
		Windows: windowsJSON(s.Windows), Keys: s.Keys, Store: store,
	}
	for _, k := range s.Busiest {
		b.Busiest = append(b.Busiest, keyJSON{k.Key, k.NextAt.UTC(), windowsJSON(k.Windows)})
	}
	for _, h := range s.Hosts {
		host := hostJSON{h.Host, h.Until.UTC(), []quotaJSON{}}
		for _, q := range h.Quotas {
			quota := quotaJSON{Name: q.Name, Remaining: q.Remaining, ResetAt: s.At.Add(q.Reset).UTC()}
			if q.Limit != throttle.Unknown {
				quota.Limit = &q.Limit
			}
			host.Quotas = append(host.Quotas, quota)
		}
		b.Hosts = append(b.Hosts, host)
	}
	return record.Write(out, b)
}

func windowsJSON(windows []throttle.WindowStatus) []windowJSON {
	list := make([]windowJSON, len(windows))
	for i, w := range windows {
		list[i] = windowJSON{w.Window.String(), w.Window.Count, w.Used, w.Remaining, w.NextAt.UTC(), w.ResetAt.UTC(), w.PerKey}
	}
	return list
}
