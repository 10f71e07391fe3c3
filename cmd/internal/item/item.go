// Package item reads items of work, picks keys and costs out of them, and fills
// templates with their parts.
package item

import (
	"fmt"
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
	// URL, if set, is what the selectors host and path read.
	URL *url.URL
	// Body, if set, is what the selectors json and size read.
	Body *string
	// Row means that the item came from CSV.
	Row bool

	File string // empty if there is only one input
	Line int64
	// Err is set if the item could not be read.
	Err error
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
	if it.File != "" {
		return it.File + ", line " + strconv.FormatInt(it.Line, 10)
	}
	return "line " + strconv.FormatInt(it.Line, 10)
}

// IsObject reports whether the item is a row or a JSON object.
func (it *Item) IsObject() bool { return strings.HasPrefix(it.Text, "{") }

// Field returns a column, or a field of an object. An exact name comes first,
// then one in another letter case, and then a path with dots.
func (it *Item) Field(name string) (value gjson.Result) {
	if !it.IsObject() {
		return value
	}
	gjson.Parse(it.Text).ForEach(func(key, v gjson.Result) bool {
		if key.Str == name || !value.Exists() && strings.EqualFold(key.Str, name) {
			value = v
		}
		return key.Str != name
	})
	if !value.Exists() && strings.Contains(name, ".") {
		return gjson.Get(it.Text, name)
	}
	return value
}

// Subject returns what names the item in a message, which may be nothing. The
// rest of an object may hold credentials, so it goes by its URL or its id.
func (it *Item) Subject() string {
	text := content(it.Text)
	switch {
	case !strings.HasPrefix(text, "{") && !strings.Contains(text, `":`) && !strings.Contains(text, `: "`):
		return text
	case !gjson.Valid(text):
		return "" // perhaps a piece of an object
	}
	object := Item{Text: text}
	for _, name := range [...]string{"custom_id", "url", "id"} {
		switch value := object.Field(name); {
		case name == "url" && value.Str != "":
			return value.Str
		case name != "url" && (value.Str != "" || value.Type == gjson.Number):
			return "id " + value.String()
		}
	}
	return ""
}

// data is the text that json and size read.
func (it *Item) data() string {
	if it.Body != nil {
		return *it.Body
	}
	return it.Text
}

const byteOrderMark = "\uFEFF"

// content is a raw line without what surrounds its text.
func content(line string) string {
	end := len(line)
	for end > 0 && (line[end-1] == '\n' || line[end-1] == '\r' || line[end-1] == 0) {
		end--
	}
	return strings.TrimPrefix(line[:end], byteOrderMark)
}
