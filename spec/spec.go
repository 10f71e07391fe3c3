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
		err := catch(func() {
			w.validate()
			if s.Source != "" {
				return
			}
			// A stored budget keeps its windows as text.
			if again, _ := Parse(w.String()); again.String() != w.String() {
				refuse("it does not read back as itself\nuse a unit in lower case, and a zone from time.LoadLocation")
			}
		})
		if err != nil {
			err.Spec = w.String()
			return err
		}
	}
	return nil
}

func (w Window) validate() {
	switch {
	case w.Count < 0 || w.Count == 0 && w.Millionths <= 0:
		refuse("the count must be above zero\nwrite 1/s, or 'unlimited' for no limit; to stop a budget, pause it")
	case w.Count > MaxCount:
		refuse(countTooLarge)
	case w.AtOnce && w.Unit != "":
		refuse("only work can be counted at once, not %s\nwrite '4 at once'", w.Unit)
	case !w.Timed() && w.Zone != nil:
		refuse("a time zone needs a period\nleave out the zone")
	case !w.Timed():
	case w.Period <= 0:
		refuse("the period must be above zero\nwrite 10/s or 10/500ms")
	case w.Months > MaxMonths || w.Months == 0 && w.Period > MaxPeriod:
		refuse(periodTooLong)
	case w.Months != 0 && w.Zone == nil:
		refuse("months and years need a time zone\nwrite %s@UTC or @local for the calendar, or %d/30d for any 30 days", w, w.Count)
	case w.Zone != nil && w.Period%Day != 0 && Day%w.Period != 0:
		refuse("period %q does not fit a clock\nwith a zone, use whole days or a period that divides a day, such as 15m", FormatDuration(w.Period))
	}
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
	amount := strconv.FormatInt(n, 10)
	switch {
	case millionths != 0:
		amount += strings.TrimRight(fmt.Sprintf(".%06d", millionths), "0")
	case unit == Bytes:
		for _, name := range []string{"TiB", "TB", "GiB", "GB", "MiB", "MB", "KiB", "kB"} {
			if size := sizeOf(name); n != 0 && n%size == 0 {
				return strconv.FormatInt(n/size, 10) + name
			}
		}
		return amount + "B"
	}
	return strings.TrimSpace(amount + " " + unit)
}

// Of returns the spec of the given windows, in canonical order and without repeats.
func Of(windows ...Window) Spec {
	windows = slices.SortedStableFunc(slices.Values(windows), func(a, b Window) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.Unit, b.Unit),
			cmp.Compare(a.Count, b.Count), cmp.Compare(a.String(), b.String()))
	})
	return Spec{Windows: slices.CompactFunc(windows, func(a, b Window) bool { return a.String() == b.String() })}
}
