package item

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// Marks says which marks a template has, beside {field:N} and {json:PATH}.
type Marks struct {
	// Whole stands for the whole item. It may be empty.
	Whole string
	// Names makes {name} a mark.
	Names bool
}

// A Template is text with marks for an item or its parts. Each value is escaped
// for its syntax. A Template is safe for concurrent use.
type Template struct {
	// texts are what stands before each mark, and after the last.
	texts  []string
	marks  []mark
	syntax Syntax
	// takenForCode holds what stands in braces that are no mark, as in {a,b}.
	takenForCode []string
	// boundary divides the parts of a Multipart.
	boundary string
}

type mark struct {
	text     string    // as it was written
	selector *Selector // nil for the whole item
	// keepsSlashes is set by a plus, as in {+name}.
	keepsSlashes bool
	// syntax is that of the mark's own place, which in a Multipart differs by part.
	syntax Syntax
	// isBare means that the mark stands outside quotes in JSON.
	isBare bool
	// ends are the characters that would end the value in a header.
	ends string
}

// lazyPattern compiles on first use, so that it does not slow the start of every command.
func lazyPattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	bracesPattern   = lazyPattern(`^\{(\+?)((?i:json):(?:[^{}]|\{[^{}]*\})*|[^{}\s](?:[^{}]*[^{}\s])?)?\}`)
	selectorPattern = lazyPattern(`^(?i:field|json|re|csv|tsv|col|column|row|header):`)
	// A name has none of the punctuation of JSON or code. {3} repeats something in a pattern.
	namePattern = lazyPattern(`^(?:\d{4,}|(?:\d*[\pL_@]|\d+[ ./%-])(?:[^"$*+,:;<=>\[\\\]|\n]|\$\)|\$$)*)$`)
)

// ParseTemplate finds the marks in text, which is for the given syntax.
func ParseTemplate(text string, syntax Syntax, marks Marks) (*Template, error) {
	t := &Template{syntax: syntax}
	if syntax == Multipart {
		t.boundary = boundaryIn(text)
	}
	var scanner jsonScanner
	literal := 0
	for at := 0; at < len(text); {
		m, err := t.markAt(text[:at], text[at:], marks)
		if err != nil {
			return nil, err
		}
		if m.text == "" {
			scanner.step(text[at])
			at++
			continue
		}
		if err := t.place(&m, text, at, scanner); err != nil {
			return nil, err
		}
		if !m.isBare || m.text != "{}" { // which is JSON's own empty object
			t.texts, t.marks = append(t.texts, text[literal:at]), append(t.marks, m)
			literal = at + len(m.text)
		}
		at += len(m.text)
	}
	t.texts = append(t.texts, text[literal:])
	return t, nil
}

// markAt returns the mark that rest starts with, or the zero mark.
func (t *Template) markAt(passed, rest string, marks Marks) (m mark, err error) {
	if marks.Whole != "" && strings.HasPrefix(rest, marks.Whole) {
		return mark{text: marks.Whole}, nil
	}
	if rest[0] != '{' {
		return m, nil
	}
	found := bracesPattern().FindStringSubmatch(rest)
	if found == nil {
		return m, nil
	}
	inner, isName := found[2], namePattern().MatchString(found[2])
	doubled := strings.HasSuffix(passed, "{") && strings.HasPrefix(rest, found[0]+"}")
	// A shell's ${HOME}, or curl's %{http_code}. In a request it may also be a price, as in ${amount}.
	isVariable := strings.HasSuffix(passed, "$") || strings.HasSuffix(passed, "%")
	m = mark{text: found[0], keepsSlashes: found[1] != ""}
	switch {
	case inner == "" && marks.Whole == "{}":
		return m, nil
	case selectorPattern().MatchString(inner):
		m.selector, err = ParseSelector(inner)
		if kind := before(strings.ToLower(inner), ":"); kind != "field" && kind != "json" {
			err = fmt.Errorf("%s is not a mark; use {field:N}, {json:PATH}, or the name of a column, as in {name}", m.text)
		}
		return m, err
	case !marks.Names || inner == "" || inner[0] == '"':
	case isVariable && t.syntax == Argument:
	case isName && doubled && t.syntax != Argument:
		return m, fmt.Errorf("{%s} has two pairs of braces; write %[1]s for a mark, or {{ %s }} for text", m.text, inner)
	case isName && !doubled && !isVariable:
		m.selector = &Selector{text: inner, kind: selectName, path: inner}
		return m, nil
	default:
		t.takenForCode = append(t.takenForCode, found[1]+inner)
	}
	return mark{}, nil
}

