package item

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// A jsonScanner follows JSON's strings and brackets, to find where a value ends.
// json.Decoder cannot do that here, since it never gets past a bad value.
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

func (s *jsonScanner) scan(text string) {
	for _, c := range []byte(text) {
		s.step(c)
	}
}

// startsAsJSON looks at the first text of the input. A line such as
// "[draft] title" is not JSON.
func (s *splitter) startsAsJSON() bool {
	inArray := false
	for n := 1; ; n++ {
		start, _ := s.in.Peek(n)
		if len(start) < n {
			return false
		}
		switch c := start[n-1]; {
		case isSpace(c):
		case c == '[' && !inArray:
			inArray = true
		default:
			return c == '{' || inArray && (c == '"' || c == ']' || '0' <= c && c <= '9' && isNumberList(s.peekLine(n)))
		}
	}
}

// peekLine returns what has arrived of a line, from its nth byte.
func (s *splitter) peekLine(n int) []byte {
	buffered, _ := s.in.Peek(s.in.Buffered())
	line, _, _ := bytes.Cut(buffered[n-1:], []byte{'\n'})
	return line
}

// isNumberList tells "1, 2]" from the "2027-01-02] text" of a log.
func isNumberList(line []byte) bool { return len(bytes.Trim(line, "0123456789-., ]\r")) == 0 }

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

// values reads values one after another, and an array's members one by one.
func (s *splitter) values() error {
	var arrayLine int64 // of the open array, if any
	for {
		c, err := s.skipGap()
		switch {
		case errors.Is(err, io.EOF) && arrayLine > 0:
			return s.failure(arrayLine, "the JSON array is not closed; the input may be cut short")
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case c == '[' && arrayLine == 0:
			arrayLine = s.item.Line + 1
			_, err = s.in.Discard(1)
		case c == ']' && arrayLine > 0:
			arrayLine = 0
			_, err = s.in.Discard(1)
		case c != '{' && c != '"' && arrayLine == 0 && s.Comments:
			_, err = s.line()
		default:
			err = s.value(arrayLine > 0)
		}
		if err != nil {
			return err
		}
	}
}

// skipGap passes what stands between values, and returns the next byte unread.
func (s *splitter) skipGap() (byte, error) {
	for {
		r, _, err := s.in.ReadRune()
		switch {
		case err != nil:
			return 0, err
		case r == '\n':
			s.item.Line++
		case r >= utf8.RuneSelf && r != '\uFEFF':
			return utf8.RuneSelf, s.in.UnreadRune()
		case r < utf8.RuneSelf && r != ',' && !isSpace(byte(r)):
			return byte(r), s.in.UnreadRune()
		}
	}
}

// value reads and sends one value. A string is sent as its content.
func (s *splitter) value(inArray bool) error {
	it := Item{File: s.item.File, Line: s.item.Line + 1}
	raw, err := s.scanValue(inArray)
	if err != nil {
		return err
	}
	switch problem := CheckJSON(View(raw).Text); {
	case len(raw) > MaxSize:
		it.Text, it.Err = string(raw[:200]), ErrTooLong
	case problem != nil:
		it.Text, it.Err = string(raw), problem
	case raw[0] == '"':
		if it.Text = gjson.ParseBytes(raw).Str; it.Text == "" {
			return nil
		}
	case bytes.ContainsAny(raw, "\r\n"):
		var compact bytes.Buffer
		it.Err = json.Compact(&compact, raw)
		it.Text = compact.String()
	default:
		it.Text = string(raw)
	}
	return s.yield(it)
}

// CheckJSON returns what is wrong with a JSON value, if anything.
func CheckJSON(text string) error {
	switch {
	case !utf8.ValidString(text):
		return errors.New("not UTF-8 text; save the file as UTF-8")
	case !gjson.Valid(text):
		return fmt.Errorf("invalid JSON: %w", json.Unmarshal([]byte(text), new(json.RawMessage)))
	}
	return nil
}

// scanValue returns the bytes of the next value, which may be invalid. Outside
// an array, a value that is cut short ends with its line, unless the next line
// goes on with it. So a bad JSON line fails alone.
func (s *splitter) scanValue(inArray bool) (raw []byte, err error) {
	var scanner jsonScanner
	first := s.item.Line + 1
	for raw = s.scratch[:0]; ; s.scratch = raw {
		c, err := s.in.ReadByte()
		switch {
		case errors.Is(err, io.EOF) && (scanner.depth == 0 || !inArray && s.item.Line < first):
			return raw, nil
		case errors.Is(err, io.EOF):
			return nil, s.failure(first, "the JSON value that starts here is not closed")
		case err != nil:
			return nil, err
		case scanner.depth == 0 && !scanner.inString && len(raw) > 0 && (c == '\n' || c == '\r' || inArray && (c == ',' || c == ']')):
			return bytes.TrimSpace(raw), s.in.UnreadByte() // a number or a bare word
		case c == '\n':
			if s.item.Line++; s.item.Line == first && !inArray && (scanner.inString || !s.continues()) {
				return bytes.TrimSpace(raw), nil
			}
			scanner.inString, scanner.escaped = false, false
		}
		if len(raw) <= MaxSize {
			raw = append(raw, c)
		}
		if scanner.step(c); scanner.depth <= 0 && !scanner.inString && (c == '}' || c == ']' || c == '"') {
			return raw, nil
		}
	}
}

// continues reports whether the next line looks like more of a pretty-printed value.
func (s *splitter) continues() bool {
	next, _ := s.in.Peek(1)
	return len(next) == 1 && bytes.ContainsAny(next, " \t\"},")
}
