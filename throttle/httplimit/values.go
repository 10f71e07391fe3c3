package httplimit

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// decimal reads plain digits, where ParseFloat alone would take NaN and hex too.
func decimal(text string) (float64, bool) {
	text = strings.TrimSpace(text)
	if strings.Trim(text, "-.0123456789") != "" {
		return 0, false
	}
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil
}

func count(text string) (int64, bool) {
	n, ok := decimal(text)
	return int64(math.Floor(min(max(n, -1), spec.MaxCount))), ok
}

// seconds returns Unknown for a negative time, and for one too long to believe.
func seconds(n float64) time.Duration {
	if n < 0 || n > throttle.MaxServerWait.Seconds() {
		return throttle.Unknown
	}
	return time.Duration(math.Round(n*1e6)) * time.Microsecond
}

// windowOf reads a window's length in seconds, or returns zero.
func windowOf(text string) time.Duration {
	n, _ := decimal(text)
	return max(seconds(n), 0)
}

// millis is windowOf for milliseconds.
func millis(text string) time.Duration {
	n, _ := decimal(text)
	return max(seconds(n/1000), 0)
}

// timeLayouts are HTTP's, then others that servers use. The last is JavaScript's, without its zone's name.
var timeLayouts = []string{
	http.TimeFormat, time.RFC850, time.ANSIC, time.RFC3339, "2006-01-02T15:04Z07:00", time.RFC1123Z, "Mon Jan 02 2006 15:04:05 GMT-0700",
}

// timeUntil reads a delay or an instant, with the past as zero. A number's size
// tells seconds from now from an epoch in seconds or milliseconds.
func timeUntil(text string, now time.Time) time.Duration {
	text, _, _ = strings.Cut(strings.TrimSpace(text), " (")
	if n, ok := decimal(text); ok {
		if n >= 1e12 {
			n /= 1000
		}
		if n >= 1e9 {
			n = max(n-float64(now.UnixMicro())/1e6, 0)
		}
		return seconds(n)
	}
	if text == "" {
		return throttle.Unknown
	}
	if d, err := time.ParseDuration(text); err == nil {
		return seconds(d.Seconds())
	}
	for _, layout := range timeLayouts {
		if t, err := time.Parse(layout, text); err == nil {
			return seconds(max(t.Sub(now).Seconds(), 0))
		}
	}
	return throttle.Unknown
}

// pairs reads "a=1, b=2" or "a=1; b=2".
func pairs(text string) map[string]string {
	found := map[string]string{}
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ';' }) {
		if name, value, ok := strings.Cut(part, "="); ok {
			found[strings.ToLower(strings.TrimSpace(name))] = value
		}
	}
	return found
}
