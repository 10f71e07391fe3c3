package spec_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
)

var canonicalForms = map[string]string{
	"60/1m,600/1h":                  "60/1m,600/1h",
	"600/1h; 60/1m":                 "60/1m,600/1h",
	" 60 / 1m  600/1h,\r\n":         "60/1m,600/1h",
	"60/m,60/60s":                   "60/1m",
	"10/sec":                        "10/1s",
	"10 requests per SECOND":        "10/1s",
	"100 per day":                   "100/1d",
	"100 Per 5 Minutes 7 per hour":  "100/5m,7/1h",
	"5/1h30m":                       "5/1h30m",
	"5/1H30M":                       "5/1h30m",
	"5/1h 30m":                      "5/1h30m",
	"5/1h 30m/d":                    "5/1h,30000000/1d",
	"5/1h 3M tokens/d":              "5/1h,3000000 tokens/1d",
	"2/1.5s":                        "2/1.5s",
	"1/week":                        "1/7d",
	"60/00:01:00":                   "60/1m",
	"0.5/s":                         "1/2s",
	"2.5/s":                         "1/400ms",
	"1.5/s":                         "1/666.666667ms",
	"010/s":                         "10/1s",
	"5k/h":                          "5000/1h",
	"1.5M/d":                        "1500000/1d",
	"10_000/d":                      "10000/1d",
	"500/1m,90k Tokens/1m":          "500/1m,90000 tokens/1m",
	"1MB/s":                         "1MB/1s",
	"512 kib/s":                     "512KiB/1s",
	"1.1KiB/s":                      "1126B/1s",
	"2k bytes/s":                    "2kB/1s",
	"10000/day@America/Los_Angeles": "10000/1d@America/Los_Angeles",
	"1/d@america/los_angeles":       "1/1d@America/Los_Angeles",
	"1/d @ us/pacific":              "1/1d@US/Pacific",
	"100/15m@utc":                   "100/15m@UTC",
	"1000/month@local":              "1000/1month@local",
	"5/year@UTC":                    "5/12month@UTC",
	"8Mbit/s":                       "1MB/1s",
	"8 Mbps":                        "1MB/1s",
	"8MBps":                         "8MB/1s",
	"64 kilobits per second":        "8kB/1s",
	"60rpm":                         "60/1m",
	"500 RPM, 90,000 TPM":           "500/1m,90000 tokens/1m",
	"8k OTPM":                       "8000 output-tokens/1m",
	"5,000 requests per hour":       "5000/1h",
	"10 API calls a second and 1 million tokens each day": "10/1s,1000000 tokens/1d",
	"40,000 input tokens per minute":                      "40000 input-tokens/1m",
	"450 requests per 15-minute window":                   "450/15m",
	"50 requests in a rolling 30 seconds":                 "50/30s",
	"90k tpm/1m":                                          "90000 tpm/1m",
	"100 in/s":                                            "100 in/1s",
	"0.5 usd/1d":                                          "0.5 usd/1d",
	"1.2345678 usd/day@UTC":                               "1.234567 usd/1d@UTC",
	"4 at once, 5 USD/ever, 600/1m":                       "600/1m,5 usd/ever,4 at once",
	"10/s 3 concurrent requests":                          "10/1s,3 at once",
	"2 requests at once":                                  "2 at once",
	"Unlimited":                                           "unlimited",
}

func TestParseGivesTheCanonicalForm(t *testing.T) {
	for text, want := range canonicalForms {
		s, err := spec.Parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, s.String(), text)
	}
}

func TestRefusalsNameTheCauseAndAFix(t *testing.T) {
	for _, c := range []struct{ text, cause, fix string }{
		{"", "empty", "10/s"},
		{"60", "missing period", "60/s"},
		{"10/", "missing period", "10/s"},
		{"60/1", `"1" has no unit`, "1m"},
		{"10/s,60/1 5/h", `at "60/1"`, "1m"},
		{"4MB", "missing period", "4MB/s"},
		{"5 usd", "missing period", "5 usd/s"},
		{"0/s", "above zero", "unlimited"},
		{"1/0s", "above zero", "10/s"},
		{"-1/s", "negative", "10/s"},
		{"1/-1s", "negative", "10/s"},
		{"99999999999999999999/s", "too large", "unlimited"},
		{"1/99999999999d", "too long", "3660d"},
		{"0.0000000000001/d", "too long", "3660d"},
		{"1e3/s", `"e3"`, "5k"},
		{"1.2.3/s", "not a number", "1000"},
		{"5/fortnight", `"fortnight"`, "week"},
		{"5x/s", `"x"`, "5k"},
		{"8Mb/s", "bits or bytes", "8Mbit"},
		{"5 TPS", "transactions or tokens", "5/s"},
		{"0.5/ever", "whole", "usd"},
		{"0.0000001 usd/ever", "above zero", "1/s"},
		{"5 tokens at once", "only work", "4 at once"},
		{"5/ever@UTC", "needs a period", "zone"},
		{"$5/ever", "currency", "usd"},
		{"5/d@Mars/Olympus", `"Mars/Olympus"`, "@UTC"},
		{"5/d@", "unknown time zone", "@UTC"},
		{"5/month", "need a time zone", "5/1month@UTC"},
		{"5/7h@UTC", "does not fit a clock", "15m"},
		{"0.5/d@UTC", "whole count", "1/2d"},
		{"1,000/h", "thousands", "1000"},
		{"5/s,1,000/h", "thousands", "1_000"},
		{"1.000/h", "thousands", "1000 or 1"},
		{"5/1M", "minute or month", "1m"},
		{"5/01:00", "hours, minutes and seconds", "00:01:00"},
		{"5/s/s", "unexpected", "comma"},
		{"5/s,unlimited", "combined", "alone"},
		{strings.Repeat("1/s,", 300), "longer than", "10/s"},
	} {
		_, err := spec.Parse(c.text)
		var refusal *spec.Error
		require.ErrorAs(t, err, &refusal, c.text)
		assert.Contains(t, refusal.Error(), c.cause, c.text)
		assert.Contains(t, refusal.Hint(), c.fix, c.text)
	}
}

func TestAWindowBuiltByHandMustReadBack(t *testing.T) {
	for _, w := range []spec.Window{{Unit: "Tokens"}, {Zone: time.FixedZone("Here", 60)}} {
		w.Count, w.Period = 1, time.Hour
		assert.ErrorContains(t, spec.Spec{Windows: []spec.Window{w}}.Validate(), "read back")
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{"0": 0, "0s": 0, "1h30m": 90 * time.Minute, "2 days": 48 * time.Hour} {
		got, err := spec.ParseDuration(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "5", "-1s", "1month", "5s,"} {
		_, err := spec.ParseDuration(text)
		assert.Error(t, err, text)
	}
}

func FuzzParse(f *testing.F) {
	for text := range canonicalForms {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := spec.Parse(text)
		if err != nil {
			var refusal *spec.Error
			require.ErrorAs(t, err, &refusal)
			require.NotEmpty(t, refusal.Hint())
			return
		}
		require.NoError(t, s.Validate())
		again, err := spec.Parse(s.String())
		require.NoError(t, err)
		require.Equal(t, s.String(), again.String())
	})
}
