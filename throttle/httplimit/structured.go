package httplimit

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/thr/thr/throttle"
)

// structuredUnits renames the units of the IETF drafts.
var structuredUnits = strings.NewReplacer("content-bytes", "bytes", "requests", "")

// structuredQuotas reads the named policies of the IETF drafts from -08 on.
func structuredQuotas(h http.Header, now time.Time) (quotas []throttle.Quota) {
	policies := membersOf(h["Ratelimit-Policy"])
	for _, m := range membersOf(h["Ratelimit"]) {
		policy := at(policies, slices.IndexFunc(policies, func(p member) bool { return p.name == m.name })).params
		remaining, stated := count(cmp.Or(m.params["r"], m.params["a"]))
		if !stated || policy["qu"] == "concurrent-requests" {
			continue
		}
		q := throttle.Quota{
			Name: m.name, Unit: structuredUnits.Replace(policy["qu"]), Limit: throttle.Unknown, Remaining: max(remaining, 0),
			Reset: timeUntil(cmp.Or(m.params["t"], m.params["w"]), now), Window: windowOf(policy["w"]),
		}
		if limit, stated := count(policy["q"]); stated {
			q.Limit = limit
		}
		if key := m.params["pk"]; key != "" {
			// A partition key may name a user, so only its hash is kept.
			q.Name, q.Routed = fmt.Sprintf("%s:%.3x", q.Name, sha256.Sum256([]byte(key))), true
		}
		quotas = append(quotas, q)
	}
	return quotas
}

// A member of a structured list has a name, and parameters as text.
type member struct {
	name   string
	params map[string]string
}

func membersOf(lines []string) (members []member) {
	if lines == nil {
		return nil
	}
	list, _ := httpsfv.UnmarshalList(lines) // a malformed field is to be ignored
	for _, listed := range list {
		item, ok := listed.(httpsfv.Item)
		if !ok {
			continue
		}
		m := member{fmt.Sprint(item.Value), map[string]string{}}
		for _, name := range item.Params.Names() {
			value, _ := item.Params.Get(name)
			m.params[name] = fmt.Sprint(value)
		}
		members = append(members, m)
	}
	return members
}
