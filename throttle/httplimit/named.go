package httplimit

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/thr/thr/throttle"
)

// A role is what one header of a family tells.
type role int

const (
	roleRemaining role = iota
	roleResetAfter
	roleReset
	roleUsed
	rolePolicy
	roleMillis
	roleSeconds
	roleResource
	roleLimit
	roleCount
)

// roleWords is in order of precedence, since "limit" also occurs in family names.
var roleWords = [...]struct {
	word string
	role role
}{
	{"-remaining-", roleRemaining}, {"-reset-after-", roleResetAfter}, {"-reset-", roleReset},
	{"-used-", roleUsed}, {"-usage-", roleUsed}, {"-count-", roleUsed}, {"-observed-", roleUsed},
	{"-policy-", rolePolicy}, {"-interval-milliseconds-", roleMillis}, {"-interval-seconds-", roleSeconds},
	{"-resource-", roleResource}, {"-bucket-", roleResource}, {"-max-", roleLimit}, {"-limit-", roleLimit},
}

// A family is the headers whose names differ only in their role, such as
// X-RateLimit-Limit-Tokens and X-RateLimit-Remaining-Tokens.
type family struct {
	name   string // between dashes
	values [roleCount]string
}

func namedQuotas(h http.Header, names []string, now, date time.Time) []throttle.Quota {
	var families []family
	for _, header := range names {
		name := strings.Replace("-"+strings.ToLower(header)+"-", "rate-limit", "ratelimit", 1)
		if !aboutRate(name) {
			continue
		}
		name, r := splitRole(name)
		i := slices.IndexFunc(families, func(f family) bool { return f.name == name })
		if i < 0 {
			i = len(families)
			families = append(families, family{name: name})
		}
		if value := &families[i].values[r]; *value == "" {
			*value = strings.Join(h[header], ",")
		}
	}
	var quotas []throttle.Quota
	for i := range families {
		// A bucket's rate comes from its reset, which is better too long than too short.
		if f := &families[i]; refills(f.name) {
			quotas = append(quotas, f.quotas(date)...)
		} else {
			quotas = append(quotas, f.quotas(now)...)
		}
	}
	return quotas
}

// refills reports whether a family of headers is known to describe a bucket,
// whose reset is when it is full again: Anthropic's, Linear's and OpenAI's.
func refills(family string) bool {
	return strings.Contains(family, "-anthropic-") ||
		strings.HasSuffix(family, "-requests-") || strings.HasSuffix(family, "-tokens-") || strings.HasSuffix(family, "-complexity-")
}

// aboutRate leaves out limits on pages, sizes and concurrency, and those that are not enforced.
func aboutRate(name string) bool {
	has := func(word string) bool { return strings.Contains(name, word) }
	return slices.ContainsFunc([]string{"ratelimit", "-call-limit-", "-user-limit-", "-app-limit-", "-requestlimit-"}, has) &&
		!slices.ContainsFunc([]string{"concurren", "-secondly-", "-beta-"}, has)
}

func splitRole(name string) (string, role) {
	for _, w := range roleWords {
		if i := strings.LastIndex(name, w.word); i >= 0 {
			return name[:i] + name[i+len(w.word)-1:], w.role
		}
	}
	return name, roleLimit
}

// spread divides a header that holds a whole quota among the roles.
func (f *family) spread() {
	v := &f.values
	if used, size, ok := strings.Cut(v[roleLimit], "/"); ok {
		v[roleUsed], v[roleLimit] = used, size
	}
	if !strings.Contains(v[roleLimit], "remaining") {
		return
	}
	p := pairs(v[roleLimit])
	v[roleLimit], v[roleRemaining], v[roleReset] = cmp.Or(p["limit"], p["total"]), p["remaining"], cmp.Or(p["reset"], p["resets"])
}