// Marked reports whether the template has a mark. A nil one has none.
func (t *Template) Marked() bool { return t != nil && len(t.marks) > 0 }

// GivesServer reports whether a URL starts with a mark, as in {+Link}.
func (t *Template) GivesServer() bool { return t.Marked() && t.texts[0] == "" }

// Selectors lists those of the marks, for Format.Selectors.
func (t *Template) Selectors() (all []*Selector) {
	for _, m := range t.marks {
		if m.selector != nil {
			all = append(all, m.selector)
		}
	}
	return all
}

// Uses reports whether a mark stands for the named field.
func (t *Template) Uses(name string) bool {
	return slices.ContainsFunc(t.Selectors(), func(s *Selector) bool { return strings.EqualFold(s.path, name) })
}

// Values returns what the marks stand for in an item, before it is escaped.
func (t *Template) Values(it *Item) (values []string) {
	for _, m := range t.marks {
		if value := m.valueIn(it); value.Exists() {
			text, _ := textOf(value)
			values = append(values, text)
		}
	}
	return values
}

// Fill returns the text for an item. Its errors quote no value.
func (t *Template) Fill(it *Item) (string, error) {
	for _, name := range t.takenForCode {
		if it.IsObject() && gjson.Get(it.Text, gjson.Escape(name)).Exists() {
			return "", fmt.Errorf("{%s} looks like code, and names a field too; write {json:%[1]s} for the field, or { %[1]s } for text", name)
		}
	}
	filled := t.texts[0] // without marks all items share it, which matters for a large body
	var spans [][2]int   // of the values
	for i, m := range t.marks {
		escaped, err := m.fill(it, t.syntax)
		if err != nil {
			return "", err
		}
		spans = append(spans, [2]int{len(filled), len(filled) + len(escaped)})
		filled += escaped + t.texts[i+1]
	}
	if t.Marked() && t.boundary != "" && strings.Count(filled, t.boundary) > strings.Count(strings.Join(t.texts, "\x00"), t.boundary) {
		return "", errors.New("a value holds the boundary of the multipart body; choose a longer boundary")
	}
	if t.syntax == URL {
		return filled, checkSegments(filled, spans)
	}
	return filled, nil
}

// fill returns the mark's value, escaped. syntax is that of the whole template.
func (m mark) fill(it *Item, syntax Syntax) (escaped string, err error) {
	s, value := m.selector, m.valueIn(it)
	text, found := textOf(value)
	// JSON's values have a type to keep. Lines, words and cells are only text.
	isTyped := s != nil && s.kind != selectField && (it.Table == nil || value.Type != gjson.String)
	switch {
	case s == nil && it.Table != nil && syntax != Argument:
		err = errors.New("the item is a whole CSV row; name a column in the mark, or use --input lines")
	case s != nil && s.kind == selectName && !it.IsObject():
		err = errors.New("the item is a plain line; read rows or objects with --input csv or --input json")
	case syntax != Argument && !utf8.ValidString(text):
		err = ErrNotText
	case m.isBare && isTyped && value.Exists():
		escaped, err = value.Raw, CheckJSON(value.Raw)
	case found:
		escaped, err = m.escape(text)
	case s.checkDepth(it) != nil:
		err = ErrTooDeep
	default:
		return "", fmt.Errorf("nothing at %s", m.text)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", m.text, err)
	}
	return escaped, nil
}

func (m mark) valueIn(it *Item) gjson.Result {
	if m.selector == nil {
		return gjson.Result{Type: gjson.String, Str: it.Text}
	}
	return m.selector.Value(it)
}
