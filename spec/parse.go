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
	count, unit, err := s.amount()
	if err != nil {
		return Window{}, err
	}
	w := Window{Unit: unit}
	if !s.divider() {
		return w, s.missingDivider(count)
	}
	if w.Period, w.Months, err = s.period(); err != nil {
		return w, err
	}
	if w.Zone, err = s.zone(); err != nil {
		return w, err
	}
	if ahead := *s; ahead.rest != "" && ahead.take(isSeparator) == "" {
		return w, refuse(fmt.Sprintf("unexpected %q after the period", s.rest), "separate windows with a comma: 60/1m,600/1h")
	}
	if err := w.setCount(count); err != nil {
		return w, err
	}
	return w, w.validate()
}

// setCount turns a fraction into one per longer period, so it never rounds up.
func (w *Window) setCount(count *big.Rat) *Error {
	var fits bool
	if w.Count, fits = ceil(count, MaxCount); !fits {
		return errCountTooLarge()
	}
	if count.IsInt() {
		return nil
	}
	if w.Zone != nil || w.Months > 0 {
		return refuse("a calendar window needs a whole count", "write 1/2d@UTC rather than 0.5/day@UTC")
	}
	period, fits := ceil(times(count.Inv(count), int64(w.Period)), int64(MaxPeriod))
	if !fits {
		return errPeriodTooLong()
	}
	w.Count, w.Period, w.Written = 1, time.Duration(period), w.Period
	return nil
}

func (s *scanner) missingDivider(count *big.Rat) *Error {
	ahead := *s
	if mark := ahead.take(isSeparator); len(mark) == 1 {
		if group := ahead.digits(); len(group) == 3 {
			*s = ahead
			return refuse(fmt.Sprintf("%q could separate windows or mark thousands", mark),
				fmt.Sprintf("write %[1]s%[2]s or %[1]s_%[2]s", count.RatString(), group))
		}
	}
	return refuse("missing period", fmt.Sprintf("write %[1]s/s, %[1]s/1m or the like, and quote a spec that has spaces", humanize.Ftoa(approximate(count))))
}

func approximate(r *big.Rat) float64 {
	f, _ := r.Float64()
	return f
}

// amount reads a count with its multiplier and unit.
func (s *scanner) amount() (count *big.Rat, unit string, err *Error) {
	if s.accept("-") {
		return nil, "", refuse("the count is negative", "write a count above zero, such as 10/s")
	}
	digits := s.digits()
	count, ok := number(digits)
	switch {
	case digits == "" && strings.EqualFold(s.word(), "unlimited"):
		return nil, "", refuse("'unlimited' cannot be combined with anything", "write it alone, or leave it out")
	case digits == "":
		return nil, "", refuse("missing count", exampleFix)
	case !ok:
		return nil, "", refuse(fmt.Sprintf("%q is not a number", digits), "write 1000, 1_000, 1k or 0.5")
	}
	word := s.unitWord()
	if whole, group, _ := strings.Cut(digits, "."); word == "" && len(group) == 3 && strings.HasSuffix(group, "00") && strings.Trim(whole, "0") != "" {
		return nil, "", refuse(`"." could start a fraction or mark thousands`, fmt.Sprintf("write %s%s or %s", whole, group, humanize.Ftoa(approximate(count))))
	}
	if factor := multiplier(word); factor > 0 {
		count, word = times(count, factor), s.unitWord()
	}
	if size, ok := byteSize(word); ok {
		bytes := times(count, size)
		if size > 1 && bytes.Cmp(big.NewRat(1, 1)) > 0 {
			bytes.SetInt(new(big.Int).Quo(bytes.Num(), bytes.Denom()))
		}
		return bytes, Bytes, nil
	}
	unit = Unit(word)
	switch {
	case strings.HasSuffix(unit, "bit"), strings.HasSuffix(unit, "bits"), strings.HasSuffix(unit, "bps"):
		return nil, "", refuse(fmt.Sprintf("unit %q counts bits", word), "divide by 8 and write bytes, such as 1MB/s")
	case len(unit) == 3 && (unit[:2] == "rp" || unit[:2] == "qp"):
		return nil, "", refuse(fmt.Sprintf("unknown unit %q", word), fmt.Sprintf("write %s/%c", digits, unit[2]))
	case len(unit) == 1, unit == "per", len(unit) > 1 && isDigit(rune(unit[1])):
		return nil, "", refuse(fmt.Sprintf("unknown multiplier or unit %q", word), "write 5k, 1.5M, 2MB or '500 tokens'")
	}
	return count, unit, nil
}

// unitWord reads the next word, unless it is the divider.
func (s *scanner) unitWord() string {
	if ahead := *s; ahead.divider() {
		return ""
	}
	ahead := *s
	ahead.spaces()
	word := ahead.word()
	if word != "" {
		*s = ahead
	}
	return strings.ToLower(word)
}

func multiplier(word string) int64 {
	switch word {
	case "k":
		return 1e3
	case "m":
		return 1e6
	case "g":
		return 1e9
	case "t":
		return 1e12
	}
	return 0
}

func byteSize(word string) (int64, bool) {
	if word == "byte" || word == Bytes {
		return 1, true
	}
	if !strings.HasSuffix(word, "b") {
		return 0, false
	}
	size, err := humanize.ParseBytes("1" + word)
	return int64(size), err == nil
}

// Unit returns the canonical name of a unit. Words that just mean "events",
// as in "10 requests/s", give the empty unit.
func Unit(word string) string {
	word = strings.ToLower(strings.TrimSpace(word))
	switch strings.TrimSuffix(word, "s") {
	case "r", "req", "query", "querie", "request", "call", "event", "line", "item":
		return ""
	case "byte":
		return Bytes
	}
	return word
}
