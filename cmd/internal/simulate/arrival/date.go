package arrival

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
)

// An order says which of day and month comes first, where a date does not show it.
type order uint8

const (
	anyOrder order = iota
	dayFirst
	monthFirst
)

// dateLayouts lists the dates that are read. The last is syslog's, which has no year.
var dateLayouts = map[order][]string{
	anyOrder:   {"2006-1-2", "2006/1/2", "2006.1.2", "2.1.2006", "2-Jan-2006", "2 Jan 2006", "Jan 2, 2006", "Jan 2 2006", "Jan 2"},
	dayFirst:   {"2/1/2006", "2-1-2006"},
	monthFirst: {"1/2/2006", "1-2-2006"},
}

// yearlessSlack is how far a date without a year may go back, as where rotated
// logs are joined, before it is taken to be in the next year.
const yearlessSlack = 60 * spec.Day

const dateHint = "write 2024-09-24 10:00:00, with Z or an offset such as +02:00 for its zone"

var (
	errTwoReadings = errors.New("not a date whose day and month are certain")
	errInvalidDate = errors.New("not a valid date and time")
	errNoDate      = errors.New("no date")
)

// datePattern matches a date, and what may divide it from a time of day. Package time then checks it.
var datePattern = text.Pattern(`^(\d+[-/.](?:\d+|\pL{3})[-/.]\d+|\d\d? \pL{3} \d{4}|\pL{3} +\d\d?(?:,? \d{4})?)(?:[Tt]|,? at |,?\s+)?`)

// zoneNames are refused, since they would pass for the text after a time. Abbreviations
// are not unique, so they cannot be obeyed. A name with a slash stands for all of its area.
const zoneNames = " EST EDT CST CDT MST MDT PST PDT AKST AKDT HST BRT BST WET WEST CET CEST EET EEST MSK IST SGT HKT JST KST AWST ACST AEST AEDT NZST NZDT" +
	" Africa/ America/ Asia/ Atlantic/ Australia/ Europe/ Pacific/ US/ "

// parseDate reads a date, and then any time of day and zone.
func (p *Parser) parseDate(line string) (time.Time, error) {
	if !strings.Contains(line, ":") {
		line = strings.TrimSuffix(line, `"`) + " 0:00"
	}
	lead := strings.TrimRight(line[:strings.IndexByte(line, ':')], numerals)
	day, err := p.parseDay(lead)
	if err != nil {
		return day, err
	}
	rest := strings.TrimLeft(line[len(lead):], numerals+":.")
	clock, layout := line[len(lead):len(line)-len(rest)], time.TimeOnly
	switch fraction := commaFraction(rest); {
	case strings.Count(clock, ":") == 1:
		clock += ":00"
	case fraction == "" || strings.Contains(clock, "."):
	case len(fraction)%3 == 1: // Python and Java log milliseconds after a comma
		clock, rest = clock+fraction, rest[len(fraction):]
	default:
		return day, errComma(clock + fraction)
	}
	if half := strings.TrimLeft(rest, " \u00a0\u202f"); startsWithHalf().MatchString(half) {
		clock, layout, rest = clock+strings.ToUpper(half[:2]), "3:04:05PM", half[2:]
	}
	timeOfDay, err := time.Parse(layout, clock)
	if err != nil {
		return day, errInvalidDate
	}
	return p.inZone(day.Add(timeOfDay.Sub(yearZero)), rest)
}

// commaFraction returns a comma and the digits that rest starts with, unless they only begin a longer field.
func commaFraction(rest string) string {
	after := strings.TrimLeft(skipOne(rest, ","), numerals)
	if length := len(rest) - len(after); length > 1 && strings.IndexAny(after+" ", wordEnds+"Zz+-") == 0 {
		return rest[:length]
	}
	return ""
}

var startsWithHalf = text.Pattern(`^(?i:[AP]M)(?:\b|Z|UTC|GMT)`)

var yearZero = time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)

