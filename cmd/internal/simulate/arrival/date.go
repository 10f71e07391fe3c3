package arrival

import (
	"errors"
	"slices"
	"strings"
	"time"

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
)

// parseDate reads a date, and the time and the zone that may follow it.
func (p *Parser) parseDate(line string) (time.Time, error) {
	date, rest := strings.TrimSuffix(line, `"`), ""
	if before, _, timed := strings.Cut(line, ":"); timed {
		before = strings.TrimRight(before, "0123456789")
		date, rest = strings.TrimSuffix(strings.TrimRight(strings.TrimSuffix(before, ", "), "Tt \t"), " at"), line[len(before):]
	}
	clock, rest, err := parseClock(rest)
	if err != nil {
		return time.Time{}, err
	}
	day, err := p.parseDay(date)
	if err != nil {
		return day, err
	}
	shown := day.Add(clock)
	word, _ := cutWord(strings.TrimLeft(rest, " "))
	offset, zoned, err := parseZone(word)
	switch {
	case err != nil:
		return shown, err
	case !zoned:
		return onClockOf(p.Near.Location(), shown)
	case offset == 0:
		return shown, nil
	}
	return shown.Add(-time.Duration(offset) * time.Second).In(time.FixedZone("", offset)), nil
}

// parseDay returns the date's midnight in UTC. A date such as 24/9/2024 settles
// the order for the rest of the file.
func (p *Parser) parseDay(date string) (time.Time, error) {
	if date == p.lastDate && date != "" {
		return p.lastDay, nil
	}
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
			return p.inNearYear(day, date)
		}
		p.lastDate, p.lastDay = date, day
		return day, nil
	}
	return time.Time{}, errInvalidDate
}

// inNearYear returns the first such day that is not long before Near.
func (p *Parser) inNearYear(yearless time.Time, date string) (time.Time, error) {
	earliest := p.Near.Add(-yearlessSlack)
	year := earliest.Year()
	if yearless.Month() < earliest.Month() || yearless.Month() == earliest.Month() && yearless.Day() < earliest.Day() {
		year++
	}
	day := yearless.AddDate(year, 0, 0)
	if day.Day() != yearless.Day() {
		return day, refuse("give --start, with a date in the log's year", `"%s" is not a day of the year that the log seems to be from`, date)
	}
	p.lastDate, p.lastDay = date, day
	return day, nil
}

// parseClock reads a time of day as the time since midnight. rest starts with the zone, if there is one.
func parseClock(text string) (since time.Duration, rest string, err error) {
	if text == "" {
		return 0, "", nil
	}
	rest = strings.TrimLeft(text, "0123456789:.")
	clock, layout := text[:len(text)-len(rest)], "15:04"
	if strings.Count(clock, ":") > 1 {
		layout = time.TimeOnly
		// Python and Java log milliseconds after a comma.
		if after, comma := strings.CutPrefix(rest, ","); comma && digits(after) > 0 && !strings.Contains(clock, ".") {
			clock, rest = clock+rest[:1+digits(after)], after[digits(after):]
			if digits(after)%3 != 0 {
				return 0, "", errComma(clock)
			}
		}
	}
	if half, after := cutWord(strings.TrimLeft(rest, " \u00a0\u202f")); strings.EqualFold(half, "AM") || strings.EqualFold(half, "PM") {
		clock, layout, rest = clock+strings.ToUpper(half), "3"+layout[len("15"):]+"PM", after
	}
	t, err := time.Parse(layout, clock)
	if stray, _ := cutWord(rest); err != nil || stray != "" && !strings.ContainsAny(stray[:1], "Zz+-UG") {
		return 0, "", errInvalidDate
	}
	return t.Sub(time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)), rest, nil
}

// zoneLayouts holds the layout for an offset of each length.
var zoneLayouts = map[int]string{3: "-07", 5: "-0700", 6: "-07:00"}

// parseZone reads the word after a time as an offset from UTC in seconds, if it is one.
func parseZone(word string) (offset int, found bool, err error) {
	if word == "Z" || word == "z" || word == "UTC" || word == "GMT" {
		return 0, true, nil
	}
	if namesZone(word) {
		return 0, false, refuse(dateHint, `"%s" after a time is not understood`, word)
	}
	word = strings.TrimPrefix(strings.TrimPrefix(word, "UTC"), "GMT")
	number := skipOne(word, "+-")
	if number == word || digits(number) == 0 {
		return 0, false, nil
	}
	if digits(number) == 1 {
		word = word[:1] + "0" + number
	}
	t, err := time.ParseInLocation(zoneLayouts[len(word)], word, time.UTC)
	if err != nil {
		return 0, false, errInvalidDate
	}
	_, offset = t.Zone()
	return offset, true, nil
}

// namesZone spots words that would be misread as the text after a time.
// Abbreviations of zones are not unique, so they cannot be obeyed.
func namesZone(word string) bool {
	if area, _, named := strings.Cut(word, "/"); named {
		return slices.Contains(areas, area)
	}
	return slices.Contains(abbreviations, word)
}

var (
	areas         = strings.Fields("Africa America Asia Atlantic Australia Europe Pacific US")
	abbreviations = strings.Fields(`EST EDT CST CDT MST MDT PST PDT AKST AKDT HST BRT BST WET WEST CET CEST
		EET EEST MSK IST SGT HKT JST KST AWST ACST AEST AEDT NZST NZDT`)
)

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
