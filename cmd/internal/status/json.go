package status

import (
	"cmp"
	"encoding/json"
	"io"
	"time"

	"github.com/thr/thr/cmd/internal/record"
	"github.com/thr/thr/throttle"
)

type budgetJSON struct {
	Name        string       `json:"name"`
	Spec        string       `json:"spec"`
	Total       string       `json:"total,omitempty"`
	PerKey      string       `json:"per_key,omitempty"`
	Set         bool         `json:"set"`
	Burst       int64        `json:"burst,omitempty"`
	Mode        string       `json:"mode"`
	Pressure    string       `json:"pressure"`
	At          time.Time    `json:"at"`
	NextAt      time.Time    `json:"next_at,omitzero"`
	PausedUntil time.Time    `json:"paused_until,omitzero"`
	Windows     []windowJSON `json:"windows"`
	Keys        int64        `json:"keys"`
	Busiest     []keyJSON    `json:"busiest,omitempty"`
	Hosts       []hostJSON   `json:"hosts,omitempty"`
	Waiters     int          `json:"waiters"`
	Open        []grantJSON  `json:"open,omitempty"`
	Store       string       `json:"store"`
}

type windowJSON struct {
	Window    string      `json:"window"`
	Limit     json.Number `json:"limit"`
	Used      json.Number `json:"used"`
	Remaining json.Number `json:"remaining"`
	NextAt    time.Time   `json:"next_at,omitzero"`
	ResetAt   time.Time   `json:"reset_at,omitzero"`
	PerKey    bool        `json:"per_key,omitempty"`
}

type keyJSON struct {
	Key     string       `json:"key"`
	NextAt  time.Time    `json:"next_at,omitzero"`
	Windows []windowJSON `json:"windows"`
}

type grantJSON struct {
	Holder   string                 `json:"holder"`
	Since    time.Time              `json:"since"`
	Place    bool                   `json:"place"`
	Reserved map[string]json.Number `json:"reserved,omitempty"`
}

type hostJSON struct {
	Host        string      `json:"host"`
	Credential  string      `json:"credential,omitempty"`
	Key         string      `json:"key,omitempty"`
	PausedUntil time.Time   `json:"paused_until,omitzero"`
	Reason      string      `json:"reason,omitempty"`
	Rate        float64     `json:"learned_per_second,omitempty"`
	AtOnce      int64       `json:"learned_at_once,omitempty"`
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
		Name: name, Spec: s.Policy.Spec.String(), PerKey: s.Policy.PerKey.String(), Set: s.Policy.Origin == throttle.Set,
		Burst: s.Policy.Burst, Waiters: s.Waiters, Mode: s.Policy.Mode.String(),
		Pressure: s.Pressure.String(), At: s.At.UTC(), NextAt: s.NextAt.UTC(), PausedUntil: s.PausedUntil.UTC(),
		Windows: windowsJSON(s.Windows), Keys: s.Keys, Store: store,
	}
	if !b.Set && b.PerKey != "" {
		// A remembered limit is shown as its callers write it: SPEC --by KEY --total TOTAL.
		if b.Spec, b.Total, b.PerKey = b.PerKey, b.Spec, ""; s.Policy.Spec.Unlimited {
			b.Total = ""
		}
	}
	for _, g := range s.Open {
		grant := grantJSON{g.Holder, g.Since.UTC(), g.Place, map[string]json.Number{}}
		for _, c := range g.Reserved {
			grant.Reserved[cmp.Or(c.Unit, "events")] = record.Number(c)
		}
		b.Open = append(b.Open, grant)
	}
	for _, k := range s.Busiest {
		b.Busiest = append(b.Busiest, keyJSON{k.Key, k.NextAt.UTC(), windowsJSON(k.Windows)})
	}
	for _, h := range s.Hosts {
		host := hostJSON{h.Host, h.Credential, h.Key, h.Until.UTC(), h.Reason, h.Rate, h.AtOnce, []quotaJSON{}}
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
		list[i] = windowJSON{w.Window.String(), record.Number(w.Capacity), record.Number(w.Spent), record.Number(remaining(w)), w.NextAt.UTC(), w.ResetAt.UTC(), w.PerKey}
	}
	return list
}
