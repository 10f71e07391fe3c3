package item

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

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

var (
	errMissing   = errors.New("the item has no such value")
	errNoColumns = errors.New("the item is a plain line; read rows or objects with --input csv or --input json")
	errNotUTF8   = errors.New("the value is not UTF-8 text")
)

// A value is what a mark stands for.
type value struct {
	text string
	json string // empty if the value came from text, and so has no type
}

type escape func(out []byte, v value) ([]byte, error)

// IsJSON reports whether text is a JSON object or array once its marks are filled.
func IsJSON(text string, marks Marks) bool {
	t, err := ParseTemplate(text, JSON, marks)
	if err != nil || !strings.HasPrefix(strings.TrimSpace(text), "{") && !strings.HasPrefix(strings.TrimSpace(text), "[") {
		return false
	}
	var sample []byte
	for _, p := range t.pieces {
		if p.escape != nil {
			p.text = "0"
		}
		sample = append(sample, p.text...)
	}
	return json.Valid(sample)
}

// chooseEscapes gives each mark the escape for the text around it.
func (t *Template) chooseEscapes() error {
	var before strings.Builder // the literal text so far
	var scanner jsonScanner
	hasParameters := slices.ContainsFunc(t.pieces, func(p piece) bool { return p.escape == nil && strings.Contains(p.text, "=") })
	for i := range t.pieces {
		p, syntax := &t.pieces[i], t.syntax
		if p.escape == nil {
			before.WriteString(p.text)
			scanner.scan(p.text)
			continue
		}
		if syntax == Multipart {
			syntax, scanner = syntaxInPart(before.String(), t.boundary)
		}
		switch {
		case syntax == URL:
			if _, rest, _ := strings.Cut(before.String(), "://"); !strings.ContainsAny(strings.TrimLeft(rest, `/\`), "/?#") {
				return errors.New(p.text + " could change the server; a mark may stand only in the path or the query")
			}
			p.escape = inURL
		case syntax == JSON && scanner.escaped:
			return errors.New(p.text + " follows a backslash")
		case syntax == JSON && scanner.inString:
			p.escape = inString
		case syntax == JSON && p.selector == nil:
			p.escape = nil // JSON's own empty object
		case syntax == Header && scanner.inString && t.syntax == Multipart:
			p.escape = inHeader(`"\`)
		case syntax == Header && scanner.inString:
			p.escape = inHeader(`"\;`) // quotes do not protect a cookie
		case syntax == Header && (hasParameters || t.syntax == Multipart):
			p.escape = inHeader("\";, \t")
		default:
			p.escape = [...]escape{Argument: asIs, Header: inHeader(""), Form: inForm, JSON: asJSON, XML: inXML}[syntax]
		}
	}
	return nil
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

func asIs(out []byte, v value) ([]byte, error) { return append(out, v.text...), nil }

func inForm(out []byte, v value) ([]byte, error) { return append(out, url.QueryEscape(v.text)...), nil }

// inURL leaves only what has no meaning in either a path or a query.
func inURL(out []byte, v value) ([]byte, error) {
	return append(out, strings.ReplaceAll(url.QueryEscape(v.text), "+", "%20")...), nil
}

func inXML(out []byte, v value) ([]byte, error) {
	return append(out, html.EscapeString(v.text)...), nil
}

// inHeader refuses the characters that would end the value, since headers share no way to escape them.
func inHeader(ends string) escape {
	return func(out []byte, v value) ([]byte, error) {
		if !httpguts.ValidHeaderFieldValue(v.text) {
			return nil, errors.New("a header cannot hold a line break or another control character")
		}
		if at := strings.IndexAny(v.text, ends); at >= 0 {
			return nil, fmt.Errorf("the value holds %q, which would end it in this header", v.text[at])
		}
		return append(out, v.text...), nil
	}
}

func inString(out []byte, v value) ([]byte, error) {
	if !utf8.ValidString(v.text) {
		return nil, errNotUTF8
	}
	return appendEscaped(out, v.text), nil
}

// asJSON keeps a value's type. Text is a string, unless it spells a number, true or false.
func asJSON(out []byte, v value) ([]byte, error) {
	switch {
	case v.json != "" && json.Valid([]byte(v.json)):
		return append(out, v.json...), nil
	case v.text == "true" || v.text == "false" || strings.Trim(v.text, "+-.0123456789eE") == "" && json.Valid([]byte(v.text)):
		return append(out, v.text...), nil
	case !utf8.ValidString(v.text):
		return nil, errNotUTF8
	}
	return AppendJSONString(out, v.text), nil
}

// AppendJSONString adds text to out as a JSON string. Bytes that are not UTF-8
// stay as they are.
func AppendJSONString(out []byte, text string) []byte {
	return append(appendEscaped(append(out, '"'), text), '"')
}

func appendEscaped(out []byte, text string) []byte {
	const hex = "0123456789abcdef"
	for _, c := range []byte(text) {
		switch {
		case c == '"' || c == '\\':
			out = append(out, '\\', c)
		case c == '\n':
			out = append(out, `\n`...)
		case c < ' ' || c == 0x7f:
			out = append(out, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		default:
			out = append(out, c)
		}
	}
	return out
}

// checkSegments refuses a value that would lead to another path. No escape helps
// here, since servers read %2E as a dot.
func checkSegments(address string, valueStarts []int) error {
	if len(valueStarts) == 0 {
		return nil
	}
	path := address[:indexOrEnd(address, "?#")]
	for _, at := range valueStarts {
		if at > len(path) {
			break
		}
		segment := path[strings.LastIndexAny(path[:at], `/\`)+1 : at+indexOrEnd(path[at:], `/\`)]
		if segment = strings.ReplaceAll(strings.ToLower(segment), "%2e", "."); segment == "" || segment == "." || segment == ".." {
			return errors.New(`a value that is empty, "." or ".." cannot be a part of a path`)
		}
	}
	return nil
}
