package item

import (
	"strings"
	"unicode"
)

// word returns the nth word, from 1, as strings.Fields would split the line.
// Keyed --drop does little else, so ASCII is passed over without being decoded.
func word(line string, n int) (string, bool) {
	for line != "" {
		end := 0
		for end < len(line) && '!' <= line[end] && line[end] <= '~' {
			end++
		}
		rest, spaced := strings.CutPrefix(line[end:], " ")
		if !spaced {
			more := strings.IndexFunc(rest, unicode.IsSpace)
			if more < 0 {
				more = len(rest)
			}
			end += more
			rest = strings.TrimLeftFunc(line[end:], unicode.IsSpace)
		}
		if end > 0 {
			n--
			if n == 0 {
				return line[:end], true
			}
		}
		line = rest
	}
	return "", false
}
