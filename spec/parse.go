package spec

import (
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const exampleFix = "write a count and a period, such as 10/s or 60/1m,600/1h"

// Parse reads a spec. Its error is always an *Error.
func Parse(text string) (Spec, error) {
	s, err := parse(text)
	if err != nil {
		err.Spec = text[:min(len(text), MaxLength)]
		return Spec{}, err
	}
	s.Source = text
	return s, nil
}

// MustParse is Parse for specs fixed in a program. It panics on an error.
func MustParse(text string) Spec {
	s, err := Parse(text)
	if err != nil {
		panic(err)
	}
	return s
}

func parse(text string) (Spec, *Error) {
	if len(text) > MaxLength {
		return Spec{}, refuse(fmt.Sprintf("it is longer than %d bytes", MaxLength), exampleFix)
	}
	if strings.EqualFold(strings.TrimSpace(text), "unlimited") {
		return Spec{Unlimited: true}, nil
	}
	var windows []Window
	s := &scanner{text}
	for s.take(isSeparator); s.rest != ""; s.take(isSeparator) {
		if len(windows) > 0 && s.phrase("and") {
			s.spaces()
		}
		start := s.rest
		w, err := s.window()
		if err != nil {
			s.take(func(r rune) bool { return !isSeparator(r) })
			err.Part = strings.TrimSpace(start[:len(start)-len(s.rest)])
			return Spec{}, err
		}
		windows = append(windows, w)
	}
	windows = canonical(windows)
	switch {
	case len(windows) == 0:
		return Spec{}, refuse("it is empty", exampleFix)
	case len(windows) > MaxWindows:
		return Spec{}, refuse(fmt.Sprintf("it has more than %d windows", MaxWindows), "keep the windows that bind")
	}
	return Spec{Windows: windows}, nil
}

func (s *scanner) window() (Window, *Error) {
	start := s.rest
	a, err := s.amount()
	if err != nil {
		return Window{}, err
	}
	written := strings.TrimSpace(strings.TrimSuffix(start, s.rest))
	w := Window{Unit: a.unit, Period: a.period, Abbreviated: a.abbreviated}
	switch {
	case w.Period > 0:
	case s.atOnce():
		w.AtOnce, w.Abbreviated = true, false
	case !s.divider():
		return w, s.missingDivider(a.count, written)
	case s.phrase("ever"):
		w.Ever = true
	default:
		_ = s.phrase("rolling") || s.phrase("sliding")
		if w.Period, w.Months, err = s.period(); err != nil {
			return w, err
		}
		_ = s.phrase("window") || s.phrase("period")
	}
	if w.Zone, err = s.zone(); err != nil {
		return w, err
	}
	if ahead := *s; ahead.rest != "" && ahead.take(isSeparator) == "" {
		return w, refuse(fmt.Sprintf("unexpected %q after the period", s.rest), "separate windows with a comma: 60/1m,600/1h")
	}
	if err := w.setCount(a.count); err != nil {
		return w, err
	}
	return w, w.validate()
}

// atOnce reads the words that make a count a cap on running work.
func (s *scanner) atOnce() bool {
	if s.phrase("at", "once") {
		return true
	}
	if !s.phrase("concurrent") {
		return false
	}
	_ = s.phrase("requests") || s.phrase("request") || s.phrase("calls") || s.phrase("jobs")
	return true
}

// setCount never rounds up. A fraction of an event or a byte becomes one per longer period.
func (w *Window) setCount(count *big.Rat) *Error {
	var fits bool
	w.Count, fits = ceil(count, MaxCount)
	if !fits {
		return errCountTooLarge()
	}
	switch {
	case count.IsInt():
		return nil
	case Fractional(w.Unit):
		w.Count, w.Millionths, _ = Split(new(big.Rat).SetFrac(floor(times(count, 1e6)), big.NewInt(1e6)))
		return nil
	case w.Ever || w.AtOnce:
		return refuse("the count must be whole", "write a whole number, or give a unit, as in '0.5 usd/ever'")
	case w.Zone != nil || w.Months > 0:
		return refuse("a calendar window needs a whole count", "write 1/2d@UTC rather than 0.5/day@UTC")
	}
	period, fits := ceil(times(count.Inv(count), int64(w.Period)), int64(MaxPeriod))
	if !fits {
		return errPeriodTooLong()
	}
	w.Count, w.Period, w.Written = 1, time.Duration(period), w.Period
	return nil
}

func (s *scanner) missingDivider(count *big.Rat, written string) *Error {
	ahead := *s
	if mark := ahead.take(isSeparator); len(mark) == 1 {
		if group := ahead.digits(); len(group) == 3 {
			*s = ahead
			return refuse(fmt.Sprintf("%q could separate windows or mark thousands", mark),
				fmt.Sprintf("write %[1]s%[2]s or %[1]s_%[2]s", count.RatString(), group))
		}
	}
	return refuse("missing period", fmt.Sprintf("write %[1]s/s, %[1]s/1m or the like, and quote a spec that has spaces", written))
}

// decimal writes a count for a hint.
func decimal(r *big.Rat) string {
	f, _ := r.Float64()
	return humanize.Ftoa(f)
}
