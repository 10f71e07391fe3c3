// Package item reads items of work, picks keys and costs out of them, and fills
// templates with their parts.
package item

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
)

// MaxSize is the longest item, in bytes.
const MaxSize = 64 << 20

// ErrTooLong is the Err of an item over MaxSize.
var ErrTooLong = fmt.Errorf("longer than %d MiB", MaxSize>>20)

// An Item is one piece of work: a line, a CSV row, a JSON value or a request.
// Only Text is needed.
type Item struct {
	// Text is the line or the JSON value. For a row it is a JSON object of strings.
	Text string
	// Table is set if the item is a row.
	Table *Table

	// URL, if set, is what the selectors host and path read.
	URL *url.URL
	// Header is what the selector header reads.
	Header http.Header
	// Body, if set, is what the selectors json and size read.
	Body *string
	// Sent, if set, is what size reads in place of Body or Text.
	Sent *string

	File string // empty if there is only one input
	Line int64
	// Err is set if the item could not be read.
	Err error
	// Unended means that the input stops within the item's line, which may be cut short.
	Unended bool

	// isString means that Text is the content of a JSON string.
	isString bool
}

// OfRequest returns the item for an HTTP request. Its Text is the URL.
func OfRequest(u *url.URL, body string) Item { return Item{Text: u.String(), URL: u, Body: &body} }

// View returns a line as an item without copying it. The line must not change
// while the item, or anything that a selector picked from it, is in use.
func View(line []byte) Item {
	return Item{Text: unsafe.String(unsafe.SliceData(line), len(line))} //nolint:gosec // see above
}

// Where names the item's file and line.
func (it *Item) Where() string {
	line := "line " + strconv.FormatInt(it.Line, 10)
	if it.File != "" {
		return it.File + ", " + line
	}
	return line
}

// IsObject reports whether the item is a row or a JSON object.
func (it *Item) IsObject() bool { return strings.HasPrefix(it.Text, "{") }

// Field returns a column, or a field of an object. An exact name comes first,
// then one in another letter case, and then a path with dots.
func (it *Item) Field(name string) (value gjson.Result) {
	if !it.IsObject() {
		return value
	}
	for key, v := range gjson.Parse(it.Text).All() {
		if key.Str == name {
			return v
		}
		if !value.Exists() && strings.EqualFold(key.Str, name) {
			value = v
		}
	}
	if !value.Exists() && strings.Contains(name, ".") {
		return gjson.Get(it.Text, name)
	}
	return value
}

// Cells returns a row's cells, with at least one for each of its table's columns.
func (it *Item) Cells() (cells []string) {
	for cell := range gjson.Parse(it.Text).Values() {
		cells = append(cells, cell.Str)
	}
	return append(cells, make([]string, max(len(it.Table.Names)-len(cells), 0))...)
}

// Subject returns what names the item in a message, which may be nothing. The
// rest of an object may hold credentials, so it goes by its URL or its id.
func (it *Item) Subject() string {
	object := Item{Text: content(it.Text)}
	switch {
	case !object.IsObject() && !strings.Contains(object.Text, `":`) && !strings.Contains(object.Text, `: "`):
		return object.Text
	case CheckJSON(object.Text) != nil:
		return "" // perhaps a piece of an object
	}
	for _, name := range []string{"custom_id", "url", "id"} {
		switch value := object.Field(name); {
		case value.Str == "" && value.Type != gjson.Number:
		case name == "url":
			return value.String()
		default:
			return "id " + value.String()
		}
	}
	return ""
}

// Canonical returns the item's values in a form that does not depend on how the
// input was laid out.
func (it *Item) Canonical() string {
	if it.Table == nil {
		return Canonical(it.Text)
	}
	// A row may leave out its last cells, so an empty cell counts as none.
	return canonical(gjson.Parse(it.ReleasedText()), `""`)
}

// ReleasedText returns Text as older journals know it, with every line break in
// a cell as LF.
func (it *Item) ReleasedText() string {
	if it.Table == nil {
		return it.Text
	}
	return cellBreaks.Replace(it.Text)
}

// cellBreaks passes over escaped backslashes, which start no escape.
var cellBreaks = strings.NewReplacer(`\\`, `\\`, `\u000d\n`, `\n`, `\u000d`, `\n`)

// content is a raw line without its ending or a byte order mark. The loop is
// quicker than strings.TrimRight, which shows in a keyed filter.
func content(line string) string {
	for line != "" && (line[len(line)-1] == '\n' || line[len(line)-1] == '\r' || line[len(line)-1] == 0) {
		line = line[:len(line)-1]
	}
	return TrimBOM(line)
}