// inZone returns the instant at which a clock reads as shown does in UTC. rest follows the time, and may name that clock's zone.
func (p *Parser) inZone(shown time.Time, rest string) (time.Time, error) {
	word, _ := cutWord(strings.TrimLeft(rest, " "))
	name, offset := strings.TrimSuffix(word, ":"), ""
	if sign := strings.IndexAny(word, "+-"); sign >= 0 && digits(word[sign+1:]) > 0 {
		name, offset = strings.TrimSuffix(word[:sign], ":"), word[sign:]
	}
	isUTC := name == "UTC" || name == "GMT" || name == "Z" || name == "z"
	switch {
	case offset != "" && (isUTC || name == ""):
		return atOffset(offset, shown)
	case isUTC:
		return shown, nil
	case strings.Contains(zoneNames, " "+name[:cmp.Or(strings.IndexByte(name, '/')+1, len(name))]+" "):
		return shown, refuse(dateHint, `"%s" after a time is not understood`, name)
	case word != "" && rest[0] != ' ':
		return shown, errInvalidDate
	}
	return onClockOf(p.Near.Location(), shown)
}

// parseDay returns midnight in UTC of the date that leads up to a time of day. A date such as
// 24/9/2024 settles the order for the rest of the file.
func (p *Parser) parseDay(lead string) (time.Time, error) {
	if lead == p.lastLead && lead != "" {
		return p.lastDay, nil
	}
	parts := datePattern().FindStringSubmatch(lead)
	switch {
	case parts == nil:
		return time.Time{}, errNoDate
	case parts[0] != lead: // what follows may be a time in another form
		return time.Time{}, errInvalidDate
	}
	date := parts[1]
	readings := map[order]time.Time{}
	for o, layouts := range dateLayouts {
		for _, layout := range layouts {
			if day, err := time.Parse(layout, date); err == nil && (o == anyOrder || p.order == anyOrder || o == p.order) {
				readings[o] = day
			}
		}
	}
	if len(readings) > 1 && !readings[dayFirst].Equal(readings[monthFirst]) {
		return time.Time{}, errTwoReadings
	}
	for o, day := range readings {
		if len(readings) == 1 {
			p.order = max(p.order, o)
		}
		if day.Year() == 0 {
			yearless := day
			day = yearless.AddDate(p.yearOf(yearless), 0, 0)
			if day.Day() != yearless.Day() {
				return day, refuse("give --start, with a date in the log's year", `"%s" is not a day of the year that the log seems to be from`, date)
			}
		}
		p.lastLead, p.lastDay = lead, day
		return day, nil
	}
	return time.Time{}, errInvalidDate
}

// yearOf returns the first year in which a day is not long before Near.
func (p *Parser) yearOf(yearless time.Time) int {
	year, month, day := p.Near.Add(-yearlessSlack).Date()
	if yearless.Before(time.Date(0, month, day, 0, 0, 0, 0, time.UTC)) {
		return year + 1
	}
	return year
}

// offsetLayouts holds the layout for an offset of each length.
var offsetLayouts = map[int]string{3: "-07", 5: "-0700", 6: "-07:00"}

// atOffset returns the instant at which a clock at an offset from UTC reads as shown does in UTC.
func atOffset(offset string, shown time.Time) (time.Time, error) {
	if digits(offset[1:]) == 1 {
		offset = offset[:1] + "0" + offset[1:]
	}
	t, err := time.ParseInLocation(offsetLayouts[len(offset)], offset, time.UTC)
	if err != nil {
		return t, errInvalidDate
	}
	return onClockOf(t.Location(), shown)
}

// onClockOf returns the one instant at which zone's clock reads as shown does in UTC.
func onClockOf(zone *time.Location, shown time.Time) (time.Time, error) {
	var readings []time.Time
	for _, side := range []time.Duration{-spec.Day, spec.Day} {
		_, offset := shown.Add(side).In(zone).Zone()
		t := shown.Add(-time.Duration(offset) * time.Second).In(zone)
		if _, actual := t.Zone(); actual == offset {
			readings = append(readings, t)
		}
	}
	if len(readings) == 0 || !readings[0].Equal(readings[len(readings)-1]) {
		return shown, refuse("add an offset such as +02:00, or set TZ=UTC if the times are in UTC",
			`"%s" is skipped or repeated when the local clock changes`, shown.Format(time.DateTime))
	}
	return readings[0], nil
}
