package item

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/thr/thr/cmd/internal/text"
)

const (
	lineEnds = "\n\r"
	// longestPath is more than any system allows.
	longestPath = 8 << 10
	// keptOfFailed is how much is kept of an item that is too large, to name it by.
	keptOfFailed = 200
)

// A reader divides one file into items. Its first error stays in err, and from then
// on it reads and sends nothing.
type reader struct {
	Format
	file
	yield func(Item) error

	in      *bufio.Reader
	err     error
	line    int64 // how many lines have been read to their end
	sentAny bool
	atEnd   bool
	scratch []byte
}

func (r *reader) read(opened *os.File) error {
	r.in = bufio.NewReaderSize(opened, bufferSize)
	for start, advice := range binaryFormats {
		if r.skipPrefix(start) {
			r.fail(1, errors.New(advice))
		}
	}
	var table Table
	if !r.NUL {
		table = r.decode()
	}
	switch kind := r.kindOf(r.path); {
	case kind.isTable():
		r.readRows(table)
	case kind == JSONValues || kind == ByExtension && r.Detect && r.startsAsJSON():
		r.readValues()
	default:
		for r.more() {
			r.sendLine()
		}
	}
	return r.err
}

// peek returns what is buffered, and waits for at least n bytes. It never reads past
// the end, where a terminal would want another Ctrl-D.
func (r *reader) peek(n int) []byte {
	if r.atEnd || r.err != nil {
		return nil
	}
	buffered, err := r.in.Peek(max(r.in.Buffered(), n))
	if !errors.Is(err, io.EOF) {
		r.err = err
	}
	r.atEnd = len(buffered) == 0
	return buffered
}

func (r *reader) more() bool { return len(r.peek(1)) > 0 }

// discard passes bytes that peek has shown.
func (r *reader) discard(n int) { _, _ = r.in.Discard(n) }

// skipPrefix passes prefix if that comes next. It looks at one byte at a time, so
// that it never holds back a live "a\n".
func (r *reader) skipPrefix(prefix string) bool {
	for i := range len(prefix) {
		if next := r.peek(i + 1); len(next) <= i || next[i] != prefix[i] {
			return false
		}
	}
	r.discard(len(prefix))
	return true
}

// peekLine returns up to limit bytes of what comes before the next LF.
func (r *reader) peekLine(limit int) string {
	for n := 1; ; {
		buffered := r.peek(n)
		line, _, whole := bytes.Cut(buffered[:min(len(buffered), limit)], []byte("\n"))
		if whole || len(buffered) < n || len(line) == limit {
			return string(line)
		}
		n = len(buffered) + 1
	}
}

// keep adds to scratch, but only enough of a long item to show that it is too long.
func (r *reader) keep(data ...byte) {
	if len(r.scratch) <= MaxSize {
		r.scratch = append(r.scratch, data...)
	}
}

// readLine returns the text before one of ends, and the ending, in which CRLF is one.
func (r *reader) readLine(ends string) (line, ending string) {
	r.scratch = r.scratch[:0]
	for ending == "" && r.more() {
		chunk := r.peek(1)
		if end := bytes.IndexAny(chunk, ends); end >= 0 {
			chunk, ending = chunk[:end], string(chunk[end])
		}
		r.keep(chunk...)
		r.discard(len(chunk) + len(ending))
	}
	if ending == "\r" && r.skipPrefix("\n") {
		ending = "\r\n"
	}
	r.line++
	return string(r.scratch), ending
}

// sendLine reads one line as an item.
func (r *reader) sendLine() {
	ends := lineEnds
	if r.NUL {
		ends = "\x00"
	} else if r.Files {
		// A lone CR ends a line, unless it is part of a file's name.
		if name := r.peekLine(longestPath); strings.Contains(name, "\r") && Exists(name) {
			ends = "\n"
		}
	}
	line, ending := r.readLine(ends)
	// A byte order mark in mid-file comes from joining files.
	it := Item{Text: strings.TrimSpace(TrimBOM(line)), Line: r.line, Err: checkText(line), Unended: ending == ""}
	switch {
	case len(line) > MaxSize:
		it.Text, it.Err = strings.Clone(line[:keptOfFailed]), ErrTooLong
	case r.NUL || r.Files && (it.Text != line || it.Err != nil) && Exists(line):
		it.Text, it.Err = line, nil
	}
	if it.Text != "" && (!r.Comments || it.Text[0] != '#') {
		r.sendPlain(it)
	}
}

// Exists reports whether path is the name of a file.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// urlHeader matches a row of several names, of which one is "url".
var urlHeader = lazyPattern(`(?i)^[^/?]*([,;\t" ]url($|[,;\t" ])|(^|[,;\t" ])url[,;\t" ])[^/]*$`)

// sendPlain sends a line, unless the input is a table that would be misread as lines.
func (r *reader) sendPlain(it Item) {
	it.File = r.name
	switch name := r.selectorOf(selectName); {
	case it.IsObject() || it.Err != nil:
	case name != nil && !r.sentAny:
		r.err = text.WithHint(fmt.Errorf("{%s} names a column or a field, and the input is plain lines", name),
			fmt.Sprintf("add --input csv or --input json; or, if the braces are text, write { %s }", name))
	case !r.URLs || r.Kind != ByExtension:
	case !r.sentAny && urlHeader().MatchString(it.Text):
		r.err = text.WithHint(errors.New("the input starts with a header, not a URL"), "for CSV, add --input csv")
	case r.Note != nil && strings.ContainsAny(before(it.Text, "?"), ",;"):
		// A comma may well belong to a URL, so this is only a note.
		r.Note(it.Where() + " is read as one URL; if it has columns, add --input csv (--input lines hides this note)")
		r.Note = nil
	}
	r.send(it)
}

func (r *reader) send(it Item) {
	if r.err == nil {
		it.File, r.sentAny = r.name, true
		r.err = r.yield(it)
	}
}

// fail ends the reading.
func (r *reader) fail(line int64, err error) {
	where := Item{Line: line}
	if r.path != "-" {
		where.File = r.path
	}
	r.err = cmp.Or(r.err, fmt.Errorf("%s: %w", where.Where(), err))
}
