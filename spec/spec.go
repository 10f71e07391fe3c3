// Package spec turns rate limits such as "60/1m,600/1h" into validated
// windows, and back into one canonical text. It knows no clock.
package spec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Limits on what a spec may say.
const (
	MaxCount   = 1_000_000_000_000_000
	MaxPeriod  = 3660 * Day
	MaxMonths  = 120
	MaxWindows = 16
	MaxLength  = 1024 // bytes of text
)

// Day is a day without a change of daylight saving time.
const Day = 24 * time.Hour

// longestMonth stands for a month wherever a length is needed.
const longestMonth = 31 * Day

// Bytes is the unit of windows written as 1MB/s or 512KiB/s.
const Bytes = "bytes"

// A Spec is a set of windows that all apply at once. The zero value is not
// valid: having no limit must be asked for, with Unlimited.
type Spec struct {
	Windows   []Window
	Unlimited bool
	// Source is the text that was parsed, if any.
	Source string
}

// A Window is one term of a spec. Most allow Count of Unit per Period.
type Window struct {
	Count int64
	// Millionths adds a fraction to Count, in a named unit.
	Millionths int64
	Period     time.Duration
	// Unit is empty when the window counts events.
	Unit string
	// Zone makes the window reset on that zone's clock.
	Zone *time.Location
	// Months is set for calendar months; Period is then their greatest length.
	Months int
	// Ever allows Count in all, and AtOnce caps the work that is running.
	// Neither has a Period.
	Ever, AtOnce bool
	// Written is the period as it was typed, where a fraction changed it.
	Written time.Duration
	// Abbreviated means that the count had a multiplier and no unit, as in 1M/s.
	Abbreviated bool
}

// String returns the canonical form, which parses to the same windows.
func (s Spec) String() string {
	if s.Unlimited {
		return "unlimited"
	}
	parts := make([]string, len(s.Windows))
	for i, w := range s.Windows {
		parts[i] = w.String()
	}
	return strings.Join(parts, ",")
}

// IsZero reports whether s is the zero value.
func (s Spec) IsZero() bool { return !s.Unlimited && len(s.Windows) == 0 }

// Validate checks a Spec that was built by hand.
func (s Spec) Validate() error {
	switch {
	case s.Unlimited == (len(s.Windows) > 0):
		return errors.New("a spec has either windows or Unlimited")
	case len(s.Windows) > MaxWindows:
		return fmt.Errorf("a spec has at most %d windows", MaxWindows)
	}
	for _, w := range s.Windows {
		err := w.validate()
		if err == nil && s.Source == "" {
			// A stored budget keeps its windows as text.
			if again, _ := parse(w.String()); again.String() != w.String() {
				err = refuse("it does not read back as itself", "use a unit in lower case, and a zone from time.LoadLocation")
			}
		}
		if err != nil {
			err.Spec = w.String()
			return err
		}
	}
	return nil
}

func (w Window) validate() *Error {
	switch {
	case w.Count < 0 || w.Count == 0 && w.Millionths <= 0:
		return refuse("the count must be above zero", "write 1/s, or 'unlimited' for no limit; to stop a budget, pause it")
	case w.Count > MaxCount:
		return errCountTooLarge()
	case w.AtOnce && w.Unit != "":
		return refuse("only work can be counted at once, not "+w.Unit, "write '4 at once'")
	case !w.Timed() && w.Zone != nil:
		return refuse("a time zone needs a period", "leave out the zone")
	case !w.Timed():
	case w.Period <= 0:
		return refuse("the period must be above zero", "write 10/s or 10/500ms")
	case w.Months > MaxMonths || w.Months == 0 && w.Period > MaxPeriod:
		return errPeriodTooLong()
	case w.Months != 0 && w.Zone == nil:
		return refuse("months and years need a time zone",
			fmt.Sprintf("write %s@UTC or @local for the calendar, or %d/30d for any 30 days", w, w.Count))
	case w.Zone != nil && w.Period%Day != 0 && Day%w.Period != 0:
		return refuse(fmt.Sprintf("period %q does not fit a clock", FormatDuration(w.Period)),
			"with a zone, use whole days or a period that divides a day, such as 15m")
	}
	return nil
}

// Timed reports whether the window has a period.
func (w Window) Timed() bool { return !w.Ever && !w.AtOnce }

// rank orders windows from the shortest, with those that have no period last.
func (w Window) rank() time.Duration {
	switch {
	case w.Ever:
		return 2 * MaxPeriod
	case w.AtOnce:
		return 3 * MaxPeriod
	}
	return w.Period
}

// String returns the canonical form of the window.
func (w Window) String() string {
	text := FormatAmount(w.Count, w.Millionths, w.Unit)
	switch {
	case w.AtOnce:
		return text + " at once"
	case w.Ever:
		return text + "/ever"
	case w.Months > 0:
		text += "/" + strconv.Itoa(w.Months) + "month"
	default:
		text += "/" + FormatDuration(w.Period)
	}
	switch w.Zone {
	case nil:
		return text
	case time.Local:
		return text + "@local"
	}
	return text + "@" + w.Zone.String()
}

// FormatAmount writes an amount of a unit exactly, as a spec would.
func FormatAmount(n, millionths int64, unit string) string {
	switch {
	case millionths != 0:
		return strings.TrimSpace(strings.TrimRight(fmt.Sprintf("%d.%06d", n, millionths), "0") + " " + unit)
	case unit == Bytes:
		for _, size := range byteSizes {
			if n != 0 && n%size.bytes == 0 {
				return strconv.FormatInt(n/size.bytes, 10) + size.name
			}
		}
		return strconv.FormatInt(n, 10) + "B"
	}
	return strings.TrimSpace(strconv.FormatInt(n, 10) + " " + unit)
}

var byteSizes = [...]struct {
	name  string
	bytes int64
}{
	{"TiB", 1 << 40}, {"TB", 1e12}, {"GiB", 1 << 30}, {"GB", 1e9},
	{"MiB", 1 << 20}, {"MB", 1e6}, {"KiB", 1 << 10}, {"kB", 1e3},
}

func canonical(windows []Window) []Window {
	slices.SortStableFunc(windows, func(a, b Window) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.Unit, b.Unit),
			cmp.Compare(a.Count, b.Count), cmp.Compare(a.String(), b.String()))
	})
	return slices.CompactFunc(windows, func(a, b Window) bool { return a.String() == b.String() })
}

// An Error says what is wrong with a spec and how to put it right.
type Error struct {
	Spec  string
	Part  string // the offending window, if the spec holds more
	Cause string
	Fix   string
}

func (e *Error) Error() string {
	if e.Part != "" && e.Part != strings.TrimSpace(e.Spec) {
		return fmt.Sprintf("invalid spec %q at %q: %s", e.Spec, e.Part, e.Cause)
	}
	return fmt.Sprintf("invalid spec %q: %s", e.Spec, e.Cause)
}

// Hint suggests a fix.
func (e *Error) Hint() string { return e.Fix }

func refuse(cause, fix string) *Error { return &Error{Cause: cause, Fix: fix} }

func errCountTooLarge() *Error {
	return refuse("the count is too large", "the most is 10^15; write 'unlimited' for no limit")
}

func errPeriodTooLong() *Error {
	return refuse("the period is too long", "the most is 3660d, or 120 months")
}

// Of returns the spec of the given windows, in canonical order and without repeats.
func Of(windows ...Window) Spec { return Spec{Windows: canonical(slices.Clone(windows))} }
