package spec

import (
	"math/big"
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

// phrase reads the given words, in any letter case, if they come next.
func (s *scanner) phrase(words ...string) bool {
	ahead := *s
	for _, word := range words {
		ahead.spaces()
		if !strings.EqualFold(ahead.letters(), word) {
			return false
		}
	}
	*s = ahead
	return true
}

// divider reads what stands between a count and its period: "/", "per", "a" or the like.
func (s *scanner) divider() bool {
	ahead := *s
	ahead.spaces()
	if !ahead.accept("/") {
		switch strings.ToLower(ahead.letters()) {
		case "per":
		case "a", "an", "each", "every", "in":
			// With a divider of its own, such a word is a unit: "100 in/s".
			next := ahead
			if next.take(unicode.IsSpace) == "" || next.accept("/") || next.phrase("per") {
				return false
			}
			_ = ahead.phrase("a") || ahead.phrase("any")
		default:
			return false
		}
	}
	*s = ahead
	return true
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func isSeparator(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }

// number reads a decimal exactly.
func number(digits string) (*big.Rat, bool) {
	if strings.HasPrefix(digits, "_") || strings.HasSuffix(digits, "_") {
		return nil, false
	}
	return new(big.Rat).SetString(strings.ReplaceAll(digits, "_", ""))
}

func times(r *big.Rat, n int64) *big.Rat { return new(big.Rat).Mul(r, big.NewRat(n, 1)) }

func floor(r *big.Rat) *big.Int { return new(big.Int).Quo(r.Num(), r.Denom()) }

// ceil rounds r up, and reports whether the result is at most limit.
func ceil(r *big.Rat, limit int64) (int64, bool) {
	if r.Cmp(big.NewRat(limit, 1)) > 0 {
		return 0, false
	}
	n := floor(r).Int64()
	if !r.IsInt() {
		n++
	}
	return n, true
}

// Split returns n as a whole number and millionths, rounded up, and whether it
// is at most MaxCount. n must not be negative.
func Split(n *big.Rat) (whole, millionths int64, fits bool) {
	if _, fits := ceil(n, MaxCount); !fits {
		return 0, 0, false
	}
	whole = floor(n).Int64()
	millionths, _ = ceil(times(new(big.Rat).Sub(n, big.NewRat(whole, 1)), 1e6), 1e6)
	return whole + millionths/1e6, millionths % 1e6, true
}
