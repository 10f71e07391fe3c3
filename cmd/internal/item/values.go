package item

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"github.com/tidwall/gjson"
)

const whiteSpace = " \t\r\n"

// startsAsJSON looks at the first line that is not blank. Where items are URLs, a
// string counts too, since no URL starts with a quote.
func (r *reader) startsAsJSON() bool {
	c, _ := r.skip(whiteSpace) // the next read meets any error
	if c != '[' && c != '"' {
		return c == '{'
	}
	line := r.peekLine(longestPath)
	return StartsAsJSON(line) || r.URLs && gjson.Valid(line)
}

// readValues sends values that follow one another, and an array's members one by one.
func (r *reader) readValues() error {
	var arrayLine int64 // of the open array, if any
	for {
		c, err := r.skip(whiteSpace + ",")
		switch {
		case errors.Is(err, errEnd) && arrayLine > 0:
			return r.failure(arrayLine, "the JSON array is not closed; the input may be cut short")
		case err != nil:
			return err
		case c == '[' && arrayLine == 0 && CheckDepth(r.peekLine(MaxDepth+1)) == nil:
			arrayLine = r.line + 1
			_, err = r.in.Discard(1)
		case c == ']' && arrayLine > 0:
			arrayLine = 0
			_, err = r.in.Discard(1)
		case c != '{' && c != '[' && c != '"' && arrayLine == 0 && r.Comments:
			err = r.sendLine()
		default:
			err = r.sendValue(arrayLine > 0)
		}
		if err != nil {
			return err
		}
	}
}

// skip passes byte order marks and the given characters, and returns the next byte unread.
func (r *reader) skip(characters string) (byte, error) {
	for {
		next, err := r.peek(1)
		if err != nil {
			return 0, err
		}
		c, width := next[0], 1
		switch {
		case c == '\n':
			r.line++
		case startsWith(r.in, byteOrderMark):
			width = len(byteOrderMark)
		case strings.IndexByte(characters, c) < 0:
			return c, nil
		}
		_, _ = r.in.Discard(width) // it is buffered
	}
}

// sendValue reads one value as an item. A string stands for its content.
func (r *reader) sendValue(inArray bool) error {
	it := Item{Line: r.line + 1}
	if err := r.scanValue(inArray); err != nil {
		return err
	}
	it.Text = strings.TrimSpace(string(r.scratch))
	it.Err = CheckJSON(it.Text)
	if len(r.scratch) > MaxSize {
		it.Err = ErrTooLong
	}
	switch {
	case it.Err != nil:
		it.Text = strings.Clone(it.Text[:min(len(it.Text), keptOfFailed)])
	case it.Text == `""`:
		return nil
	case it.Text[0] == '"':
		it.Text, it.isString = gjson.Parse(it.Text).Str, true
	case strings.ContainsAny(it.Text, lineEnds):
		var compact bytes.Buffer
		it.Err = json.Compact(&compact, r.scratch)
		it.Text = compact.String()
	}
	return r.send(it)
}

// scanValue reads the next value into scratch. json.Decoder cannot find its end,
// since it never gets past a value that is invalid or too deep. Outside an array,
// a value that is cut short ends with its line, unless the next line goes on with
// it. So a bad JSON line fails alone.
func (r *reader) scanValue(inArray bool) error {
	var scanner jsonScanner
	first := r.line + 1
	r.scratch = r.scratch[:0]
	for {
		next, err := r.peek(1)
		switch {
		case errors.Is(err, errEnd) && (scanner.depth == 0 || !inArray && r.line < first):
			return nil
		case errors.Is(err, errEnd):
			return r.failure(first, "the JSON value that starts here is not closed")
		case err != nil:
			return err
		}
		c := next[0]
		if scanner.depth == 0 && !scanner.inString && len(r.scratch) > 0 && (c == '\n' || c == '\r' || inArray && (c == ',' || c == ']')) {
			return nil // the end of a number or a bare word
		}
		_, _ = r.in.ReadByte() // it is buffered
		if c == '\n' {
			r.line++
			if r.line == first && !inArray && (scanner.inString || !r.continues()) {
				return nil
			}
			scanner.inString, scanner.escaped = false, false
		}
		if len(r.scratch) <= MaxSize {
			r.scratch = append(r.scratch, c)
		}
		scanner.step(c)
		if scanner.depth <= 0 && !scanner.inString && (c == '}' || c == ']' || c == '"') {
			return nil
		}
	}
}

// continues reports whether the next line looks like more of a pretty-printed value.
func (r *reader) continues() bool {
	next, _ := r.in.Peek(1)
	return bytes.ContainsAny(next, " \t\"},")
}
