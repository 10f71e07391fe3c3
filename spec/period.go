package spec

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"
)

const unitsFix = "use ms, s, m, h, d, week or month, as in 10/30s"

// ParseDuration reads a length of time as a spec's period is written: "90s",
// "1h30m", "2 days", "00:01:00". Zero is allowed, and needs no unit.
func ParseDuration(text string) (time.Duration, error) {
	s := &scanner{strings.TrimSpace(text)}
	if s.rest == "0" {
		return 0, nil
	}
	d, months, err := s.period()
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

func (s *scanner) period() (d time.Duration, months int, err *Error) {
	s.spaces()
	if s.accept("-") {
		return 0, 0, refuse("the period is negative", "write 10/s or 10/30s")
	}
	if ahead := *s; ahead.digits() != "" && ahead.accept(":") {
		d, err = s.clockPeriod()
		return d, 0, err
	}
	total := new(big.Rat)
	for first := true; first || s.periodGoesOn(); first = false {
		n, unit, err := s.periodPart()
		if err != nil {
			return 0, 0, err
		}
		if per := monthsIn(unit); per > 0 && first {
			return monthPeriod(times(n, per))
		}
		length := lengthOf(unit)
		switch {
		case unit == "M" && first && !s.periodGoesOn():
			return 0, 0, refuse(`"M" could mean minute or month`, "write 1m for a minute, or month@UTC for a calendar month")
		case length == 0:
			return 0, 0, refuse(fmt.Sprintf("unknown unit of time %q", unit), unitsFix)
		}
		total.Add(total, times(n, int64(length)))
	}
	d, err = duration(total)
	return d, 0, err
}

func (s *scanner) periodPart() (n *big.Rat, unit string, err *Error) {
	digits := s.digits()
	ahead := *s
	if digits == "" || !ahead.accept("-") { // as in "a 15-minute window"
		ahead.spaces()
	}
	unit = ahead.letters()
	n, ok := number(digits)
	switch {
	case digits == "" && unit == "":
		return nil, "", refuse("missing period", "write 10/s or 10/30s")
	case digits == "":
		n = big.NewRat(1, 1)
	case !ok:
		return nil, "", refuse(fmt.Sprintf("%q is not a number", digits), "write 30s or 1.5h")
	case unit == "":
		return nil, "", refuse(fmt.Sprintf("period %q has no unit", digits), fmt.Sprintf("write %[1]ss, %[1]sm or %[1]sh", digits))
	}
	*s = ahead
	return n, unit, nil
}

// periodGoesOn moves to the next part of "1h30m" or "1h 30m", if what follows
// is not the count of another window.
func (s *scanner) periodGoesOn() bool {
	if s.rest != "" && isDigit(rune(s.rest[0])) {
		return true
	}
	next := *s
	next.spaces()
	ahead := next
	if ahead.digits() == "" {
		return false
	}
	ahead.spaces()
	if lengthOf(ahead.letters()) == 0 {
		return false
	}
	ahead.unitWord()
	if ahead.divider() {
		return false
	}
	*s = next
	return true
}

// clockPeriod reads HH:MM:SS.
func (s *scanner) clockPeriod() (time.Duration, *Error) {
	total := new(big.Rat)
	for _, length := range [...]time.Duration{time.Hour, time.Minute, time.Second} {
		n, ok := number(s.digits())
		if !ok || length != time.Second && !s.accept(":") {
			return 0, refuse("a period with colons needs hours, minutes and seconds", "write 00:01:00 or 1m")
		}
		total.Add(total, times(n, int64(length)))
	}
	return duration(total)
}

func duration(nanos *big.Rat) (time.Duration, *Error) {
	n, fits := ceil(nanos, int64(MaxPeriod))
	if !fits {
		return 0, errPeriodTooLong()
	}
	return time.Duration(n), nil
}

func monthPeriod(n *big.Rat) (time.Duration, int, *Error) {
	months, fits := ceil(n, MaxMonths)
	switch {
	case !fits:
		return 0, 0, errPeriodTooLong()
	case !n.IsInt() || months == 0:
		return 0, 0, refuse("months must be a whole number above zero", "write the period in days, such as 45d")
	}
	return time.Duration(months) * longestMonth, int(months), nil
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
