package spec

import (
	"fmt"
	"math/big"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// An amount is what stands before a window's period.
type amount struct {
	count *big.Rat
	unit  string
	// period is set if the unit brings its own, as RPM and Mbps do.
	period      time.Duration
	abbreviated bool
}

// amount reads a count with its multiplier and unit.
func (s *scanner) amount() (a amount, err *Error) {
	digits, err := s.countDigits()
	if err != nil {
		return a, err
	}
	var ok bool
	if a.count, ok = number(digits); !ok {
		return a, refuse(fmt.Sprintf("%q is not a number", digits), "write 1000, 1_000, 1k or 0.5")
	}
	word := s.unitWord()
	if whole, group, _ := strings.Cut(digits, "."); word == "" && len(group) == 3 && strings.HasSuffix(group, "00") && strings.Trim(whole, "0") != "" {
		return a, refuse(`"." could start a fraction or mark thousands`, fmt.Sprintf("write %s%s or %s", whole, group, decimal(a.count)))
	}
	if factor := multiplier(word); factor > 0 {
		a.count, word = times(a.count, factor), s.unitWord()
		a.abbreviated = word == ""
	}
	if isSize, err := a.setSize(digits, word); isSize {
		return a, err
	}
	word = s.longerUnit(strings.ToLower(word))
	ahead := *s
	return a, a.setUnit(digits, word, ahead.divider())
}

// countDigits takes commas for thousands only where a word follows, as in
// "5,000 requests". In "1,000/h" the comma could separate windows.
func (s *scanner) countDigits() (string, *Error) {
	switch {
	case s.accept("-"):
		return "", refuse("the count is negative", "write a count above zero, such as 10/s")
	case s.accept("$"), s.accept("€"), s.accept("£"):
		return "", refuse("a currency is written as a unit", "write '5 usd/ever' or '0.5 eur/1d'")
	}
	digits := s.digits()
	switch {
	case digits == "" && strings.EqualFold(s.word(), "unlimited"):
		return "", refuse("'unlimited' cannot be combined with anything", "write it alone, or leave it out")
	case digits == "":
		return "", refuse("missing count", exampleFix)
	}
	for ahead, joined := *s, digits; ahead.accept(","); {
		group := ahead.digits()
		joined += group
		if len(group) != 3 {
			break
		}
		if next := ahead; next.take(unicode.IsSpace) != "" && next.word() != "" {
			*s = ahead
			return joined, nil
		}
	}
	return digits, nil
}

// unitWord reads the next word as it was written, unless it starts the rest of the window.
func (s *scanner) unitWord() string {
	if ahead := *s; ahead.divider() || ahead.atOnce() && !ahead.divider() {
		return ""
	}
	ahead := *s
	ahead.spaces()
	word := ahead.word()
	if word != "" {
		*s = ahead
	}
	return word
}

// longerUnit reads the second word of "API calls" or "input tokens".
func (s *scanner) longerUnit(first string) string {
	ahead := *s
	switch second := strings.ToLower(ahead.unitWord()); {
	case second == "tokens":
		*s = ahead
		return first + "-tokens"
	case first == "api" && second != "" && Unit(second) == "":
		*s = ahead
		return second
	}
	return first
}

func multiplier(word string) int64 {
	switch strings.ToLower(word) {
	case "k", "thousand":
		return 1e3
	case "m", "million":
		return 1e6
	case "g", "billion":
		return 1e9
	case "t":
		return 1e12
	}
	return 0
}

// setSize reads units of bytes and of bits, such as MB, KiB, Mbit and Mbps.
func (a *amount) setSize(digits, word string) (isSize bool, err *Error) {
	lower := strings.NewReplacer("kilo", "k", "mega", "m", "giga", "g").Replace(strings.ToLower(word))
	end := strings.LastIndexByte(lower, 'b')
	if end < 0 {
		return false, nil
	}
	size, _ := humanize.ParseBytes("1" + lower[:end+1]) // zero for a word that is no size
	if size == 0 {
		return false, nil
	}
	bits := false
	switch lower[end:] {
	case "byte", "bytes":
	case "bit", "bits":
		bits = true
	case "bps":
		a.period, bits = time.Second, !strings.HasSuffix(word, "Bps")
	case "b":
		// Lower case throughout says nothing, but Mb is how bits are written.
		if word != lower && strings.HasSuffix(word, "b") {
			return true, refuse(fmt.Sprintf("%q could mean bits or bytes", word), fmt.Sprintf("write %[1]s%[2]sB for bytes, or %[1]s%[2]sbit", digits, word[:end]))
		}
	default:
		return false, nil
	}
	a.count, a.unit = times(a.count, int64(size)), Bytes
	if bits {
		a.count.Quo(a.count, big.NewRat(8, 1))
	}
	if (size > 1 || bits) && a.count.Cmp(big.NewRat(1, 1)) > 0 {
		a.count.SetInt(floor(a.count))
	}
	return true, nil
}

// setUnit reads RPM and the like as a rate, unless a period follows.
func (a *amount) setUnit(digits, word string, hasPeriod bool) *Error {
	if what, per, found := strings.Cut(word, "p"); found && !hasPeriod && len(per) == 1 && lengthOf(per) > 0 {
		unit, known := map[string]string{"r": "", "q": "", "t": "tokens", "it": "input-tokens", "ot": "output-tokens"}[what]
		switch {
		case word == "tps":
			return refuse(`"TPS" could count transactions or tokens`, fmt.Sprintf("write %[1]s/s or '%[1]s tokens/s'", digits))
		case known:
			a.unit, a.period = unit, lengthOf(per)
			return nil
		}
	}
	a.unit = Unit(word)
	if len(a.unit) == 1 || a.unit == "per" || len(a.unit) > 1 && isDigit(rune(a.unit[1])) {
		return refuse(fmt.Sprintf("unknown multiplier or unit %q", word), "write 5k, 1.5M, 2MB or '500 tokens'")
	}
	return nil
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

// Fractional reports whether amounts of a unit are exact to a millionth. Events and bytes are whole.
func Fractional(unit string) bool { return unit != "" && unit != Bytes }

// ParseCount reads a whole count as a spec has it, without a period: 50, 20k or 4MB.
func ParseCount(text string) (int64, error) {
	s := &scanner{strings.TrimSpace(text)}
	a, err := s.amount()
	if err == nil && s.rest == "" && a.period == 0 && a.count.IsInt() && a.count.Sign() > 0 {
		if n, fits := ceil(a.count, MaxCount); fits {
			return n, nil
		}
	}
	return 0, fmt.Errorf("%q is not a whole count above zero, such as 50, 20k or 4MB", text)
}
