package arrival

import (
	"strconv"
	"strings"
	"time"

	"github.com/thr/thr/spec"
)

// A Stamp is the time on a line: an instant, or else an offset from the start.
type Stamp struct {
	Time     time.Time
	Offset   time.Duration
	IsOffset bool
}

const formsHint = "start each line with an offset such as 1500ms, a time such as 2024-09-24T10:00:00Z, or epoch seconds; put # before a heading, or pick the time with --time, as in --time json:COLUMN"

// Parse reads the time at the start of a line, or that of an access log. A time
// without a zone is in that of near, and one without a year is the first that is
// not long before near.
func Parse(line string, near time.Time) (s Stamp, err error) {
	start := skipPriority(skipOne(line, `"'[`))
	if month := monthAt(start); month != 0 {
		s.Time, err = parseSyslog(start, month, near)
	} else if stamp, found := logStamp(line); found {
		s.Time, err = parseLog(stamp)
	} else {
		s, err = parseLeading(start, near.Location())
	}
	if err == nil && !s.IsOffset && (s.Time.Unix() < 0 || s.Time.Unix() >= End/int64(time.Second)) {
		return s, refuse("use times in that range, or offsets such as 1500ms", `"%s" is not in the years 1970 to 2159`, line)
	}
	return s, err
}

// ParseStart reads the value of --start.
func ParseStart(value string) (time.Time, error) {
	value = strings.TrimSpace(value)
	s, err := Parse(value, time.Now())
	// Text may follow a time in a file. Here it could only be a zone that would be ignored.
	last := value[strings.LastIndexByte(value, ' ')+1:]
	stray := !strings.ContainsAny(last, "0123456789") && last != "UTC" && last != "GMT" && last != "Z"
	if s.IsOffset || stray || monthAt(value) != 0 || err != nil {
		return s.Time, refuse("write a time such as 2024-09-24T10:00:00Z", `"%s" is not one clear time in the years 1970 to 2159`, value)
	}
	return s.Time, nil
}

const logLayout = "02/Jan/2006:15:04:05 -0700"

// logStamp finds the time of the common log format, alone or in brackets.
func logStamp(line string) (string, bool) {
	for found := true; found; _, line, found = strings.Cut(line, "[") {
		if len(line) > 12 && line[2] == '/' && line[6] == '/' && line[11] == ':' {
			stamp, _, _ := strings.Cut(line, "]")
			return stamp, true
		}
	}
	return "", false
}

func parseLog(stamp string) (time.Time, error) {
	t, err := time.ParseInLocation(logLayout, stamp, time.UTC)
	if err != nil {
		return t, refuse("an access log writes [24/Sep/2024:10:00:00 +0000]", `"%s" is not a valid log time`, stamp)
	}
	return t, nil
}

func parseLeading(line string, zone *time.Location) (s Stamp, err error) {
	word, rest := cutWord(line)
	whole := digits(word)
	after := word[whole:]
	switch {
	case whole == 4 && after != "" && (after[0] == '-' || after[0] == '/'):
		s.Time, err = parseDate(line, zone)
	case whole > 0 && (after == "" || after[0] == '.' && digits(after[1:]) == len(after)-1):
		return parseNumber(word, rest, zone)
	case whole > 0 && (strings.ContainsAny(after, "/-") || strings.Count(after, ".") == 2 && digits(word[len(word)-1:]) == 1):
		err = refuse("write the year first, as in 2024-09-24 10:00:00", `"%s" is not a date whose day and month are certain`, word)
	case whole > 0 && strings.HasPrefix(after, ":"):
		err = refuse("add the date, as in 2024-09-24 10:00:00, or write an offset such as 1m30s", `"%s" may be a time of day or an offset`, word)
	default:
		s.IsOffset = true
		s.Offset, err = parseOffset(word, rest)
	}
	return s, err
}

func parseOffset(word, rest string) (time.Duration, error) {
	d, valid := duration(word)
	if !valid {
		return 0, refuse(formsHint, `"%s" is not a time`, word)
	}
	if d < 0 {
		return 0, refuse("move --start back instead", `offset "%s" is negative`, word)
	}
	if after, spaced := strings.CutPrefix(rest, " "); spaced {
		next, _ := cutWord(after)
		if more, valid := duration(next); valid && more > 0 && more < d {
			return 0, refuse("join the parts, as in 1h30m, or put a tab after the offset", `"%s" may be one offset or two fields`, word+" "+next)
		}
	}
	return d, nil
}

func duration(word string) (time.Duration, bool) {
	if number := skipOne(skipOne(word, "+-"), "."); digits(number) == 0 || digits(number) == len(number) || len(word) > 64 {
		return 0, false
	}
	// The spec's parser knows days and long names, but is too slow for every line.
	d, err := time.ParseDuration(word)
	if err != nil {
		d, err = spec.ParseDuration(word)
	}
	return d, err == nil
}

// parseNumber tells the unit of an epoch time from its length. Other lengths
// are as likely to be offsets, or dates such as 202409241000.
func parseNumber(word, rest string, zone *time.Location) (Stamp, error) {
	if after, comma := strings.CutPrefix(rest, ","); comma && digits(after) > 0 {
		return Stamp{}, errComma(word + rest[:1+digits(after)])
	}
	if strings.Trim(word, "0.") == "" {
		return Stamp{IsOffset: true}, nil
	}
	whole, fraction, _ := strings.Cut(word, ".")
	switch len(whole) {
	case 9, 10:
	case 13, 16, 19:
		whole, fraction = whole[:10], whole[10:]+fraction
	default:
		return Stamp{}, refuse("add a unit for an offset, as in 15s or 15ms; epoch seconds have 10 digits, and milliseconds 13", `"%s" has no unit`, word)
	}
	seconds, err := strconv.ParseInt(whole, 10, 64)
	return Stamp{Time: time.Unix(seconds, int64(nanos(fraction))).In(zone)}, err
}

func errComma(value string) error {
	return refuse("write a fraction with a point, or put a space after the time", `the comma in "%s" may start a fraction or a field`, value)
}

// nanos reads the digits after a decimal point.
func nanos(fraction string) (n int) {
	for i := range 9 {
		if n *= 10; i < len(fraction) {
			n += int(fraction[i] - '0')
		}
	}
	return n
}

// skipOne drops the first byte of s, if it is among those given.
func skipOne(s, among string) string {
	c := cursor{rest: s}
	c.accept(among)
	return c.rest
}

// digits counts those at the start of s.
func digits(s string) (n int) {
	for n < len(s) && '0' <= s[n] && s[n] <= '9' {
		n++
	}
	return n
}

// cutWord splits s at the first character that may end the time on a line.
func cutWord(s string) (word, rest string) {
	for i, r := range s {
		switch r {
		case ' ', '\t', '\u00a0', ',', ';', '|', '"', '\'', ']':
			return s[:i], s[i:]
		}
	}
	return s, ""
}