func (f *family) quotas(now time.Time) []throttle.Quota {
	f.spread()
	v := &f.values
	limits, remaining, used := amounts(v[roleLimit]), amounts(v[roleRemaining]), amounts(v[roleUsed])
	n := cmp.Or(len(remaining), len(used))
	resets := []string{cmp.Or(v[roleResetAfter], v[roleReset])}
	if n > 1 {
		resets = strings.Split(resets[0], ",")
	}
	var quotas []throttle.Quota
	for i := range n {
		left, spent := at(remaining, i), at(used, i)
		window := cmp.Or(left.window, spent.window)
		limit := at(limits, i)
		if j := slices.IndexFunc(limits, func(a amount) bool { return a.window == window }); window > 0 && j >= 0 {
			limit = limits[j]
		}
		q := throttle.Quota{Name: f.label(i), Unit: f.unit(), Limit: limit.n, Remaining: max(left.n, 0), Reset: timeUntil(at(resets, i), now)}
		q.Refills, q.Routed = refills(f.name), v[roleResource] != ""
		switch {
		case limit.ok && (limit.n < 0 || limit.n == 0 && n > 1):
			continue // no limit
		case left.ok && !limit.ok && spent.ok:
			q.Limit = q.Remaining + max(spent.n, 0)
		case left.ok && !limit.ok && left.n >= 0:
			q.Limit = throttle.Unknown
		case !left.ok && limit.ok && spent.ok:
			q.Remaining = max(limit.n-max(spent.n, 0), 0)
		case !left.ok || !limit.ok:
			continue
		}
		q.Window = cmp.Or(window, limit.window, f.window(limits, q.Limit))
		if n == 2 && !left.ok && q.Window == 0 && q.Reset == throttle.Unknown {
			// A bare pair of usages is a quarter of an hour and a day, by the clock.
			period := [...]time.Duration{15 * time.Minute, 24 * time.Hour}[i]
			q.Reset = now.Truncate(period).Add(period).Sub(now)
		}
		quotas = append(quotas, q)
	}
	return quotas
}

func (f *family) label(i int) string {
	label := strings.TrimPrefix(strings.Trim(f.name, "-"), "x-")
	if resource := strings.TrimSpace(f.values[roleResource]); resource != "" {
		label += ":" + resource[:min(len(resource), 64)]
	}
	if i > 0 {
		label += ":" + strconv.Itoa(i+1)
	}
	return label
}

func (f *family) unit() string {
	for _, unit := range [...]string{"input-tokens", "output-tokens", "tokens", "complexity", "points", "cost", "bytes"} {
		if strings.Contains(f.name, "-"+unit+"-") {
			return unit
		}
	}
	return ""
}

// window finds a quota's length in a policy, an interval header or the name.
func (f *family) window(limits []amount, limit int64) time.Duration {
	for _, policy := range append(amounts(f.values[rolePolicy]), limits...) {
		if policy.n == limit && policy.window > 0 {
			return policy.window
		}
	}
	for _, named := range [...]struct {
		word   string
		length time.Duration
	}{{"-second-", time.Second}, {"-minute-", time.Minute}, {"-hour-", time.Hour}, {"-day-", 24 * time.Hour}, {"-24hour-", 24 * time.Hour}} {
		if strings.Contains(f.name, named.word) {
			return named.length
		}
	}
	millis, _ := decimal(f.values[roleMillis])
	return cmp.Or(max(seconds(millis/1000), 0), windowOf(f.values[roleSeconds]))
}

// An amount is one member of a list: "80", "80;w=60" or "80:60".
type amount struct {
	n      int64
	ok     bool
	window time.Duration
}

func amounts(text string) []amount {
	if text == "" {
		return nil
	}
	const most = 8
	var list []amount
	for member := range strings.SplitSeq(text, ",") {
		member, params, hasParams := strings.Cut(member, ";")
		member, window, _ := strings.Cut(member, ":")
		if hasParams {
			p := pairs(params)
			window = cmp.Or(p["w"], p["window"])
		}
		n, ok := count(member)
		list = append(list, amount{n, ok, windowOf(window)})
		if len(list) == most {
			break
		}
	}
	return list
}

func at[T any](list []T, i int) (member T) {
	if i < len(list) {
		return list[i]
	}
	return member
}
