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
	r.skip(whiteSpace)
	if !r.nextIsOneOf(`["`) {
		return r.nextIsOneOf("{")
	}
	line := r.peekLine(longestPath)
	return StartsAsJSON(line) || r.URLs && gjson.Valid(line)
}

func (r *reader) nextIsOneOf(characters string) bool {
	next := r.peek(1)
	return len(next) > 0 && strings.IndexByte(characters, next[0]) >= 0
}

// readByte reads a byte that peek has shown.
func (r *reader) readByte() byte {
	c, _ := r.in.ReadByte()
	if c == '\n' {
		r.line++
	}
	return c
}

// skip passes byte order marks and the given characters.
func (r *reader) skip(characters string) {
	for {
		if r.nextIsOneOf(characters) {
			r.readByte()
		} else if !r.skipPrefix(byteOrderMark) {
			return
		}
	}
}

// readValues sends values that follow one another, and an array's members one by one.
func (r *reader) readValues() {
	var arrayLine int64 // of the open array, if any
	for r.skip(whiteSpace + ","); r.more(); r.skip(whiteSpace + ",") {
		switch inArray := arrayLine > 0; {
		case !inArray && r.nextIsOneOf("[") && CheckDepth(r.peekLine(MaxDepth+1)) == nil:
			arrayLine = r.line + 1
			r.discard(1)
		case inArray && r.skipPrefix("]"):
			arrayLine = 0
		case !inArray && r.Comments && !r.nextIsOneOf(`{["`):
			r.sendLine()
		default:
			r.sendValue(inArray)
		}
	}
	if arrayLine > 0 {
		r.fail(arrayLine, errors.New("the JSON array is not closed; the input may be cut short"))
	}
}

// sendValue reads one value as an item. A string stands for its content.
func (r *reader) sendValue(inArray bool) {
	it := Item{Line: r.line + 1}
	r.scanValue(inArray)
	it.Text = strings.TrimSpace(string(r.scratch))
	it.Err, it.Unended = CheckJSON(it.Text), r.atEnd
	if len(r.scratch) > MaxSize {
		it.Err = ErrTooLong
	}
	switch {
	case it.Err != nil:
		it.Text = strings.Clone(it.Text[:min(len(it.Text), keptOfFailed)])
	case it.Text == `""`:
		return
	case it.Text[0] == '"':
		it.Text, it.isString = gjson.Parse(it.Text).Str, true
	case strings.ContainsAny(it.Text, lineEnds):
		var compact bytes.Buffer
		it.Err = json.Compact(&compact, r.scratch)
		it.Text = compact.String()
	}
	r.send(it)
}

// scanValue reads the next value into scratch. json.Decoder cannot find its end,
// since it never gets past a value that is invalid or too deep. Outside an array,
// a value that is cut short ends with its line, unless the next line goes on as a
// pretty-printed one would. So a bad JSON line fails alone.
func (r *reader) scanValue(inArray bool) {
	var scanner jsonScanner
	first := r.line + 1
	r.scratch = r.scratch[:0]
	for r.more() {
		c := r.readByte()
		if c == '\n' {
			if r.line == first && !inArray && (scanner.inString || !r.nextIsOneOf(" \t\"},")) {
				return
			}
			scanner.inString, scanner.escaped = false, false
		}
		r.keep(c)
		scanner.step(c)
		// A number or a bare word ends by what follows it.
		if scanner.depth <= 0 && !scanner.inString && (c == '}' || c == ']' || c == '"' || r.nextIsOneOf(lineEnds) || inArray && r.nextIsOneOf(",]")) {
			return
		}
	}
	if scanner.depth > 0 && (inArray || r.line >= first) {
		r.fail(first, errors.New("the JSON value that starts here is not closed"))
	}
}
