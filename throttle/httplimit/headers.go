package httplimit

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/thr/thr/throttle"
)

// ReadHeaders returns what a response, received at now, says about rate
// limits. It goes by the shape of names and values rather than by provider.
// What it cannot read it leaves out: garbage never means zero.
func ReadHeaders(status int, h http.Header, now time.Time) throttle.Feedback {
	var names []string
	for name := range h {
		// This is quick, since it sees every header of every response.
		if strings.Contains(name, "imit") || strings.Contains(name, "IMIT") {
			names = append(names, name)
		}
	}
	if len(names) == 0 && status < 300 {
		return throttle.Feedback{}
	}
	// The server's times are on the server's clock. Date gives that in whole
	// seconds, so this clock is the better guide if the two agree.
	date, err := http.ParseTime(h.Get("Date"))
	if err != nil {
		date = now
	} else if ahead := now.Sub(date); ahead < 0 || ahead >= agreeingClocks {
		now = date
	}
	var f throttle.Feedback
	if age, _ := count(h.Get("Age")); age <= 0 {
		slices.Sort(names)
		f.Quotas = distinct(append(structuredQuotas(h, now), namedQuotas(h, names, now, date)...))
	}
	// Some servers send Retry-After with every success.
	empty := slices.ContainsFunc(f.Quotas, isEmpty)
	if status >= 300 || empty {
		f.Wait = retryAfter(h, date)
	}
	f.Limited = status == http.StatusTooManyRequests || status/100 == 4 && !isMissing(status) && f.Wait > 0 ||
		(status == http.StatusForbidden || status == http.StatusBadRequest) && empty
	if status >= 400 && !f.Limited {
		f.Overloaded = status == statusOverloaded || shouldRetry(h) == "true" ||
			status == http.StatusServiceUnavailable && (f.Wait > 0 || h.Get("Retry-After") != "")
		f.Failed = status >= 500 && !f.Overloaded
	}
	return f
}

// statusOverloaded is Anthropic's, for a request that was not carried out.
const statusOverloaded = 529

// agreeingClocks allows for Date's rounding, and for the answer's way here.
const agreeingClocks = 1250 * time.Millisecond

func isEmpty(q throttle.Quota) bool { return q.Remaining == 0 }

// shouldRetry returns "true" or "false" if the server says so.
func shouldRetry(h http.Header) string {
	return strings.ToLower(cmp.Or(h.Get("X-Should-Retry"), h.Get("Stripe-Should-Retry")))
}

func retryAfter(h http.Header, now time.Time) time.Duration {
	wait := millis(h.Get("Retry-After-Ms"))
	for _, name := range [...]string{"Retry-After", "X-Retry-After", "X-Ratelimit-Retry-After"} {
		wait = cmp.Or(wait, max(timeUntil(h.Get(name), now), 0))
	}
	return wait
}

// maxQuotas and maxQuotaName bound what one response can add to a budget's record.
const maxQuotas, maxQuotaName = 64, 200

// distinct lists once a quota that was sent in two dialects.
func distinct(quotas []throttle.Quota) []throttle.Quota {
	var kept []throttle.Quota
	for _, q := range quotas {
		i := slices.IndexFunc(kept, func(k throttle.Quota) bool {
			resets := k.Reset == throttle.Unknown || q.Reset == throttle.Unknown || (k.Reset-q.Reset).Abs() <= time.Second
			windows := k.Window == 0 || q.Window == 0 || k.Window == q.Window
			return k.Unit == q.Unit && k.Limit == q.Limit && k.Remaining == q.Remaining && resets && windows
		})
		switch {
		case i < 0 && (len(kept) == maxQuotas || len(q.Name)+len(q.Unit) > maxQuotaName):
		case i < 0:
			kept = append(kept, q)
		case kept[i].Reset == throttle.Unknown:
			kept[i].Reset, kept[i].Window = q.Reset, max(kept[i].Window, q.Window)
		}
	}
	return kept
}
