package text

import (
	"regexp"
	"strings"
	"sync"
)

// The patterns are compiled on first use, which most runs never reach.
var patterns = sync.OnceValue(func() (p struct{ user, parameter, field, token *regexp.Regexp }) {
	p.user = regexp.MustCompile(`(://)[^\s"]*@|^[^\s/@":]+:[^\s"/]*@`)
	p.parameter = regexp.MustCompile(`[?&][^\s=&?"]+=[^\s&"]+`)
	p.field = regexp.MustCompile(`(?i)((?:authorization|cookie|passw\w*|secret|token|api.?key)"?\s*[:=]\s*"?|bearer\s+)[^",;&]+`)
	p.token = regexp.MustCompile(`[\w-]{20,}`)
	return p
})

// Redact hides what may be a credential: a URL's user part and query values,
// the values of fields with telling names, and long random-looking words.
func Redact(s string) string {
	if len(s) < 20 && !strings.ContainsAny(s, "@=: ") {
		return s
	}
	p := patterns()
	s = p.user.ReplaceAllString(s, "$1")
	s = p.parameter.ReplaceAllStringFunc(s, func(pair string) string {
		name, value, _ := strings.Cut(pair, "=")
		if len(value) <= 6 && strings.Trim(value, "0123456789") == "" {
			return pair // a page number helps, and guards nothing
		}
		return name + "=…"
	})
	s = p.field.ReplaceAllString(s, "$1…")
	return p.token.ReplaceAllStringFunc(s, func(word string) string {
		if strings.ContainsAny(word, "0123456789") {
			return word[:4] + "…"
		}
		return word
	})
}
