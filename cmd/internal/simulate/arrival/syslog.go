package arrival

import (
	"strings"
	"time"

	"github.com/thr/thr/spec"
)

// yearlessSlack is how far a time without a year may go back, as where rotated
// logs are joined, before it is taken to be in the next year.
const yearlessSlack = 60 * spec.Day

// skipPriority drops the "<34>" or "<34>1 " that syslog sends ahead of the time.
func skipPriority(line string) string {
	if rest, found := strings.CutPrefix(line, "<"); found && digits(rest) > 0 {
		if rest, found = strings.CutPrefix(rest[digits(rest):], ">"); found {
			return strings.TrimPrefix(rest, "1 ")
		}
	}
	return line
}

// monthAt returns the month of a line that starts as "Sep 24" does, or zero.
func monthAt(line string) time.Month {
	if len(line) < 6 || line[3] != ' ' || digits(strings.TrimPrefix(line[4:], " ")) == 0 {
		return 0
	}
	for month := time.January; month <= time.December; month++ {
		if strings.EqualFold(line[:3], month.String()[:3]) {
			return month
		}
	}
	return 0
}

// parseSyslog reads "Sep 24 10:00:00", which has no year.
func parseSyslog(line string, month time.Month, near time.Time) (time.Time, error) {
	c := cursor{rest: strings.TrimLeft(line[3:], " ")}
	day := c.number(2, 31)
	c.expect(" ")
	clock, _ := cutWord(c.rest)
	shown, err := time.Parse(time.TimeOnly, clock)
	if c.failed || err != nil {
		return shown, refuse("syslog writes Sep 24 10:00:00; with a year, write 2024-09-24 10:00:00", `"%s" does not start with a valid date and time`, line)
	}
	earliest := near.Add(-yearlessSlack)
	year := earliest.Year()
	if month < earliest.Month() || month == earliest.Month() && day < earliest.Day() {
		year++
	}
	if shown = shown.AddDate(year, int(month)-1, day-1); shown.Day() != day {
		return shown, refuse("give --start, with a date in the log's year", `"%s" is not a day of the year that the log seems to be from`, line)
	}
	return onClockOf(near.Location(), shown)
}
