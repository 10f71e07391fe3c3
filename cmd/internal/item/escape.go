package item

import (
	"errors"
	"fmt"
	"html"
	"net/url"
	"regexp"
	"strings"
	"sync"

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

var errMissing = errors.New("the item has no such value")

// A value is what a mark stands for.
type value struct {
	text string
	json string // empty if the value came from text, and so has no type
}

type escape func(value) (string, error)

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

// chooseEscape gives the mark at an offset the escape for the text around it.
// scanner has seen the literal text before it.
func (t *Template) chooseEscape(m *mark, text string, at int, scanner jsonScanner) error {
	syntax := t.syntax
	if syntax == Multipart {
		syntax, scanner = syntaxInPart(text[:at], t.boundary)
	}
	switch {
	case syntax == URL && at == 0 && m.keepsSlashes:
		m.escape = asIs
	case syntax == URL && !t.reachesPath(text[:at]):
		return errors.New(m.text + " could change the server; a mark may stand in the path or the query, or give the whole URL, as in {+name}")
	case syntax == URL:
		m.escape = inURL(m.keepsSlashes)
	case syntax == JSON && scanner.escaped:
		return errors.New(m.text + " follows a backslash")
	case syntax == JSON && scanner.inString:
		m.escape = inString
	case syntax == JSON:
		m.escape, m.isBare = asJSON, true
	case syntax == Header && scanner.inString && t.syntax == Multipart:
		m.escape = inHeader(`"\`)
	case syntax == Header && scanner.inString:
		m.escape = inHeader(`"\;`) // quotes do not protect a cookie
	case syntax == Header && (strings.Contains(text, "=") || t.syntax == Multipart):
		m.escape = inHeader("\";, \t")
	default:
		m.escape = map[Syntax]escape{Argument: asIs, Header: inHeader(""), Form: inForm, XML: inXML}[syntax]
	}
	return nil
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
func syntaxInPart(before, boundary string) (syntax Syntax, scanner jsonScanner) {
	part := strings.ReplaceAll(before[max(strings.LastIndex(before, boundary), 0):], "\r", "")
	head, content, inContent := strings.Cut(part, "\n\n")
	if !inContent {
		scanner.scan(head)
		return Header, scanner
	}
	scanner.scan(content)
	_, contentType, _ := strings.Cut(strings.ToLower(head), "\ncontent-type:")
	return SyntaxOfType(contentType[:indexOrEnd(contentType, ";\n")]), scanner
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

func asIs(v value) (string, error)   { return v.text, nil }
func inForm(v value) (string, error) { return url.QueryEscape(v.text), nil }
func inXML(v value) (string, error)  { return html.EscapeString(v.text), nil }

// reserved matches what {+name} keeps, as RFC 6570 does. "#" is left out, since
// what follows it would never be sent.
var reserved = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`%25[[:xdigit:]]{2}|%(?:2[146-9A-CF]|3[ABDF]|40|5[BD])`)
})

// inURL leaves only what has no meaning in either a path or a query, unless it keeps slashes.
func inURL(keepsSlashes bool) escape {
	return func(v value) (string, error) {
		escaped := strings.ReplaceAll(url.QueryEscape(v.text), "+", "%20")
		if keepsSlashes {
			escaped = reserved().ReplaceAllStringFunc(escaped, func(code string) string {
				plain, _ := url.PathUnescape(code) // it is valid
				return plain
			})
		}
		return escaped, nil
	}
}

// inHeader refuses the characters that would end the value, since headers share no way to escape them.
func inHeader(ends string) escape {
	return func(v value) (string, error) {
		if !httpguts.ValidHeaderFieldValue(v.text) {
			return "", errors.New("a header cannot hold a line break or another control character")
		}
		if at := strings.IndexAny(v.text, ends); at >= 0 {
			return "", fmt.Errorf("the value holds %q, which would end it in this header", v.text[at])
		}
		return v.text, nil
	}
}

func inString(v value) (string, error) {
	quoted := AppendJSONString(nil, v.text)
	return string(quoted[1 : len(quoted)-1]), nil
}

// asJSON keeps a value's type. Text has none, and must spell a number, a boolean or null.
func asJSON(v value) (string, error) {
	if v.json != "" {
		return v.json, CheckJSON(v.json)
	}
	const quoteIt = "; put the mark in quotes to send it as a string"
	text := strings.TrimSpace(v.text)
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

var asServersRead = strings.NewReplacer("%2e", ".", `\`, "/")

// checkSegments refuses a value that would lead to another path. No escape helps
// here, since servers read %2E as a dot. spans are where the values stand.
func checkSegments(address string, spans [][2]int) error {
	path := address[:indexOrEnd(address, "?#")]
	for _, span := range spans {
		if span[0] > len(path) {
			break
		}
		start, end := strings.LastIndexAny(path[:span[0]], `/\`)+1, min(span[1], len(path))
		segments := strings.ToLower(path[start : end+indexOrEnd(path[end:], `/\`)])
		segments = "/" + asServersRead.Replace(segments) + "/"
		if segments == "//" || strings.Contains(segments, "/./") || strings.Contains(segments, "/../") {
			return errors.New(`a value that is empty, "." or ".." cannot be a part of a path`)
		}
	}
	return nil
}
