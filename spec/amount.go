package spec

import (
	"fmt"
	"math/big"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// amount reads a count with its multiplier and unit. w has the unit, and a period if the unit
// brings its own, as RPM and Mbps do.
func (s *scanner) amount() (count *big.Rat, w Window) {
	digits := s.countDigits()
	count, word := number(digits), s.unitWord()
	if whole, group, _ := strings.Cut(digits, "."); word == "" && len(group) == 3 && strings.HasSuffix(group, "00") && strings.Trim(whole, "0") != "" {
		refuse("\".\" could start a fraction or mark thousands\nwrite %s%s or %s", whole, group, strings.TrimSuffix(strings.TrimRight(digits, "0"), "."))
	}
	if factor := multiplier(word); factor > 0 {
		count, word = times(count, factor), s.unitWord()
		w.Abbreviated = word == ""
	}
	if size := w.setSize(digits, word); size != nil {
		count.Mul(count, size)
		// Part of a byte is dropped, unless it was written as such.
		if one := big.NewRat(1, 1); size.Cmp(one) != 0 && count.Cmp(one) > 0 {
			count.SetInt(floor(count))
		}
		return count, w
	}
	word = s.longerUnit(strings.ToLower(word))
	w.setUnit(digits, word, s.dividerIsNext())
	return count, w
}

// countDigits takes commas for thousands only where a word follows, as in
// "5,000 requests". In "1,000/h" the comma could separate windows.
func (s *scanner) countDigits() string {
	digits := s.digits()
	switch {
	case digits != "":
	case s.accept("-"):
		refuse("the count is negative\nwrite a count above zero, such as 10/s")
	case strings.IndexAny(s.rest, "$€£") == 0:
		refuse("a currency is written as a unit\nwrite '5 usd/ever' or '0.5 eur/1d'")
	case s.phrase("unlimited"):
		refuse("'unlimited' cannot be combined with anything\nwrite it alone, or leave it out")
	default:
		refuse("missing count\n" + exampleFix)
	}
	for ahead, joined := *s, digits; ahead.accept(","); {
		group := ahead.digits()
		joined += group
		if len(group) != 3 {
			break
		}
		if next := ahead; next.take(unicode.IsSpace) != "" && next.word() != "" {
			*s = ahead
			return joined
		}
	}
	return digits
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

// sizeOf returns the bytes in a size such as kB or MiB, or zero for a word that is none.
func sizeOf(name string) int64 {
	size, _ := humanize.ParseBytes("1" + name)
	return int64(size)
}

// setSize reads units of bytes and of bits, such as MB, KiB, Mbit and Mbps. It returns
// the bytes in one, or nil if word is another unit.
func (w *Window) setSize(digits, word string) *big.Rat {
	lower := strings.NewReplacer("kilo", "k", "mega", "m", "giga", "g").Replace(strings.ToLower(word))
	end := strings.LastIndexByte(lower, 'b')
	if end < 0 {
		return nil
	}
	size, perByte := sizeOf(lower[:end+1]), int64(1)
	switch suffix := lower[end:]; {
	case size == 0:
		return nil
	case suffix == "bit", suffix == "bits":
		perByte = 8
	case suffix == "bps":
		w.Period = time.Second
		if !strings.HasSuffix(word, "Bps") {
			perByte = 8
		}
	case suffix == "b" && word != lower && strings.HasSuffix(word, "b"):
		// Lower case throughout says nothing, but Mb is how bits are written.
		refuse("%q could mean bits or bytes\nwrite %[2]sB for bytes, or %[2]sbit", word, digits+strings.TrimSuffix(word, "b"))
	case suffix != "b" && suffix != "byte" && suffix != "bytes":
		return nil
	}
	w.Unit = Bytes
	return big.NewRat(size, perByte)
}

// setUnit reads RPM and the like as a rate, unless a period follows.
func (w *Window) setUnit(digits, word string, hasPeriod bool) {
	what, per, _ := strings.Cut(word, "p")
	unit, isRate := rateUnits[what]
	w.Unit = Unit(word)
	switch {
	case word == "tps" && !hasPeriod:
		refuse("\"TPS\" could count transactions or tokens\nwrite %[1]s/s or '%[1]s tokens/s'", digits)
	case isRate && !hasPeriod && len(per) == 1 && lengthOf(per) > 0:
		w.Unit, w.Period = unit, lengthOf(per)
	case len(w.Unit) == 1 || w.Unit == "per" || len(w.Unit) > 1 && isDigit(rune(w.Unit[1])):
		refuse("unknown multiplier or unit %q\nwrite 5k, 1.5M, 2MB or '500 tokens'", word)
	}
}

// rateUnits holds the unit that the start of RPM, TPD and the like stands for.
var rateUnits = map[string]string{"r": "", "q": "", "t": "tokens", "it": "input-tokens", "ot": "output-tokens"}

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
func ParseCount(text string) (n int64, _ error) {
	err := catch(func() {
		s := &scanner{strings.TrimSpace(text)}
		if count, w := s.amount(); s.rest == "" && w.Period == 0 && count.IsInt() {
			n = ceil(count, MaxCount, countTooLarge)
		}
	})
	if err != nil || n == 0 {
		return 0, fmt.Errorf("%q is not a whole count above zero, such as 50, 20k or 4MB", text)
	}
	return n, nil
}
