package item

import (
	"fmt"
	"path/filepath"
	"strings"
)

// A Kind is a value of --input.
type Kind uint8

// The kinds of input.
const (
	ByExtension Kind = iota // lines, if the file's name says nothing else
	Lines
	CSV
	Rows // CSV without a header
	JSONValues
)

// kinds holds the values of --input, which are also the extensions of files.
var kinds = map[string]Kind{
	"lines": Lines, "csv": CSV, "tsv": CSV, "rows": Rows, "json": JSONValues, "jsonl": JSONValues, "ndjson": JSONValues,
}

// KindNames lists the values of --input.
func KindNames() []string { return []string{"lines", "csv", "rows", "json"} }

// ParseKind reads a value of --input.
func ParseKind(name string) (Kind, error) {
	kind, known := kinds[strings.ToLower(strings.TrimSpace(name))]
	if !known {
		return 0, fmt.Errorf("unknown input %q; use %s", name, strings.Join(KindNames(), ", "))
	}
	return kind, nil
}

func (k Kind) isTable() bool { return k == CSV || k == Rows }

// A Format says how input divides into items. The zero value reads lines as text:
// in any usual line ending, without blank ones, a byte order mark or surrounding spaces.
type Format struct {
	// Kind is what --input gave.
	Kind Kind
	// Detect goes by the file's extension if there is no Kind, and failing that
	// recognises JSON by its start.
	Detect bool
	// Selectors are those of the marks. A CSV's header is the row that has the columns they name.
	Selectors []*Selector
	// URLs means that each item gives its own URL. A table then needs the column
	// "url", or else has no header.
	URLs bool

	// NUL ends items with a zero byte rather than a newline, and keeps them as they are.
	NUL bool
	// Files keeps a line that names an existing file as it is.
	Files bool
	// Comments skips lines that start with "#", and lets plain lines stand between JSON values.
	Comments bool

	// Note, if set, is told of the first URL that may be a row with several cells.
	Note func(string)
}

// Terminator returns the byte that ends an item.
func (f Format) Terminator() byte {
	if f.NUL {
		return 0
	}
	return '\n'
}

func (f Format) kindOf(path string) Kind {
	switch {
	case f.NUL:
		return Lines
	case f.Kind == ByExtension && f.Detect:
		return kinds[strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))]
	}
	return f.Kind
}

// columns lists the names that a header must have.
func (f Format) columns() (names []string) {
	if f.URLs {
		names = append(names, "url")
	}
	for _, s := range f.Selectors {
		if s.kind == selectName || s.kind == selectJSON && !s.isPath {
			names = append(names, s.path)
		}
	}
	return names
}

// selectorOf returns the first of Selectors that is of a kind, or nil.
func (f Format) selectorOf(kind selectorKind) *Selector {
	for _, s := range f.Selectors {
		if s.kind == kind {
			return s
		}
	}
	return nil
}
