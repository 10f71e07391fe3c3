package arrival

import (
	"slices"
	"strings"
	"time"
)

const dateHint = "write 2024-09-24 10:00:00 on the 24-hour clock, with Z or an offset such as +02:00 for its zone"

// A cursor reads a date's parts. It stays failed once one is missing.
type cursor struct {
	rest   string
	failed bool
}

// accept passes one byte, if it is among those given.
func (c *cursor) accept(among string) bool {
	for i := 0; i < len(among) && c.rest != ""; i++ {
		if c.rest[0] == among[i] {
			c.rest = c.rest[1:]
			return true
		}
	}
	return false
}

func (c *cursor) expect(among string) { c.failed = !c.accept(among) || c.failed }

// number reads up to width digits, whose value must not pass most.
func (c *cursor) number(width, most int) (n int) {
	length := min(digits(c.rest), width)
	for _, digit := range c.rest[:length] {
		n = 10*n + int(digit-'0')
	}
	c.rest, c.failed = c.rest[length:], c.failed || length == 0 || n > most
	return n
}

// parseDate reads a date that has its year first. Layouts of package time
// cannot do it, since any text may follow.
func parseDate(line string, zone *time.Location) (time.Time, error) {
	c := cursor{rest: line}
	year := c.number(4, 9999)
	c.expect("-/")
	month := c.number(2, 12)
	c.expect("-/")
	day := c.number(2, 31)
	var hour, minute, second, nano int
	if c.rest != "" && c.rest != `"` {
		c.expect("Tt \t")
		c.rest = strings.TrimLeft(c.rest, " ")
		hour = c.number(2, 23)
		c.expect(":")
		if minute = c.number(2, 59); c.accept(":") {
			second = c.number(2, 60)
			if n := digits(c.rest[min(1, len(c.rest)):]); n > 0 && (c.rest[0] == '.' || c.rest[0] == ',') {
				// Python and Java log milliseconds after a comma.
				if c.rest[0] == ',' && n%3 != 0 {
					return time.Time{}, errComma(line[:len(line)-len(c.rest)+1+n])
				}
				nano, c.rest = nanos(c.rest[1:1+n]), c.rest[1+n:]
			}
		}
	}
	offset, zoned := c.zone()
	stray, _ := cutWord(c.rest)
	if c.failed || stray != "" || month == 0 || day == 0 || day > 28 && time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC).Day() != day {
		return time.Time{}, refuse(dateHint, `"%s" does not start with a valid date and time`, line)
	}
	shown := time.Date(year, time.Month(month), day, hour, minute, second, nano, time.UTC)
	switch {
	case zoned && offset == 0:
		return shown, nil
	case zoned:
		return shown.Add(-time.Duration(offset) * time.Second).In(time.FixedZone("", offset)), nil
	}
	if next, _ := cutWord(strings.TrimLeft(c.rest, " ")); changesMeaning(next) {
		return shown, refuse(dateHint, `"%s" after a time is not understood`, next)
	}
	return onClockOf(zone, shown)
}

// zone reads an offset from UTC in seconds, if one follows.
func (c *cursor) zone() (offset int, found bool) {
	word, rest := cutWord(strings.TrimPrefix(c.rest, " "))
	if word == "Z" || word == "z" || word == "UTC" || word == "GMT" {
		c.rest = rest
		return 0, true
	}
	ahead := cursor{rest: strings.TrimPrefix(strings.TrimPrefix(word, "UTC"), "GMT")}
	west := strings.HasPrefix(ahead.rest, "-")
	if !ahead.accept("+-") || digits(ahead.rest) == 0 {
		return 0, false
	}
	if offset = 3600 * ahead.number(2, 23); ahead.accept(":") || ahead.rest != "" {
		offset += 60 * ahead.number(2, 59)
	}
	if west {
		offset = -offset
	}
	c.rest, c.failed = rest, c.failed || ahead.failed || ahead.rest != ""
	return offset, true
}

// changesMeaning spots words that would be misread as the text after a time.
// Abbreviations of zones are not unique, so they cannot be obeyed.
func changesMeaning(word string) bool {
	if area, _, named := strings.Cut(word, "/"); named {
		return slices.Contains([]string{"Africa", "America", "Asia", "Atlantic", "Australia", "Europe", "Pacific", "US"}, area)
	}
	return strings.EqualFold(word, "am") || strings.EqualFold(word, "pm") || slices.Contains([]string{
		"EST", "EDT", "CST", "CDT", "MST", "MDT", "PST", "PDT", "AKST", "AKDT", "HST", "BRT", "BST", "WET", "WEST", "CET", "CEST",
		"EET", "EEST", "MSK", "IST", "SGT", "HKT", "JST", "KST", "AWST", "ACST", "AEST", "AEDT", "NZST", "NZDT",
	}, word)
}

// onClockOf returns the one instant at which zone's clock reads as shown does in UTC.
func onClockOf(zone *time.Location, shown time.Time) (time.Time, error) {
	_, before := shown.Add(-24 * time.Hour).In(zone).Zone()
	_, after := shown.Add(24 * time.Hour).In(zone).Zone()
	reading := func(offset int) (time.Time, bool) {
		t := shown.Add(-time.Duration(offset) * time.Second).In(zone)
		_, actual := t.Zone()
		return t, actual == offset
	}
	early, earlyFits := reading(before)
	if before == after {
		return early, nil
	}
	switch late, lateFits := reading(after); {
	case earlyFits == lateFits:
		return early, refuse("add an offset such as +02:00, or set TZ=UTC if the times are in UTC",
			`"%s" is skipped or repeated when the local clock changes`, shown.Format(time.DateTime))
	case lateFits:
		return late, nil
	}
	return early, nil
}
