package spec

import (
	"math/big"
	"slices"
	"strings"
	"unicode"
)

// A scanner is the text still to be read. Copy it to look ahead.
type scanner struct{ rest string }

func (s *scanner) take(belongs func(rune) bool) string {
	end := strings.IndexFunc(s.rest, func(r rune) bool { return !belongs(r) })
	if end < 0 {
		end = len(s.rest)
	}
	token := s.rest[:end]
	s.rest = s.rest[end:]
	return token
}

func (s *scanner) spaces() { s.take(unicode.IsSpace) }

func (s *scanner) accept(prefix string) (found bool) {
	s.rest, found = strings.CutPrefix(s.rest, prefix)
	return found
}

func (s *scanner) digits() string {
	return s.take(func(r rune) bool { return isDigit(r) || r == '.' || r == '_' })
}

func (s *scanner) letters() string { return s.take(unicode.IsLetter) }

// word reads the name of a multiplier or a unit.
func (s *scanner) word() string {
	if ahead := *s; ahead.letters() == "" {
		return ""
	}
	return s.take(func(r rune) bool { return unicode.IsLetter(r) || isDigit(r) || r == '_' || r == '-' })
}

// phrase reads the first of the choices that comes next, in any letter case.
func (s *scanner) phrase(choices ...string) bool {
	return slices.ContainsFunc(choices, func(choice string) bool {
		ahead := *s
		for word := range strings.FieldsSeq(choice) {
			ahead.spaces()
			if !strings.EqualFold(ahead.letters(), word) {
				return false
			}
		}
		*s = ahead
		return true
	})
}

// divider reads what stands between a count and its period: "/", "per", "a" or the like.
func (s *scanner) divider() bool {
	ahead := *s
	ahead.spaces()
	if !ahead.accept("/") && !ahead.phrase("per") {
		if !ahead.phrase("a", "an", "each", "every", "in") {
			return false
		}
		// With a divider of its own, such a word is a unit: "100 in/s".
		if next := ahead; next.take(unicode.IsSpace) == "" || next.accept("/") || next.phrase("per") {
			return false
		}
		ahead.phrase("a", "any")
	}
	*s = ahead
	return true
}

func (s *scanner) dividerIsNext() bool { return (&scanner{s.rest}).divider() }

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func isSeparator(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }

func isNoSeparator(r rune) bool { return !isSeparator(r) }

// number reads a decimal exactly.
func number(digits string) *big.Rat {
	n, valid := new(big.Rat).SetString(strings.ReplaceAll(digits, "_", ""))
	if !valid || strings.Trim(digits, "_") != digits {
		refuse("%q is not a number\nwrite 1000, 1_000 or 0.5", digits)
	}
	return n
}

func times(r *big.Rat, n int64) *big.Rat { return new(big.Rat).Mul(r, big.NewRat(n, 1)) }

func floor(r *big.Rat) *big.Int { return new(big.Int).Quo(r.Num(), r.Denom()) }

// ceil rounds r up. It refuses with tooLarge if r is above limit.
func ceil(r *big.Rat, limit int64, tooLarge string) int64 {
	if r.Cmp(big.NewRat(limit, 1)) > 0 {
		refuse("%s", tooLarge)
	}
	if r.IsInt() {
		return r.Num().Int64()
	}
	return floor(r).Int64() + 1
}

// Split returns n as a whole number and millionths, rounded up, and whether it
// is at most MaxCount. n must not be negative.
func Split(n *big.Rat) (whole, millionths int64, fits bool) {
	if n.Cmp(big.NewRat(MaxCount, 1)) > 0 {
		return 0, 0, false
	}
	whole = floor(n).Int64()
	millionths = ceil(times(new(big.Rat).Sub(n, big.NewRat(whole, 1)), 1e6), 1e6, countTooLarge)
	return whole + millionths/1e6, millionths % 1e6, true
}
