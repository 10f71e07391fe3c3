package item

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// SelectorHelp lists the selectors that read any item.
const SelectorHelp = "host, path, line, field:N, json:a.b, re:PATTERN or size[/N]"

type selectorKind uint8

const (
	selectHost selectorKind = iota + 1
	selectPath
	selectLine
	selectField
	selectJSON
	selectHeader
	selectPattern
	selectSize
	selectName // only in marks
	selectAll  // several as one key
)

// A Selector picks a part out of an item. It is safe for concurrent use.
type Selector struct {
	text string
	kind selectorKind
	n    int // the field, or what size is divided by
	// path is a name, or a GJSON path if isPath is set.
	path    string
	isPath  bool
	pattern *regexp.Regexp
	parts   []*Selector
}

// ParseSelector reads one of the forms in SelectorHelp, or header:NAME.
func ParseSelector(text string) (s *Selector, err error) {
	s = &Selector{text: text, n: 1}
	kind, argument, _ := strings.Cut(text, ":")
	kind = strings.ToLower(strings.TrimSpace(kind))
	divisor, divided := strings.CutPrefix(kind, "size/")
	switch {
	case kind == "field":
		s.kind = selectField
		s.n, _ = strconv.Atoi(strings.TrimSpace(argument))
	case divided && argument == "":
		s.kind = selectSize
		s.n, _ = strconv.Atoi(divisor)
	case argument == "":
		s.kind = map[string]selectorKind{"host": selectHost, "path": selectPath, "line": selectLine, "size": selectSize}[kind]
	case kind == "json" && strings.Trim(argument, ".") != "":
		s.kind, s.path = selectJSON, strings.TrimPrefix(argument, ".")
		s.isPath = strings.ContainsAny(s.path, `.@#|*?!{[\`)
	case kind == "header":
		s.kind, s.path = selectHeader, strings.TrimSpace(argument)
	case kind == "re":
		s.kind = selectPattern
		s.pattern, err = regexp.Compile(argument)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("selector %q: %w", text, err)
	case s.kind == 0:
		return nil, fmt.Errorf("unknown selector %q; use %s", text, SelectorHelp)
	case s.n < 1:
		return nil, fmt.Errorf("selector %q needs a whole number from 1, as in field:2 or size/4", text)
	}
	return s, nil
}

func (s *Selector) String() string { return s.text }

// OfBody reports whether the selector reads the body, where the item is a request.
func (s *Selector) OfBody() bool {
	return s.kind == selectSize || s.kind == selectJSON || slices.ContainsFunc(s.parts, (*Selector).OfBody)
}

// IsJSON reports whether the selector reads JSON.
func (s *Selector) IsJSON() bool {
	return s.kind == selectJSON || slices.ContainsFunc(s.parts, (*Selector).IsJSON)
}

// LooksThroughMembers reports whether the selector filters or maps an array of the
// item's that has members, as json:data.#(open==true)# does.
func (s *Selector) LooksThroughMembers(it *Item) bool {
	array, _, found := strings.Cut(s.path, "#")
	return found && gjson.Get(s.source(it), array+"#").Int() > 0
}

// source returns the text that json and size read.
func (s *Selector) source(it *Item) string {
	switch {
	case s.kind == selectSize && it.Sent != nil:
		return *it.Sent
	case it.Body != nil:
		return *it.Body
	}
	return it.Text
}

// checkDepth says why a selector found nothing, if that is the depth of the item's JSON.
func (s *Selector) checkDepth(it *Item) error {
	if !s.IsJSON() {
		return nil
	}
	return CheckDepth(s.source(it))
}

// Of returns the part, and whether the item has it. A JSON null counts as
// missing. The part may share memory with the item.
func (s *Selector) Of(it *Item) (string, bool) {
	switch s.kind {
	case selectHost:
		host, _ := it.locate()
		return host, host != ""
	case selectPath:
		host, path := it.locate()
		path = before(path, "?#")
		return cmp.Or(path, "/"), host+path != ""
	case selectLine:
		return content(it.Text), true
	case selectField:
		if it.Table == nil {
			return word(content(it.Text), s.n)
		}
		if cells := it.Cells(); s.n <= len(cells) {
			return cells[s.n-1], true
		}
		return "", false
	case selectJSON, selectName:
		return textOf(s.Value(it))
	case selectHeader:
		value := it.Header.Get(s.path)
		return value, value != ""
	case selectPattern:
		groups := s.pattern.FindStringSubmatch(content(it.Text))
		// A request is also known by its path, which a pattern may start at.
		if groups == nil && it.URL != nil {
			groups = s.pattern.FindStringSubmatch(it.URL.RequestURI())
		}
		if groups == nil {
			return "", false
		}
		return groups[min(1, len(groups)-1)], true
	case selectSize:
		return strconv.FormatInt(s.size(int64(len(s.source(it)))), 10), true
	}
	return s.join(it)
}

// Value is Of as JSON, with its type. It does not exist if the item lacks the part.
func (s *Selector) Value(it *Item) gjson.Result {
	isColumn := it.Table != nil && it.Body == nil && !s.isPath
	switch {
	case s.kind == selectName, s.kind == selectJSON && isColumn:
		value := it.Field(s.path)
		if !value.Exists() && it.Table != nil && count(it.Table.Names, s.path) > 0 {
			return stringValue("") // the row leaves out its last cells
		}
		return value
	case s.kind == selectJSON:
		return s.lookUp(it)
	}
	if part, found := s.Of(it); found {
		return stringValue(part)
	}
	return gjson.Result{}
}

// lookUp tries the path as the name of one field, and then as a path.
func (s *Selector) lookUp(it *Item) gjson.Result {
	text := content(s.source(it))
	switch {
	case CheckDepth(text) != nil:
		return gjson.Result{}
	case s.path == "@this" && it.Body == nil && (it.isString || !StartsAsJSON(text) && !gjson.Valid(text)):
		return stringValue(text)
	case s.isPath:
		if field := gjson.Get(text, gjson.Escape(s.path)); field.Exists() {
			return field
		}
	}
	value := gjson.Get(text, s.path)
	// A path such as 0.{lat,lon} builds an empty object when it finds nothing.
	if value.Raw == "{}" && strings.HasSuffix(s.path, "}") || value.Raw == "[]" && strings.HasSuffix(s.path, "]") && !strings.Contains(s.path, "#") {
		return gjson.Result{}
	}
	return value
}

// join returns the parts of several selectors as one key. A part that is empty or
// holds a space or a quote is quoted, so that different parts never make the same key.
func (s *Selector) join(it *Item) (key string, found bool) {
	parts := make([]string, len(s.parts))
	for i, one := range s.parts {
		part, has := one.Of(it)
		if part == "" || strings.ContainsAny(part, ` "`) {
			part = strconv.Quote(part)
		}
		parts[i], found = part, found || has
	}
	return strings.Join(parts, " "), found
}

// size returns a length divided by the N of size/N, rounded up.
func (s *Selector) size(length int64) int64 {
	return length/int64(s.n) + min(length%int64(s.n), 1)
}

func stringValue(text string) gjson.Result {
	return gjson.Result{Type: gjson.String, Str: text, Raw: quoteJSON(text)}
}

// textOf returns a string's content, or any other value as it is written.
func textOf(value gjson.Result) (string, bool) {
	if value.Type == gjson.String {
		return value.Str, true
	}
	if value.Type == gjson.Null {
		return "", false
	}
	return value.Raw, true
}

// before returns text up to the first of the characters, or all of it.
func before(text, characters string) string {
	if i := strings.IndexAny(text, characters); i >= 0 {
		return text[:i]
	}
	return text
}
