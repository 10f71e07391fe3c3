package spec

import (
	"math/big"
	"strings"
)

const exampleFix = "write a count and a period, such as 10/s or 60/1m,600/1h"

// Parse reads a spec. Its error is always an *Error.
func Parse(text string) (Spec, error) {
	s, parsed := &scanner{text}, Spec{Unlimited: true}
	var start string // of the window being read
	err := catch(func() {
		if len(text) > MaxLength {
			refuse("it is longer than %d bytes\n"+exampleFix, MaxLength)
		}
		if strings.EqualFold(strings.TrimSpace(text), "unlimited") {
			return
		}
		var windows []Window
		for s.take(isSeparator); s.rest != ""; s.take(isSeparator) {
			if len(windows) > 0 && s.phrase("and") {
				s.spaces()
			}
			start = s.rest
			windows = append(windows, s.window())
		}
		parsed, start = Of(windows...), ""
		switch {
		case parsed.IsZero():
			refuse("it is empty\n" + exampleFix)
		case len(parsed.Windows) > MaxWindows:
			refuse("it has more than %d windows\nkeep the windows that bind", MaxWindows)
		}
	})
	if err != nil {
		s.take(isNoSeparator)
		err.Spec, err.Part = text[:min(len(text), MaxLength)], strings.TrimSpace(strings.TrimSuffix(start, s.rest))
		return Spec{}, err
	}
	parsed.Source = text
	return parsed, nil
}

// MustParse is Parse for specs fixed in a program. It panics on an error.
func MustParse(text string) Spec {
	s, err := Parse(text)
	if err != nil {
		panic(err)
	}
	return s
}

func (s *scanner) window() Window {
	start := s.rest
	count, w := s.amount()
	switch {
	case w.Period > 0:
	case s.atOnce():
		w.AtOnce, w.Abbreviated = true, false
	case !s.divider():
		s.refuseNoDivider(count, strings.TrimSpace(strings.TrimSuffix(start, s.rest)))
	case s.phrase("ever"):
		w.Ever = true
	default:
		s.phrase("rolling", "sliding")
		w.Period, w.Months = s.period()
		s.phrase("window", "period")
	}
	w.Zone = s.zone()
	if ahead := *s; ahead.take(isNoSeparator) != "" {
		refuse("unexpected %q after the period\nseparate windows with a comma: 60/1m,600/1h", s.rest)
	}
	w.setCount(count)
	w.validate()
	return w
}

// atOnce reads the words that make a count a cap on running work.
func (s *scanner) atOnce() bool {
	return s.phrase("at once", "concurrent requests", "concurrent request", "concurrent calls", "concurrent jobs", "concurrent")
}

// setCount never rounds up. A fraction of an event or a byte becomes one per longer period.
func (w *Window) setCount(count *big.Rat) {
	w.Count = ceil(count, MaxCount, countTooLarge)
	switch {
	case count.IsInt():
	case Fractional(w.Unit):
		w.Count, w.Millionths, _ = Split(new(big.Rat).SetFrac(floor(times(count, 1e6)), big.NewInt(1e6)))
	case !w.Timed():
		refuse("the count must be whole\nwrite a whole number, or give a unit, as in '0.5 usd/ever'")
	case w.Zone != nil || w.Months > 0:
		refuse("a calendar window needs a whole count\nwrite 1/2d@UTC rather than 0.5/day@UTC")
	default:
		w.Count, w.Period, w.Written = 1, duration(times(count.Inv(count), int64(w.Period))), w.Period
	}
}

func (s *scanner) refuseNoDivider(count *big.Rat, written string) {
	ahead := *s
	if mark, group := ahead.take(isSeparator), ahead.digits(); len(mark) == 1 && len(group) == 3 {
		*s = ahead
		refuse("%q could separate windows or mark thousands\nwrite %[2]s%[3]s or %[2]s_%[3]s", mark, count.RatString(), group)
	}
	refuse("missing period\nwrite %[1]s/s, %[1]s/1m or the like, and quote a spec that has spaces", written)
}
