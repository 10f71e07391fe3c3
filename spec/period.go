package spec

import (
	"cmp"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"
)

// ParseDuration reads a length of time as a spec's period is written: "90s",
// "1h30m", "2 days", "00:01:00". Zero is allowed, and needs no unit.
func ParseDuration(text string) (d time.Duration, _ error) {
	s := &scanner{strings.TrimSpace(text)}
	if s.rest == "0" {
		return 0, nil
	}
	var months int
	err := catch(func() { d, months = s.period() })
	switch {
	case err != nil:
		return 0, fmt.Errorf("%s; write a time such as 500ms, 30s, 5m or 2d", err.Cause)
	case months > 0:
		return 0, fmt.Errorf("months vary in length; write %dd", 30*months)
	case s.rest != "":
		return 0, fmt.Errorf("unexpected %q; write a time such as 30s or 1h30m", s.rest)
	}
	return d, nil
}

// FormatDuration writes d exactly and without empty parts: "1d", "1h30m", "1.5s".
func FormatDuration(d time.Duration) string {
	var text string
	for _, unit := range [...]struct {
		name   string
		length time.Duration
	}{{"d", Day}, {"h", time.Hour}, {"m", time.Minute}} {
		if d >= unit.length {
			text += strconv.FormatInt(int64(d/unit.length), 10) + unit.name
			d %= unit.length
		}
	}
	if d != 0 || text == "" {
		text += strings.Replace(d.String(), "µ", "u", 1)
	}
	return text
}

func (s *scanner) period() (d time.Duration, months int) {
	s.spaces()
	if s.accept("-") {
		refuse("the period is negative\nwrite 10/s or 10/30s")
	}
	if ahead := *s; ahead.digits() != "" && ahead.accept(":") {
		return s.clockPeriod(), 0
	}
	total := new(big.Rat)
	for first := true; first || s.periodGoesOn(); first = false {
		n, unit := s.periodPart()
		switch {
		case first && monthsIn(unit) > 0:
			return monthPeriod(times(n, monthsIn(unit)))
		case first && unit == "M" && !s.periodGoesOn():
			refuse("\"M\" could mean minute or month\nwrite 1m for a minute, or month@UTC for a calendar month")
		case lengthOf(unit) == 0:
			refuse("unknown unit of time %q\nuse ms, s, m, h, d, week or month, as in 10/30s", unit)
		}
		total.Add(total, times(n, int64(lengthOf(unit))))
	}
	return duration(total), 0
}

func (s *scanner) periodPart() (n *big.Rat, unit string) {
	digits := s.digits()
	ahead := *s
	if digits == "" || !ahead.accept("-") { // as in "a 15-minute window"
		ahead.spaces()
	}
	n, unit = number(cmp.Or(digits, "1")), ahead.letters()
	switch {
	case digits+unit == "":
		refuse("missing period\nwrite 10/s or 10/30s")
	case unit == "":
		refuse("period %q has no unit\nwrite %[1]ss, %[1]sm or %[1]sh", digits)
	}
	*s = ahead
	return n, unit
}

// periodGoesOn moves to the next part of "1h30m" or "1h 30m", if what follows
// is not the count of another window.
func (s *scanner) periodGoesOn() bool {
	if s.rest != "" && isDigit(rune(s.rest[0])) {
		return true
	}
	ahead := *s
	ahead.spaces()
	digits := ahead.digits()
	ahead.spaces()
	unit := ahead.letters()
	ahead.unitWord()
	if digits == "" || lengthOf(unit) == 0 || ahead.divider() {
		return false
	}
	s.spaces()
	return true
}

// clockPeriod reads HH:MM:SS.
func (s *scanner) clockPeriod() time.Duration {
	total := new(big.Rat)
	for _, length := range [...]time.Duration{time.Hour, time.Minute, time.Second} {
		digits := s.digits()
		if digits == "" || length != time.Second && !s.accept(":") {
			refuse("a period with colons needs hours, minutes and seconds\nwrite 00:01:00 or 1m")
		}
		total.Add(total, times(number(digits), int64(length)))
	}
	return duration(total)
}

func duration(nanos *big.Rat) time.Duration {
	return time.Duration(ceil(nanos, int64(MaxPeriod), periodTooLong))
}

func monthPeriod(n *big.Rat) (time.Duration, int) {
	months := ceil(n, MaxMonths, periodTooLong)
	if !n.IsInt() || months == 0 {
		refuse("months must be a whole number above zero\nwrite the period in days, such as 45d")
	}
	return time.Duration(months) * longestMonth, int(months)
}

func monthsIn(unit string) int64 {
	switch strings.TrimSuffix(strings.ToLower(unit), "s") {
	case "mo", "mon", "month":
		return 1
	case "y", "yr", "year":
		return 12
	}
	return 0
}

func lengthOf(unit string) time.Duration {
	switch strings.ToLower(unit) {
	case "ns", "nanosecond", "nanoseconds":
		return time.Nanosecond
	case "us", "µs", "μs", "microsecond", "microseconds":
		return time.Microsecond
	case "ms", "msec", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return Day
	case "w", "wk", "week", "weeks":
		return 7 * Day
	}
	return 0
}
