package arrival

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
	"sync"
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

// datePattern divides the start of a line into a date, hours and minutes, seconds,
// AM or PM, and a zone. Package time then checks each part.
var datePattern = sync.OnceValue(func() *regexp.Regexp {
	const (
		month = `[A-Za-z]{3}`
		date  = `(\d+[-/.](?:\d+|` + month + `)[-/.]\d+|\d\d? ` + month + ` \d{4}|` + month + ` +\d\d?(?:,? \d{4})?)`
		clock = `(?:[Tt]|,? at |,?\s+)(\d+:\d+)(:\d+(?:[.,]\d+)?)?(?:\p{Zs}*([AaPp][Mm]))?`
		zone  = ` *(?:(?:([Zz]|UTC|GMT):?)?([+-]\d[^` + wordEnds + `]*)?|(` + zoneNames + `):?)`
	)
	return regexp.MustCompile(`^` + date + `(?:` + clock + zone + `)?(?:$|[` + wordEnds + `])`)
})

// zoneNames are refused, since they would pass for the text after a time.
// Abbreviations are not unique, so they cannot be obeyed.
const zoneNames = `[ECMP][SD]T|AK[SD]T|HST|BRT|BST|[WCE]ES?T|MSK|IST|SGT|HKT|JST|KST|A[WC]ST|AE[SD]T|NZ[SD]T|` +
	`(?:Africa|America|Asia|Atlantic|Australia|Europe|Pacific|US)/\S*`

// parseDate reads the parts that datePattern found in a line.
func (p *Parser) parseDate(line string, parts []string) (time.Time, error) {
	date, clock, seconds, half, utc, offset, zoneName := parts[1], parts[2], parts[3], parts[4], parts[5], parts[6], parts[7]
	_, fraction, hasComma := strings.Cut(seconds, ",")
	switch {
	case zoneName != "":
		return time.Time{}, refuse(dateHint, `"%s" after a time is not understood`, zoneName)
	case hasComma && len(fraction)%3 != 0: // Python and Java log milliseconds after a comma
		return time.Time{}, errComma(clock + seconds)
	case clock == "" && date != strings.TrimSuffix(line, `"`): // what follows may be a time in another form
		return time.Time{}, errInvalidDate
	}
	layout := time.TimeOnly
	if half != "" {
		layout = "3:04:05PM"
	}
	timeOfDay, err := time.Parse(layout, cmp.Or(clock, "0:00")+cmp.Or(seconds, ":00")+strings.ToUpper(half))
	if err != nil {
		return time.Time{}, errInvalidDate
	}
	day, err := p.parseDay(date)
	shown := day.Add(timeOfDay.Sub(time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)))
	switch {
	case err != nil:
		return shown, err
	case offset != "":
		return atOffset(offset, shown)
	case utc != "":
		return shown, nil
	}
	return onClockOf(p.Near.Location(), shown)
}

// parseDay returns the date's midnight in UTC. A date such as 24/9/2024 settles
// the order for the rest of the file.
func (p *Parser) parseDay(date string) (time.Time, error) {
	if date == p.lastDate {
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
			yearless := day
			day = yearless.AddDate(p.yearOf(yearless), 0, 0)
			if day.Day() != yearless.Day() {
				return day, refuse("give --start, with a date in the log's year", `"%s" is not a day of the year that the log seems to be from`, date)
			}
		}
		p.lastDate, p.lastDay = date, day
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
