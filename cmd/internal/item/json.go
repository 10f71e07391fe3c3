package item

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// MaxDepth is how deeply JSON may nest. Code that walks JSON recurses, and may
// pass over the text once for each level.
const MaxDepth = 256

// ErrTooDeep means that JSON nests past MaxDepth.
var ErrTooDeep = fmt.Errorf("JSON nested more than %d deep", MaxDepth)

// A jsonScanner follows JSON's strings and brackets, also through invalid text.
type jsonScanner struct {
	depth             int
	inString, escaped bool
}

func (s *jsonScanner) step(c byte) {
	switch {
	case s.escaped:
		s.escaped = false
	case s.inString:
		s.inString, s.escaped = c != '"', c == '\\'
	case c == '"':
		s.inString = true
	case c == '{' || c == '[':
		s.depth++
	case c == '}' || c == ']':
		s.depth--
	}
}

// scan returns the greatest depth that it meets.
func (s *jsonScanner) scan(text string) (deepest int) {
	for i := range len(text) {
		s.step(text[i])
		deepest = max(deepest, s.depth)
	}
	return deepest
}

// Opened returns how many more brackets a piece of JSON opens than it closes.
func Opened(text string) int {
	var s jsonScanner
	s.scan(text)
	return s.depth
}

// CheckDepth returns ErrTooDeep if text nests too deeply to be read as JSON.
func CheckDepth(text string) error {
	if strings.Count(text, "{")+strings.Count(text, "[") > MaxDepth && new(jsonScanner).scan(text) > MaxDepth {
		return ErrTooDeep
	}
	return nil
}

// CheckJSON returns what is wrong with a JSON value, if anything.
func CheckJSON(text string) error {
	if err := cmp.Or(checkText(text), CheckDepth(text)); err != nil {
		return err
	}
	if !gjson.Valid(text) {
		return fmt.Errorf("invalid JSON: %w", json.Unmarshal([]byte(text), new(json.RawMessage)))
	}
	return nil
}

// StartsAsJSON reports whether text opens an object or an array, which may be cut
// short or broken further on. A line such as "[draft] title" or "[1] title" does not.
func StartsAsJSON(text string) bool {
	text = strings.TrimSpace(TrimBOM(text))
	members, isArray := strings.CutPrefix(text, "[")
	if strings.HasPrefix(strings.TrimSpace(members), "{") {
		return true
	}
	decoder := json.NewDecoder(strings.NewReader(text[:min(len(text), MaxDepth)]))
	for isArray {
		if _, err := decoder.Token(); err != nil {
			return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		}
	}
	return false
}

// Canonical returns JSON with its fields in order, and with one spelling for each
// string and number. Other text stays as it is.
func Canonical(text string) string {
	if !StartsAsJSON(text) || CheckJSON(text) != nil {
		return text
	}
	return canonical(gjson.Parse(text), "")
}

// exactDigits is the length up to which a float64 tells all decimals apart.
const exactDigits = 15

// canonical leaves out the fields whose raw JSON is omit.
func canonical(value gjson.Result, omit string) string {
	switch {
	case value.Type == gjson.String:
		return strconv.Quote(value.Str)
	case value.Type == gjson.Number && len(value.Raw) <= exactDigits:
		return strconv.FormatFloat(value.Num, 'f', -1, 64)
	case value.Type != gjson.JSON:
		return value.Raw
	}
	if value.IsArray() {
		var list strings.Builder
		for member := range value.Values() {
			list.WriteString("," + canonical(member, omit))
		}
		return "[" + strings.TrimPrefix(list.String(), ",") + "]"
	}
	var members []string
	for name, member := range value.All() {
		if member.Raw != omit {
			members = append(members, strconv.Quote(name.Str)+":"+canonical(member, omit))
		}
	}
	slices.Sort(members)
	return "{" + strings.Join(members, ",") + "}"
}

// AppendJSONString adds text to out as a JSON string.
func AppendJSONString(out []byte, text string) []byte { return append(out, quoteJSON(text)...) }

func quoteJSON(text string) string { return `"` + EscapeJSON(text) + `"` }

// EscapeJSON returns text as it stands inside a JSON string. Bytes that are not
// UTF-8 stay as they are. Journals know rows by this spelling, so it must not change.
func EscapeJSON(text string) string {
	out := make([]byte, 0, len(text))
	for _, c := range []byte(text) {
		switch {
		case c == '"' || c == '\\':
			out = append(out, '\\', c)
		case c == '\n':
			out = append(out, `\n`...)
		case c < ' ' || c == 0x7f:
			out = fmt.Appendf(out, `\u%04x`, c)
		default:
			out = append(out, c)
		}
	}
	return string(out)
}
