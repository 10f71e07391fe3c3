package item

import (
	"errors"
	"fmt"
	"html"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A Syntax is what a template makes, and so decides how values are escaped.
type Syntax uint8

// The syntaxes.
const (
	Argument Syntax = iota // one argument of a command, or plain text
	URL                    // marks may stand in its path and its query
	Header                 // a header's value
	Form                   // a body of name=value pairs
	JSON                   // marks stand inside strings, or for whole values
	XML
	Multipart // marks stand in a part's headers or its content
)

// IsJSON reports whether text is a JSON object or array once its marks are filled.
// It is also JSON if a mark is wrong, so that parsing it as JSON reports the mark.
func IsJSON(text string, marks Marks) bool {
	t, err := ParseTemplate(text, JSON, marks)
	if err != nil {
		return StartsAsJSON(text)
	}
	sample := strings.Join(t.texts, "0")
	if strings.TrimSpace(sample) == "0" && t.Marked() {
		return t.Uses("@this")
	}
	return StartsAsJSON(sample) && CheckJSON(sample) == nil
}

// place notes in the mark at an offset what the text around it asks of a value.
// scanner has seen the literal text before it.
func (t *Template) place(m *mark, text string, at int, scanner jsonScanner) error {
	m.syntax = t.syntax
	if t.syntax == Multipart {
		m.syntax, scanner = syntaxInPart(text[:at], t.boundary)
	}
	switch {
	case m.syntax == URL && at == 0 && m.keepsSlashes:
		m.syntax = Argument // it gives the whole URL
	case m.syntax == URL && !t.reachesPath(text[:at]):
		return errors.New(m.text + " could change the server; a mark may stand in the path or the query, or give the whole URL, as in {+name}")
	case m.syntax == JSON && scanner.escaped:
		return errors.New(m.text + " follows a backslash")
	case m.syntax == JSON:
		m.isBare = !scanner.inString
	case m.syntax != Header:
	case scanner.inString && t.syntax == Multipart:
		m.ends = `"\`
	case scanner.inString:
		m.ends = `"\;` // quotes do not protect a cookie
	case strings.Contains(text, "=") || t.syntax == Multipart:
		m.ends = "\";, \t"
	}
	return nil
}

// escape returns text as it may stand in the mark's place.
func (m mark) escape(text string) (string, error) {
	switch m.syntax {
	case URL:
		return inURL(text, m.keepsSlashes), nil
	case Header:
		return text, checkInHeader(text, m.ends)
	case Form:
		return url.QueryEscape(text), nil
	case XML:
		return html.EscapeString(text), nil
	case JSON:
		if m.isBare {
			return asJSON(text)
		}
		return EscapeJSON(text), nil
	}
	return text, nil
}

// reachesPath reports whether the start of a URL has left its server behind.
func (t *Template) reachesPath(start string) bool {
	_, rest, _ := strings.Cut(start, "://")
	if t.GivesServer() {
		rest = start
	}
	return strings.ContainsAny(strings.TrimLeft(rest, `/\`), "/?#")
}

// boundaryIn returns the line that starts the first part of a multipart body.
func boundaryIn(body string) string {
	for line := range strings.Lines(body) {
		if strings.HasPrefix(line, "--") {
			return strings.TrimSpace(line)
		}
	}
	return ""
}

// syntaxInPart says what the start of a multipart body leads up to.
func syntaxInPart(start, boundary string) (syntax Syntax, scanner jsonScanner) {
	part := strings.ReplaceAll(start[max(strings.LastIndex(start, boundary), 0):], "\r", "")
	head, content, inContent := strings.Cut(part, "\n\n")
	if !inContent {
		scanner.scan(head)
		return Header, scanner
	}
	scanner.scan(content)
	_, contentType, _ := strings.Cut(strings.ToLower(head), "\ncontent-type:")
	return SyntaxOfType(before(contentType, ";\n")), scanner
}

// SyntaxOfType returns JSON or XML for their media types in lower case, and otherwise Argument.
func SyntaxOfType(contentType string) Syntax {
	switch {
	case strings.Contains(contentType, "json"):
		return JSON
	case strings.Contains(contentType, "xml"), strings.Contains(contentType, "html"):
		return XML
	}
	return Argument
}

// reserved matches what {+name} keeps, as RFC 6570 does. "#" is left out, since
// what follows it would never be sent.
var reserved = lazyPattern(`%25[[:xdigit:]]{2}|%(?:2[146-9A-CF]|3[ABDF]|40|5[BD])`)

// inURL leaves only what has no meaning in either a path or a query, unless it keeps slashes.
func inURL(text string, keepsSlashes bool) string {
	escaped := strings.ReplaceAll(url.QueryEscape(text), "+", "%20")
	if !keepsSlashes {
		return escaped
	}
	return reserved().ReplaceAllStringFunc(escaped, func(code string) string {
		plain, _ := url.PathUnescape(code) // it is valid
		return plain
	})
}

// checkInHeader refuses the characters that would end the value, since headers share no way to escape them.
func checkInHeader(text, ends string) error {
	if !httpguts.ValidHeaderFieldValue(text) {
		return errors.New("a header cannot hold a line break or another control character")
	}
	if at := strings.IndexAny(text, ends); at >= 0 {
		return fmt.Errorf("the value holds %q, which would end it in this header", text[at])
	}
	return nil
}

// asJSON returns the number, boolean or null that text spells.
func asJSON(text string) (string, error) {
	const quoteIt = "; put the mark in quotes to send it as a string"
	text = strings.TrimSpace(text)
	switch lower := strings.ToLower(text); {
	case lower == "":
		return "null", nil
	case lower == "true" || lower == "false" || lower == "null":
		return lower, nil
	case strings.Trim(lower, "+-.,0123456789e") != "":
	case CheckJSON(text) == nil:
		return text, nil
	case strings.Contains(text, ","):
		return "", errors.New("a JSON number has a decimal point, and no comma" + quoteIt)
	case strings.HasPrefix(text, "0"):
		return "", errors.New("a JSON number has no leading zero" + quoteIt)
	}
	return "", errors.New("the value is not a JSON number, true, false or null" + quoteIt)
}

// leadsElsewhere matches segments of a path that are empty, or have "." or ".." as servers read them.
var leadsElsewhere = lazyPattern(`(?i)^$|(^|[/\\])(\.|%2e){1,2}($|[/\\])`)

// checkSegments refuses a value that would lead to another path. No escape helps
// here, since servers read %2E as a dot. spans are where the values stand.
func checkSegments(address string, spans [][2]int) error {
	path := before(address, "?#")
	for _, span := range spans {
		if span[0] > len(path) {
			break
		}
		start, end := strings.LastIndexAny(path[:span[0]], `/\`)+1, min(span[1], len(path))
		if leadsElsewhere().MatchString(path[start:end] + before(path[end:], `/\`)) {
			return errors.New(`a value that is empty, "." or ".." cannot be a part of a path`)
		}
	}
	return nil
}
