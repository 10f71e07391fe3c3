package text

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// The patterns are compiled on first use, which most runs never reach.
var patterns = sync.OnceValue(func() (p struct{ user, parameter, field, name, pair *regexp.Regexp }) {
	p.user = regexp.MustCompile(`(://)[^\s"]*@|^[^\s/@":]+:[^\s"/]*@`)
	p.parameter = regexp.MustCompile(`[?&][^\s=&?"]+=[^\s&"]+`)
	p.field = regexp.MustCompile(`(?i)((?:authorization|cookie|passw\w*|\bpass|pwd|secret|token|api.?key)"?\s*[:=]\s*"?|bearer\s+)[^",;&]+`)
	const name = `(?:[\w-]*(?:auth(?:oriz\w*|entic\w*|[_-]?code|_\w+)?|cookie|pass(?:w\w*|phrase|code)?|pwd|secret|token|key|sig|signature|` +
		`session|session_?id|credentials?|appid|app_id|jwt)|(?:[\w-]*[_-])?(?:pw|pin|otp))`
	p.name = regexp.MustCompile(`(?i)^` + name + `$`)
	// Each form is two groups: what leads to the value, and the value.
	p.pair = regexp.MustCompile(`(?i)` + strings.Join([]string{
		`((?:^|[?&;\s.\[]|%5B)` + name + `(?:\]|%5D)?=)((?:[^"&\\]|\\.)+)`, // a query, a form or an option
		`(name="` + name + `"\r?\n(?:.+\n)*?\r?\n)([^\r\n]+)`,              // a part of a multipart body
		`(\b` + name + `\\"\s*:\s*\\"|\b` + name + `\s*:\s*\\")([^"\\]+)`,  // JSON or GraphQL within a JSON string
		`(\b` + name + `["']?\s*[:=]\s*")((?:[^"\\]|\\.)+)`,
		`(\b` + name + `["']?\s*[:=]\s*')([^']+)`,
		`(\b` + name + `["']\s*:\s*)(-?\d[\w.+-]*|\[[^\]]*\]?)`, // a number or a list
		`((?m:^)[ \t]*` + name + `:[ \t]+)([^\r\n]+)`,           // YAML or a header
		`(<(?:\w+:)?` + name + `(?:\s[^<>]*)?>)([^<]+)`,
	}, "|"))
	return p
})

// Redact hides what may be a credential: a URL's user part and query values,
// the values of fields with telling names, and words that do not read as
// language or as a number. It is for display, since different texts may give
// the same result.
func Redact(s string) string { return hideRandom(hideValues(s), 8) }

// Mask is Redact for text that is shown so that its values can be checked. It
// keeps the query values whose names tell of no secret.
func Mask(s string) string {
	var out strings.Builder
	kept := 0
	for _, at := range secretSpans(s) {
		out.WriteString(s[kept:at[0]] + "…")
		kept = at[1]
	}
	return hideRandom(out.String()+s[kept:], 12)
}

// Secrets returns the values in s whose names tell of a credential.
func Secrets(s string) (values []string) {
	for _, at := range secretSpans(s) {
		values = append(values, s[at[0]:at[1]])
	}
	return values
}

func secretSpans(s string) (spans [][2]int) {
	for _, groups := range patterns().pair.FindAllStringSubmatchIndex(s, -1) {
		groups = slices.DeleteFunc(groups, func(at int) bool { return at < 0 })
		spans = append(spans, [2]int(groups[len(groups)-2:]))
	}
	return spans
}

// IsSecretName reports whether the name of a header or a field tells of a credential.
func IsSecretName(name string) bool { return patterns().name.MatchString(name) }

// Label returns a key as it may be stored and shown. A key that may hold a
// credential is cut where that starts, and ends in a hash, so that labels differ
// as their keys do.
func Label(key string) string {
	if _, err := netip.ParseAddr(key); err == nil {
		return key
	}
	shortest := 8
	if len(key) >= 16 && !strings.ContainsAny(key, ".:") {
		shortest = 4 // slashes cut base64 into short words
	}
	shown := hideRandom(hideValues(key), shortest)
	if shown == key {
		return key
	}
	shown, _, _ = strings.Cut(shown, "…")
	sum := sha256.Sum256([]byte(key))
	return fmt.Sprintf("%s…%x", shown, sum[:4])
}

func hideValues(s string) string {
	if !strings.ContainsAny(s, "@=: ") {
		return s
	}
	p := patterns()
	s = p.user.ReplaceAllString(s, "$1")
	s = p.parameter.ReplaceAllStringFunc(s, func(pair string) string {
		name, value, _ := strings.Cut(pair, "=")
		if len(value) <= 6 && strings.Trim(value, digits) == "" {
			return pair // a page number helps, and guards nothing
		}
		return name + "=…"
	})
	return p.field.ReplaceAllString(s, "$1…")
}

const (
	digits = "0123456789"
	lower  = "abcdefghijklmnopqrstuvwxyz"
	upper  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	joins  = "_-+"
)

// hideRandom hides each word of at least the given length that has a part which
// is not plain. A long word keeps its start, which often names its kind.
func hideRandom(s string, shortest int) string {
	var out strings.Builder
	for s != "" {
		start := strings.IndexAny(s, digits+lower+upper)
		if start < 0 {
			break
		}
		if start > 0 && s[start-1] == '%' && start+2 <= len(s) && s[start+1] < utf8.RuneSelf {
			out.WriteString(s[:start+2]) // an escape in a URL parts two words
			s = s[start+2:]
			continue
		}
		out.WriteString(s[:start])
		rest := strings.TrimLeft(s[start:], digits+lower+upper+joins)
		word := s[start : len(s)-len(rest)]
		switch s = rest; {
		case len(word) < shortest || isPlain(word):
			out.WriteString(word)
		case len(word) >= 20:
			out.WriteString(word[:4] + "…")
		default:
			out.WriteString("…")
		}
	}
	return out.String() + s
}

// isPlain reports whether each part of a word is very short, a number, or letters
// that can be spoken with perhaps a number after them.
func isPlain(word string) bool {
	odd := 0
	for part := range strings.FieldsFuncSeq(word, func(r rune) bool { return strings.ContainsRune(joins, r) }) {
		letters := strings.TrimRight(part, digits)
		switch {
		case len(part)-len(letters) <= 12 && (len(part) <= 15 || letters == part) && isSpoken(letters):
		case len(part) <= 4 && odd < 2: // s3, k8s
			odd++
		default:
			return false
		}
	}
	return true
}

// isSpoken accepts words such as "orders", "ORDERS" and "getOrders".
func isSpoken(letters string) bool {
	if strings.Trim(letters, upper) == "" {
		letters = strings.ToLower(letters)
	}
	for letters != "" {
		rest := strings.TrimLeft(letters[1:], lower)
		word := strings.ToLower(letters[:len(letters)-len(rest)])
		if strings.Contains(digits, word[:1]) || len(word) > 15 || len(word) < 3 && rest != "" {
			return false
		}
		for consonants := range strings.FieldsFuncSeq(word, func(r rune) bool { return strings.ContainsRune("aeiouy", r) }) {
			if len(consonants) > 5 {
				return false
			}
		}
		letters = rest
	}
	return true
}
