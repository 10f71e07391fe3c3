package status

import (
	"cmp"
	"encoding/json"
	"io"
	"time"

	"github.com/thr/thr/cmd/internal/record"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
)

type budgetJSON struct {
	Name        string         `json:"name"`
	Spec        string         `json:"spec"`
	Total       string         `json:"total,omitempty"`
	PerKey      string         `json:"per_key,omitempty"`
	Set         bool           `json:"set"`
	Burst       int64          `json:"burst,omitempty"`
	Mode        string         `json:"mode"`
	Prices      []string       `json:"prices,omitempty"`
	KeyLimits   []keyLimitJSON `json:"key_limits,omitempty"`
	Pressure    string         `json:"pressure"`
	At          time.Time      `json:"at"`
	NextAt      time.Time      `json:"next_at,omitzero"`
	HeldBy      string         `json:"held_by,omitempty"`
	PausedUntil time.Time      `json:"paused_until,omitzero"`
	Windows     []windowJSON   `json:"windows"`
	Keys        int64          `json:"keys"`
	Busiest     []keyJSON      `json:"busiest,omitempty"`
	Hosts       []hostJSON     `json:"hosts,omitempty"`
	Waiters     int            `json:"waiters"`
	Waiting     []waiterJSON   `json:"waiting,omitempty"`
	Open        []grantJSON    `json:"open,omitempty"`
	Store       string         `json:"store"`
	StoreRisk   string         `json:"store_risk,omitempty"`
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

type keyLimitJSON struct {
	Key   string `json:"key"`
	Spec  string `json:"spec"`
	Mode  string `json:"mode"`
	Burst int64  `json:"burst,omitempty"`
}

type keyJSON struct {
	Key     string       `json:"key"`
	NextAt  time.Time    `json:"next_at,omitzero"`
	HeldBy  string       `json:"held_by,omitempty"`
	Windows []windowJSON `json:"windows"`
	Spent   byUnit       `json:"spent,omitempty"`
	Dropped int64        `json:"dropped,omitempty"`
}

type waiterJSON struct {
	Holder  string    `json:"holder"`
	Key     string    `json:"key,omitempty"`
	Cost    byUnit    `json:"cost"`
	Since   time.Time `json:"since"`
	HeldBy  string    `json:"held_by"`
	Window  string    `json:"window,omitempty"`
	Reserve bool      `json:"reserve,omitempty"`
}

type byUnit map[string]json.Number

func costsJSON(costs []throttle.Cost) byUnit {
	amounts := byUnit{}
	for _, c := range costs {
		amounts[cmp.Or(c.Unit, "events")] = record.Number(c)
	}
	return amounts
}

type grantJSON struct {
	Holder   string    `json:"holder"`
	Since    time.Time `json:"since"`
	Place    bool      `json:"place"`
	Reserved byUnit    `json:"reserved,omitempty"`
}

type hostJSON struct {
	Host        string      `json:"host"`
	Credential  string      `json:"credential,omitempty"`
	Key         string      `json:"key,omitempty"`
	PausedUntil time.Time   `json:"paused_until,omitzero"`
	Reason      string      `json:"reason,omitempty"`
	Learned     string      `json:"learned,omitempty"`
	Mode        string      `json:"learned_mode,omitempty"`
	Burst       int64       `json:"learned_burst,omitempty"`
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
func WriteJSON(out io.Writer, budget *throttle.Budget, risk string, s *throttle.Status) error {
	b := budgetJSON{
		Name: budget.Name, Spec: s.Policy.Spec.String(), PerKey: s.Policy.PerKey.String(), Set: s.Policy.Origin == throttle.Set,
		Burst: s.Policy.Burst, Waiters: s.Waiters, Mode: s.Policy.Mode.String(),
		Pressure: s.Pressure.String(), At: s.At.UTC(), NextAt: s.NextAt.UTC(), PausedUntil: s.PausedUntil.UTC(),
		Windows: windowsJSON(s.Windows), Keys: s.Keys, Store: budget.Store.String(), StoreRisk: risk, HeldBy: text.Causes[s.HeldBy].Name, Prices: s.Policy.Prices,
	}
	if !b.Set && b.PerKey != "" {
		// A remembered limit is shown as its callers write it: SPEC --by KEY --total TOTAL.
		b.Spec, b.Total, b.PerKey = b.PerKey, b.Spec, ""
		if s.Policy.Spec.Unlimited {
			b.Total = ""
		}
	}
	for _, g := range s.Open {
		b.Open = append(b.Open, grantJSON{g.Holder, g.Since.UTC(), g.Place, costsJSON(g.Reserved)})
	}
	for _, w := range s.Waiting {
		b.Waiting = append(b.Waiting, waiterJSON{w.Holder, w.Key, costsJSON(w.Costs), w.Since.UTC(), text.Causes[w.HeldBy].Name, w.Window, w.Reserve})
	}
	for _, k := range s.KeyLimits {
		b.KeyLimits = append(b.KeyLimits, keyLimitJSON{k.Key, k.Limit.PerKey.String(), k.Limit.Mode.String(), k.Limit.Burst})
	}
	for _, k := range s.Busiest {
		b.Busiest = append(b.Busiest, keyJSON{k.Key, k.NextAt.UTC(), text.Causes[k.HeldBy].Name, windowsJSON(k.Windows), costsJSON(k.Spent), k.Dropped})
	}
	for _, h := range s.Hosts {
		host := hostJSON{h.Host, h.Credential, h.Key, h.Until.UTC(), h.Reason, h.Learned, h.LearnedMode, h.LearnedBurst, h.Rate, h.AtOnce, []quotaJSON{}}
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
