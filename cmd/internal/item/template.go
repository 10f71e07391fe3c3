package item

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Marks says which marks a template has, beside {field:N} and {json:PATH}.
type Marks struct {
	// Whole stands for the whole item. It may be empty.
	Whole string
	// Names makes {name} a mark, which fails an item that is a plain line.
	Names bool
}

// A Template is text with marks for an item or its parts. Each value is escaped
// for its syntax. A Template is safe for concurrent use.
type Template struct {
	pieces []piece
	syntax Syntax
	// boundary divides the parts of a Multipart, and stands so many times in its text.
	boundary   string
	boundaries int
}

// A piece is literal text, or a mark as it was written.
type piece struct {
	text     string
	escape   escape    // nil for literal text
	selector *Selector // nil for the whole item
}

// A name has no space at either end, and none of the punctuation of JSON or code.
var markPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\{(?:((?i:field|json|re|csv|tsv|col|column|row):[^}]*)|` +
		`([\pL\pN_](?:[\pL\pM\pN_ ./#()%?-]*[\pL\pM\pN_.#)%?])?))\}`)
})

// ParseTemplate finds the marks in text, which is for the given syntax.
func ParseTemplate(text string, syntax Syntax, marks Marks) (*Template, error) {
	t := &Template{syntax: syntax}
	literal := 0
	for at := 0; at < len(text); {
		mark, err := marks.at(text, at, syntax)
		if err != nil {
			return nil, err
		}
		if mark.text == "" {
			at++
			continue
		}
		t.pieces = append(t.pieces, piece{text: text[literal:at]}, mark)
		at += len(mark.text)
		literal = at
	}
	t.pieces = append(t.pieces, piece{text: text[literal:]})
	if syntax == Multipart {
		t.boundary = boundaryIn(text)
		t.boundaries = strings.Count(text, t.boundary)
	}
	return t, t.chooseEscapes()
}

// at returns the mark that starts at an offset, or the zero piece.
func (m Marks) at(text string, offset int, syntax Syntax) (mark piece, err error) {
	rest := text[offset:]
	if m.Whole != "" && strings.HasPrefix(rest, m.Whole) {
		return piece{text: m.Whole, escape: asIs}, nil
	}
	if rest[0] != '{' {
		return mark, nil
	}
	found := markPattern().FindStringSubmatch(rest)
	switch {
	case found == nil:
		return mark, nil
	case found[1] != "":
		kind, name, _ := strings.Cut(found[1], ":")
		if !strings.EqualFold(kind, "field") && !strings.EqualFold(kind, "json") {
			return mark, fmt.Errorf("%s is not a mark; use {field:N}, {json:PATH}, or for a column {%s} with --input csv", found[0], name)
		}
		mark.selector, err = ParseSelector(found[1])
	case !m.Names || strings.Trim(found[2], "0123456789") == "":
		return mark, nil // {3} repeats something in a pattern
	case syntax == Argument && offset > 0 && strings.ContainsRune("$%", rune(text[offset-1])):
		return mark, nil // a shell's ${HOME}, or curl's %{http_code}
	default:
		mark.selector = &Selector{text: found[2], kind: selectName, path: found[2]}
	}
	mark.text, mark.escape = found[0], asIs
	return mark, err
}

// Marked reports whether the template has a mark. A nil one has none.
func (t *Template) Marked() bool {
	return t != nil && slices.ContainsFunc(t.pieces, func(p piece) bool { return p.escape != nil })
}

// Columns lists the names in {name} marks, for Format.Columns.
func (t *Template) Columns() (names []string) {
	for _, p := range t.pieces {
		if p.named() {
			names = append(names, p.selector.path)
		}
	}
	return names
}

// Uses reports whether a mark stands for the named field.
func (t *Template) Uses(name string) bool {
	return slices.ContainsFunc(t.pieces, func(p piece) bool { return p.selector != nil && strings.EqualFold(p.selector.path, name) })
}

// Values returns what the marks stand for in an item, before it is escaped.
func (t *Template) Values(it *Item) (values []string) {
	for _, p := range t.pieces {
		if p.escape == nil {
			continue
		}
		if v, err := p.valueIn(it, t.syntax); err == nil {
			values = append(values, v.text)
		}
	}
	return values
}

func (p *piece) named() bool { return p.selector != nil && p.selector.kind == selectName }

// Fill returns the text for an item. Its errors quote no value.
func (t *Template) Fill(it *Item) (string, error) {
	if len(t.pieces) == 1 {
		return t.pieces[0].text, nil
	}
	out := make([]byte, 0, 256)
	var starts []int // of the values in a URL
	for i := range t.pieces {
		p := &t.pieces[i]
		if p.escape == nil {
			out = append(out, p.text...)
			continue
		}
		if t.syntax == URL {
			starts = append(starts, len(out))
		}
		v, err := p.valueIn(it, t.syntax)
		if err == nil {
			out, err = p.escape(out, v)
		}
		if errors.Is(err, errMissing) {
			return "", fmt.Errorf("nothing at %s", p.text)
		} else if err != nil {
			return "", fmt.Errorf("%s: %w", p.text, err)
		}
	}
	filled := string(out)
	if t.boundary != "" && strings.Count(filled, t.boundary) > t.boundaries {
		return "", errors.New("a value holds the boundary of the multipart body; choose a longer boundary")
	}
	return filled, checkSegments(filled, starts)
}

func (p *piece) valueIn(it *Item, syntax Syntax) (value, error) {
	switch {
	case p.selector == nil && it.Row && syntax != Argument:
		return value{}, errors.New("the item is a whole CSV row; name a column in the mark, or use --input lines")
	case p.selector == nil:
		return value{text: it.Text}, nil
	case p.named() && !it.IsObject():
		return value{}, errNoColumns
	}
	picked := p.selector.Value(it)
	text, found := textOf(picked)
	switch {
	case !found:
		return value{}, errMissing
	case it.Row || p.selector.kind == selectField:
		return value{text: text}, nil
	}
	return value{text: text, json: picked.Raw}, nil
}
