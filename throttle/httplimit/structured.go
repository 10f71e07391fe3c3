package httplimit

import (
	"crypto/sha256"
	"fmt"
	"net/http"

	"github.com/dunglas/httpsfv"

	"github.com/thr/thr/throttle"
)

// structuredQuotas reads the named policies of the IETF drafts from -08 on.
func structuredQuotas(h http.Header) []throttle.Quota {
	var quotas []throttle.Quota
	policies := namedItems(h.Values("Ratelimit-Policy"))
	for _, item := range namedItems(h.Values("Ratelimit")) {
		remaining, ok := parameter(item.params, "r", "a")
		if !ok {
			continue
		}
		q := throttle.Quota{Name: item.name, Limit: throttle.Unknown, Remaining: max(int64(remaining), 0), Reset: throttle.Unknown}
		if reset, ok := parameter(item.params, "t", "w"); ok {
			q.Reset = seconds(reset)
		}
		if value, _ := item.params.Get("pk"); value != nil {
			// A partition key may name a user, so only its hash is kept.
			sum := sha256.Sum256(fmt.Append(nil, value))
			q.Name, q.Routed = fmt.Sprintf("%s:%x", q.Name, sum[:3]), true
		}
		for _, policy := range policies {
			if policy.name == item.name {
				applyPolicy(&q, policy.params)
			}
		}
		if q.Unit != "concurrent-requests" {
			quotas = append(quotas, q)
		}
	}
	return quotas
}

func applyPolicy(q *throttle.Quota, params *httpsfv.Params) {
	if limit, ok := parameter(params, "q"); ok && limit >= 0 {
		q.Limit = int64(limit)
	}
	window, _ := parameter(params, "w")
	q.Window = max(seconds(window), 0)
	if value, _ := params.Get("qu"); value == "content-bytes" {
		q.Unit = "bytes"
	} else if value != "requests" {
		q.Unit, _ = value.(string)
	}
}

type namedItem struct {
	name   string
	params *httpsfv.Params
}

func namedItems(lines []string) []namedItem {
	if len(lines) == 0 {
		return nil
	}
	members, _ := httpsfv.UnmarshalList(lines) // a malformed field is to be ignored
	var items []namedItem
	for _, member := range members {
		item, _ := member.(httpsfv.Item)
		switch name := item.Value.(type) {
		case string:
			items = append(items, namedItem{name, item.Params})
		case httpsfv.Token:
			items = append(items, namedItem{string(name), item.Params})
		}
	}
	return items
}

// parameter returns the first of the named parameters that is a number.
func parameter(params *httpsfv.Params, names ...string) (float64, bool) {
	for _, name := range names {
		value, _ := params.Get(name)
		switch n := value.(type) {
		case int64:
			return float64(n), true
		case float64:
			return n, true
		}
	}
	return 0, false
}
