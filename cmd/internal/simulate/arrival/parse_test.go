package arrival_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/simulate/arrival"
	"github.com/thr/thr/cmd/internal/text"
)

func berlin(t testing.TB) *time.Location {
	zone, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	return zone
}

func parse(line string, near time.Time) (arrival.Stamp, error) {
	return (&arrival.Parser{Near: near}).Parse(line)
}

var instants = map[string]string{
	"2024-09-24T10:00:00Z":                  "2024-09-24T10:00:00Z",
	"2024-09-24t10:00:00.25z alice":         "2024-09-24T10:00:00.25Z",
	"2024-09-24T12:00:00+02:00,alice":       "2024-09-24T10:00:00Z",
	"2024-09-24T04:30:00-0530":              "2024-09-24T10:00:00Z",
	"2024-09-24 11:00:00+01":                "2024-09-24T10:00:00Z",
	"2024-09-24 10:00:00 +0000 UTC":         "2024-09-24T10:00:00Z",
	"2024-09-24 10:00:00 UTC 5":             "2024-09-24T10:00:00Z",
	"2024-09-24 13:00:00 GMT+3":             "2024-09-24T10:00:00Z",
	"2024-09-24 10:00:00 UTC: hello":        "2024-09-24T10:00:00Z",
	"2024-09-24 12:00:00 AMQP is up":        "2024-09-24T10:00:00Z",
	"web 1 [24/Sep/2024:10:00:00 +0000]":    "2024-09-24T10:00:00Z",
	"2024-09-24 12:00:00":                   "2024-09-24T10:00:00Z",
	"2024-09-24 12:00:00 - INFO - hello":    "2024-09-24T10:00:00Z",
	"2024-09-24 12:00:00,123 INFO":          "2024-09-24T10:00:00.123Z",
	"2024/9/24 12:00 GET":                   "2024-09-24T10:00:00Z",
	`"2024-09-24 12:00:00","alice"`:         "2024-09-24T10:00:00Z",
	"[2024-09-24 12:00:00] alice":           "2024-09-24T10:00:00Z",
	"2024-09-24":                            "2024-09-23T22:00:00Z",
	"2024-10-27 01:59:59":                   "2024-10-26T23:59:59Z",
	"2024-10-27 03:00:00":                   "2024-10-27T02:00:00Z",
	"24.09.2024 12:00":                      "2024-09-24T10:00:00Z",
	"1.2.2024":                              "2024-01-31T23:00:00Z",
	"9/24/2024 1:05:00 PM alice":            "2024-09-24T11:05:00Z",
	"24/09/2024, 12:05\u202fam":             "2024-09-23T22:05:00Z",
	"9-9-2024 12:00":                        "2024-09-09T10:00:00Z",
	"2024-09-24 10:00:00pm UTC":             "2024-09-24T22:00:00Z",
	"Sep 24, 2024 12:00:00":                 "2024-09-24T10:00:00Z",
	"24 Sep 2024 10:00:00 GMT":              "2024-09-24T10:00:00Z",
	"24-Sep-2024 12:00":                     "2024-09-24T10:00:00Z",
	"2024-09-24 10:00:00 PM+02:00":          "2024-09-24T20:00:00Z",
	"2024-09-24T10:00:00,250+00:00":         "2024-09-24T10:00:00.25Z",
	"2024-09-24 12:00:00,10.0.0.1":          "2024-09-24T10:00:00Z",
	"1727172000":                            "2024-09-24T10:00:00Z",
	"1727172000.5\talice":                   "2024-09-24T10:00:00.5Z",
	"1727172000123 7":                       "2024-09-24T10:00:00.123Z",
	"1727172000123456789":                   "2024-09-24T10:00:00.123456789Z",
	"24/Sep/2024:10:00:00 +0000":            "2024-09-24T10:00:00Z",
	"Sep 24 12:00:00 web sshd[7]: hello":    "2024-09-24T10:00:00Z",
	"<34>Sep  4 12:00:00.250 web su":        "2024-09-04T10:00:00.25Z",
	"Jan 1 01:00:00":                        "2025-01-01T00:00:00Z",
	"<34>1 2024-09-24T10:00:00Z web su":     "2024-09-24T10:00:00Z",
	"::1 - - [24/Sep/2024:03:00:00 -0700] ": "2024-09-24T10:00:00Z",

	`10.0.0.1 - [x] [24/Sep/2024:10:00:00 +0000] "GET /a[1] HTTP/1.1" 200 5`: "2024-09-24T10:00:00Z",
}

