package httplimit

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// roles are what one header of a family can tell, each with the words for it. They are
// in order of precedence, since "limit" also occurs in family names.
var roles = [][]string{
	{"remaining"}, {"reset-after"}, {"reset"}, {"usage", "count", "observed", "used"}, {"policy"},
	{"interval-milliseconds"}, {"interval-seconds"}, {"bucket", "resource"}, {"max", "limit"},
}

var (
	// A name is about rate, unless it is a limit on concurrency or one that is not enforced.
	aboutRate, notAboutRate = regexp.MustCompile(`ratelimit|-(call-|user-|app-|request)limit-`), regexp.MustCompile(`concurren|-secondly-|-beta-`)
	// refills matches the families that are known to describe a bucket, whose reset
	// is when it is full again: Anthropic's, Linear's and OpenAI's.
	refills = regexp.MustCompile(`-anthropic-|-(requests|tokens|complexity)-$`)

	unitWord, periodWord = regexp.MustCompile(`-(input-tokens|output-tokens|tokens|complexity|points|cost|bytes)-`), regexp.MustCompile(`-(second|minute|hour|day|24hour)-`)
	periods              = map[string]time.Duration{"-second-": time.Second, "-minute-": time.Minute, "-hour-": time.Hour, "-day-": spec.Day, "-24hour-": spec.Day}
)

// A family is the headers whose names differ only in their role, such as X-RateLimit-Limit-Tokens
// and X-RateLimit-Remaining-Tokens. It holds their values by the last word for each role.
type family map[string]string

func namedQuotas(h http.Header, headers []string, now, date time.Time) (quotas []throttle.Quota) {
	var names []string // each between dashes
	families := map[string]family{}
	for _, header := range headers {
		name := strings.Replace("-"+strings.ToLower(header)+"-", "rate-limit", "ratelimit", 1)
		if !aboutRate.MatchString(name) || notAboutRate.MatchString(name) {
			continue
		}
		name, role := splitRole(name)
		if families[name] == nil {
			names, families[name] = append(names, name), family{}
		}
		families[name][role] = cmp.Or(families[name][role], strings.Join(h[header], ","))
	}
	for _, name := range names {
		from := now
		if refills.MatchString(name) {
			from = date // a bucket's rate comes from its reset, which is better too long than too short
		}
		quotas = append(quotas, families[name].quotas(name, from)...)
	}
	return quotas
}

func splitRole(name string) (rest, role string) {
	for _, words := range roles {
		for _, word := range words {
			if i := strings.LastIndex(name, "-"+word+"-"); i >= 0 {
				return name[:i] + name[i+1+len(word):], words[len(words)-1]
			}
		}
	}
	return name, "limit"
}

// spread divides a header that holds a whole quota among the roles.
func (f family) spread() {
	if used, size, ok := strings.Cut(f["limit"], "/"); ok {
		f["used"], f["limit"] = used, size
	}
	if p := pairs(f["limit"]); p["remaining"] != "" {
		f["limit"], f["remaining"], f["reset"] = cmp.Or(p["limit"], p["total"]), p["remaining"], cmp.Or(p["reset"], p["resets"])
	}
}

func (f family) quotas(name string, now time.Time) (quotas []throttle.Quota) {
	f.spread()
	limits, remaining, used := amounts(f["limit"]), amounts(f["remaining"]), amounts(f["used"])
	n := cmp.Or(len(remaining), len(used))
	resets := []string{cmp.Or(f["reset-after"], f["reset"])}
	if n > 1 {
		resets = strings.Split(resets[0], ",")
	}
	label, resource := strings.TrimPrefix(strings.Trim(name, "-"), "x-"), strings.TrimSpace(f["resource"])
	if resource != "" {
		label += fmt.Sprintf(":%.64s", resource)
	}
	for i := range n {
		left, spent, limit := at(remaining, i), at(used, i), at(limits, i)
		window := cmp.Or(left.window, spent.window)
		if j := slices.IndexFunc(limits, func(a amount) bool { return a.window == window }); window > 0 && j >= 0 {
			limit = limits[j]
		}
		q := throttle.Quota{
			Name: label, Unit: strings.Trim(unitWord.FindString(name), "-"), Refills: refills.MatchString(name), Routed: resource != "",
			Limit: limit.n, Remaining: max(left.n, 0), Reset: timeUntil(at(resets, i), now),
		}
		if i > 0 {
			q.Name += fmt.Sprint(":", i+1)
		}
		switch {
		case limit.ok && (limit.n < 0 || limit.n == 0 && n > 1):
			continue // no limit
		case left.ok && limit.ok:
		case left.ok && spent.ok:
			q.Limit = q.Remaining + max(spent.n, 0)
		case left.ok && left.n >= 0:
			q.Limit = throttle.Unknown
		case limit.ok && spent.ok:
			q.Remaining = max(limit.n-max(spent.n, 0), 0)
		default:
			continue
		}
		policies := append(amounts(f["policy"]), limits...)
		policy := at(policies, slices.IndexFunc(policies, func(a amount) bool { return a.n == q.Limit && a.window > 0 }))
		q.Window = cmp.Or(window, limit.window, policy.window, periods[periodWord.FindString(name)], millis(f["interval-milliseconds"]), windowOf(f["interval-seconds"]))
		if n == 2 && !left.ok && q.Window == 0 && q.Reset == throttle.Unknown {
			// A bare pair of usages is a quarter of an hour and a day, by the clock.
			period := [...]time.Duration{15 * time.Minute, spec.Day}[i]
			q.Reset = now.Truncate(period).Add(period).Sub(now)
		}
		quotas = append(quotas, q)
	}
	return quotas
}

// An amount is one member of a list: "80", "80;w=60" or "80:60".
type amount struct {
	n      int64
	ok     bool
	window time.Duration
}

// maxAmounts is how many members of a list are read.
const maxAmounts = 8

func amounts(text string) (list []amount) {
	for member := range strings.SplitSeq(text, ",") {
		if text == "" || len(list) == maxAmounts {
			break
		}
		member, params, _ := strings.Cut(member, ";")
		member, window, _ := strings.Cut(member, ":")
		n, ok := count(member)
		p := pairs(params)
		list = append(list, amount{n, ok, windowOf(cmp.Or(p["w"], p["window"], window))})
	}
	return list
}

// at returns a list's member, or the zero value if it has none there.
func at[T any](list []T, i int) (member T) {
	if 0 <= i && i < len(list) {
		return list[i]
	}
	return member
}
