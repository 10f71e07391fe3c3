package item

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// SelectorHelp lists the selectors.
const SelectorHelp = "host, path, line, field:N, json:a.b, re:PATTERN or size[/N]"

type selectorKind uint8

const (
	selectHost selectorKind = iota + 1
	selectPath
	selectLine
	selectField
	selectJSON
	selectPattern
	selectSize
	selectName // only in marks
	selectAll  // several as one key
)

// A Selector picks a part out of an item. It is safe for concurrent use.
type Selector struct {
	text    string
	kind    selectorKind
	n       int // the field, or what size is divided by
	path    string
	pattern *regexp.Regexp
	parts   []*Selector
}

// ParseSelector reads one of the forms in SelectorHelp.
func ParseSelector(text string) (s *Selector, err error) {
	s = &Selector{text: text, n: 1}
	kind, argument, _ := strings.Cut(text, ":")
	kind, divisor, divided := strings.Cut(strings.ToLower(strings.TrimSpace(kind)), "/")
	switch {
	case kind == "size" && argument == "":
		if s.kind = selectSize; divided {
			if s.n, _ = strconv.Atoi(divisor); s.n <= 0 {
				return nil, fmt.Errorf("selector %q needs a whole number above zero, as in size/4", text)
			}
		}
	case divided:
	case argument == "" && kind != "field":
		s.kind = map[string]selectorKind{"host": selectHost, "path": selectPath, "line": selectLine}[kind]
	case kind == "field":
		s.kind = selectField
		if s.n, _ = strconv.Atoi(strings.TrimSpace(argument)); s.n < 1 {
			return nil, fmt.Errorf("selector %q needs a field number from 1, as in field:2", text)
		}
	case kind == "json" && strings.Trim(argument, ".") != "":
		s.kind, s.path = selectJSON, strings.TrimPrefix(argument, ".")
	case kind == "re":
		s.kind = selectPattern
		if s.pattern, err = regexp.Compile(argument); err != nil {
			return nil, fmt.Errorf("selector %q: %w", text, err)
		}
	}
	if s.kind == 0 {
		return nil, fmt.Errorf("unknown selector %q; use %s", text, SelectorHelp)
	}
	return s, nil
}

func (s *Selector) String() string { return s.text }

// OfBody reports whether the selector reads the body, where the item is a request.
func (s *Selector) OfBody() bool {
	return s.kind == selectSize || s.kind == selectJSON || slices.ContainsFunc(s.parts, (*Selector).OfBody)
}

// IsJSON reports whether the selector reads JSON.
func (s *Selector) IsJSON() bool { return s.kind == selectJSON }

// LooksThroughMembers reports whether the selector filters or maps an array of the
// item's that has members, as json:data.#(open==true)# does.
func (s *Selector) LooksThroughMembers(it *Item) bool {
	array, _, found := strings.Cut(s.path, "#")
	return found && gjson.Get(it.data(), array+"#").Int() > 0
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
		if path = path[:indexOrEnd(path, "?#")]; path == "" {
			return "/", host != ""
		}
		return path, true
	case selectLine:
		return strings.TrimRight(it.Text, "\r\n\x00"), true
	case selectField:
		if it.Row {
			return column(it.Text, s.n)
		}
		return field(content(it.Text), s.n)
	case selectJSON, selectName:
		return textOf(s.Value(it))
	case selectPattern:
		groups := s.pattern.FindStringSubmatch(content(it.Text))
		if groups == nil {
			return "", false
		}
		return groups[min(1, len(groups)-1)], true
	case selectSize:
		return strconv.FormatInt(s.size(int64(len(it.data()))), 10), true
	default:
		key, found := s.appendTo(nil, it)
		return string(key), found
	}
}

// Value is Of as JSON, with its type. It does not exist if the item lacks the part.
func (s *Selector) Value(it *Item) gjson.Result {
	switch s.kind {
	case selectName:
		return it.Field(s.path)
	case selectJSON:
		value := gjson.Get(content(it.data()), s.path)
		if it.Row && !value.Exists() {
			return it.Field(s.path)
		}
		return value
	}
	if part, found := s.Of(it); found {
		return gjson.Result{Type: gjson.String, Str: part, Raw: string(AppendJSONString(nil, part))}
	}
	return gjson.Result{}
}

// appendTo adds the part to key. Among several parts, one that is empty or holds
// a space or a quote is quoted, so that different parts never make the same key.
func (s *Selector) appendTo(key []byte, it *Item) (_ []byte, found bool) {
	if s.kind != selectAll {
		part, found := s.Of(it)
		return append(key, part...), found
	}
	for i, one := range s.parts {
		part, has := one.Of(it)
		if found = found || has; i > 0 {
			key = append(key, ' ')
		}
		if part == "" || strings.ContainsAny(part, ` "`) {
			key = strconv.AppendQuote(key, part)
		} else {
			key = append(key, part...)
		}
	}
	return key, found
}

// size returns a length divided by the N of size/N, rounded up.
func (s *Selector) size(length int64) int64 {
	if length == 0 {
		return 0
	}
	return (length-1)/int64(s.n) + 1
}

// textOf returns a string's content, or any other value as it is written.
func textOf(value gjson.Result) (string, bool) {
	switch value.Type {
	case gjson.Null:
		return "", false
	case gjson.String:
		return value.Str, true
	default:
		return value.Raw, true
	}
}

// column returns the nth cell of a row, from 1.
func column(row string, n int) (cell string, found bool) {
	gjson.Parse(row).ForEach(func(_, value gjson.Result) bool {
		if n--; n == 0 {
			cell, found = value.Str, true
		}
		return !found
	})
	return cell, found
}

// field returns the nth word, from 1.
func field(line string, n int) (string, bool) {
	for start, i := 0, 0; start < len(line); start = i {
		for i < len(line) && line[i]-'!' < utf8.RuneSelf-'!' { // ASCII, and not a space
			i++
		}
		end := i
		for i < len(line) {
			r, size := rune(line[i]), 1
			if r >= utf8.RuneSelf {
				r, size = utf8.DecodeRuneInString(line[i:])
			}
			if i += size; r == ' ' || unicode.IsSpace(r) {
				break
			}
			end = i
		}
		if end > start {
			if n--; n == 0 {
				return line[start:end], true
			}
		}
	}
	return "", false
}

func indexOrEnd(s, chars string) int {
	if i := strings.IndexAny(s, chars); i >= 0 {
		return i
	}
	return len(s)
}
