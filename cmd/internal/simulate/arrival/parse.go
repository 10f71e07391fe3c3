package arrival

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
)

// A Stamp is the time on a line: an instant, or else an offset from the start.
type Stamp struct {
	Time     time.Time
	Offset   time.Duration
	IsOffset bool
}

// A Parser reads the times of one file.
type Parser struct {
	// Near gives its zone to a time without one, and its year to a date without one.
	Near time.Time

	order order
	// Trying every layout is slow, and a log has one date on many lines.
	lastLead string
	lastDay  time.Time
}

const formsHint = "start each line with an offset such as 1500ms, a time such as 2024-09-24T10:00:00Z, or epoch seconds; put # before a heading, or pick the time with --time, as in --time json:COLUMN"

// Parse reads the time at the start of a line, or that of an access log.
func (p *Parser) Parse(line string) (Stamp, error) {
	s, err := p.parse(skipPriority(skipOne(line, `"'[`)))
	switch {
	case errors.Is(err, errTwoReadings), errors.Is(err, errInvalidDate):
		return s, text.WithHint(fmt.Errorf(`"%s" is %w`, text.Brief(line), err), dateHint)
	case err == nil && !s.IsOffset && (s.Time.Unix() < 0 || s.Time.Unix() >= End/int64(time.Second)):
		return s, refuse("use times in that range, or offsets such as 1500ms", `"%s" is not in the years 1970 to 2159`, line)
	}
	return s, err
}

// ParseStart reads the value of --start.
func ParseStart(value string) (time.Time, error) {
	value = strings.TrimSpace(value)
	s, err := (&Parser{Near: time.Now()}).Parse(value)
	// Text may follow a time in a file. Here it could only be a zone that would be ignored.
	last := value[strings.LastIndexByte(value, ' ')+1:]
	stray := !strings.ContainsAny(last, numerals) && !slices.Contains(strings.Fields("UTC GMT Z AM PM"), last)
	if s.IsOffset || stray || digits(value) == 0 || err != nil {
		return s.Time, refuse("write a time such as 2024-09-24T10:00:00Z", `"%s" is not one clear time in the years 1970 to 2159`, value)
	}
	return s.Time, nil
}

func (p *Parser) parse(line string) (s Stamp, err error) {
	word, rest := cutWord(line)
	// The commonest form is read far sooner by package time alone.
	if strings.Contains(word, "T") {
		if t, err := time.ParseInLocation(time.RFC3339, word, time.UTC); err == nil {
			return Stamp{Time: t}, nil
		}
	}
	logged, isLog := logStamp(line)
	// A date starts with at most a year's digits. One ahead of an access log's time is syslog's, and comes first.
	err = errNoDate
	if n := digits(line); n == 0 || n <= 4 && !isLog {
		s.Time, err = p.parseDate(line[:min(len(line), longestDate)])
	}
	switch {
	case isLog && err != nil:
		return parseLog(logged)
	case !errors.Is(err, errNoDate):
		return s, err
	}
	switch after := word[digits(word):]; {
	case after == word:
	case strings.HasPrefix(after, ":"):
		return s, refuse("add the date, as in 2024-09-24 10:00:00, or write an offset such as 1m30s", `"%s" may be a time of day or an offset`, word)
	case strings.Trim(skipOne(after, "."), numerals) == "":
		return parseNumber(word, rest, p.Near.Location())
	}
	return parseOffset(word, rest)
}

// skipPriority drops the "<34>" or "<34>1 " that syslog sends ahead of the time.
func skipPriority(line string) string {
	if rest, found := strings.CutPrefix(line, "<"); found && digits(rest) > 0 {
		return strings.TrimPrefix(skipOne(rest[digits(rest):], ">"), "1 ")
	}
	return line
}

// logStamp finds the time of the common log format, alone or in brackets.
func logStamp(line string) (string, bool) {
	for part := range strings.SplitSeq(line, "[") {
		if len(part) > 12 && part[2] == '/' && part[6] == '/' && part[11] == ':' {
			stamp, _, _ := strings.Cut(part, "]")
			return stamp, true
		}
	}
	return "", false
}

func parseLog(stamp string) (Stamp, error) {
	t, err := time.ParseInLocation("02/Jan/2006:15:04:05 -0700", stamp, time.UTC)
	if err != nil {
		return Stamp{}, refuse("an access log writes [24/Sep/2024:10:00:00 +0000]", `"%s" is not a valid log time`, stamp)
	}
	return Stamp{Time: t}, nil
}

func parseOffset(word, rest string) (Stamp, error) {
	offset, valid := duration(word)
	next, _ := cutWord(strings.TrimPrefix(rest, " "))
	switch more, _ := duration(next); {
	case !valid:
		return Stamp{}, refuse(formsHint, `"%s" is not a time`, word)
	case offset < 0:
		return Stamp{}, refuse("move --start back instead", `offset "%s" is negative`, word)
	case 0 < more && more < offset:
		return Stamp{}, refuse("join the parts, as in 1h30m, or put a tab after the offset", `"%s" may be one offset or two fields`, word+" "+next)
	}
	return Stamp{Offset: offset, IsOffset: true}, nil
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
	// Both are a few digits, so neither can fail.
	seconds, _ := strconv.ParseInt(whole, 10, 64)
	nanos, _ := strconv.ParseInt((fraction + "000000000")[:9], 10, 64)
	return Stamp{Time: time.Unix(seconds, nanos).In(zone)}, nil
}

func errComma(value string) error {
	return refuse("write a fraction with a point, or put a space after the time", `the comma in "%s" may start a fraction or a field`, value)
}

// skipOne drops the first byte of s, if it is among those given.
func skipOne(s, among string) string {
	if s != "" && strings.IndexByte(among, s[0]) >= 0 {
		return s[1:]
	}
	return s
}

const numerals = "0123456789"

// digits counts those at the start of s.
func digits(s string) int { return len(s) - len(strings.TrimLeft(s, numerals)) }

// wordEnds are the characters that may end the time on a line.
const wordEnds = "] \t\u00a0,;|\"'"

func cutWord(s string) (word, rest string) {
	end := strings.IndexAny(s, wordEnds)
	if end < 0 {
		return s, ""
	}
	return s[:end], s[end:]
}