var offsets = map[string]time.Duration{
	"0": 0, "0s": 0, "1500ms": 1500 * time.Millisecond, "+1.5s alice": 1500 * time.Millisecond, "1h30m;bob": 90 * time.Minute,
	"2d 40": 48 * time.Hour, "1.5h0.5s": 90*time.Minute + 500*time.Millisecond, "5s\t2s": 5 * time.Second,
}

var refusals = map[string]string{
	"time,user":                       `"time" is not a time`,
	"Feb 29 10:00:00 web":             "not a day of the year",
	"Sep 0 10:00:00":                  "valid date",
	"2024-09-24 13:00:00 PM":          "valid date",
	"9/24/24 10:00":                   "valid date",
	"2024-09-24T":                     "valid date",
	"15":                              `"15" has no unit`,
	"1.5 s":                           `"1.5" has no unit`,
	"202409241000":                    "has no unit",
	"0,5s":                            `the comma in "0,5"`,
	"1727172000,5":                    "the comma in",
	"2024-09-24 10:00:00,5":           "the comma in",
	"1h 30m":                          "one offset or two fields",
	"-5s":                             "is negative",
	"10:00:00":                        "time of day or an offset",
	"01/02/2024 10:00:00":             "day and month",
	"2024-02-30 10:00:00":             "valid date",
	"2024-24-09 10:00:00":             "valid date",
	"2024-09-24 25:00:00":             "valid date",
	"2024-09-24 10:00:001":            "valid date",
	"2024-09-24,10:00:00":             "valid date",
	"2024-09-24 10:00:00+2:":          "valid date",
	"2024-09-24 10:00:00 CEST: hello": `"CEST" after a time`,
	"2024-09-24 10:00:00 PST":         `"PST" after a time`,
	"2024-09-24 10:00:00 Asia/Tokyo":  `"Asia/Tokyo" after a time`,
	"a\x1b":                           `"a\x1b" is not a time`,
	"2024-10-27 02:30:00":             "skipped or repeated",
	"2024-03-31 02:30:00":             "skipped or repeated",
	"1969-12-31T23:59:59Z":            "1970 to 2159",
	"2160-01-01T00:00:00Z":            "1970 to 2159",
	"9999999999":                      "1970 to 2159",
	"a [31/Sep/2024:10:00:00 +0000] ": "valid log time",
}

func TestParseInstants(t *testing.T) {
	for line, want := range instants {
		s, err := parse(line, time.Date(2024, 9, 1, 0, 0, 0, 0, berlin(t)))
		if assert.NoError(t, err, line) {
			assert.Equal(t, want, s.Time.UTC().Format(time.RFC3339Nano), line)
		}
	}
}

func TestParseOffsets(t *testing.T) {
	for line, want := range offsets {
		s, err := parse(line, time.Time{})
		assert.NoError(t, err, line)
		assert.Equal(t, arrival.Stamp{Offset: want, IsOffset: true}, s, line)
	}
}

func TestParseRefusals(t *testing.T) {
	for line, want := range refusals {
		_, err := parse(line, time.Date(2024, 9, 1, 0, 0, 0, 0, berlin(t)))
		assert.ErrorContains(t, err, want, line)
	}
}

func FuzzArrival(f *testing.F) {
	for line := range instants {
		f.Add(line)
	}
	for line := range offsets {
		f.Add(line)
	}
	for line := range refusals {
		f.Add(line)
	}
	zone := berlin(f)
	f.Fuzz(func(t *testing.T, line string) {
		s, err := parse(line, time.Date(2024, 9, 1, 0, 0, 0, 0, zone))
		if err != nil {
			var problem text.Hinter
			require.ErrorAs(t, err, &problem)
			require.NotEmpty(t, problem.Hint())
			return
		}
		if s.IsOffset {
			require.GreaterOrEqual(t, s.Offset, time.Duration(0))
			return
		}
		require.True(t, s.Time.Unix() >= 0 && s.Time.UnixNano() < arrival.End, "%v is out of range", s.Time)
		again, err := parse(s.Time.Format(time.RFC3339Nano), time.Time{})
		require.NoError(t, err)
		require.True(t, again.Time.Equal(s.Time), "%v came back as %v", s.Time, again.Time)
		if standard, err := time.Parse(time.RFC3339Nano, line); err == nil {
			require.True(t, standard.Equal(s.Time), "read %v, where package time reads %v", s.Time, standard)
		}
	})
}
