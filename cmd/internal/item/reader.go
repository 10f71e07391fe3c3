package item

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/thr/thr/cmd/internal/text"
)

const (
	lineEnds = "\n\r"
	// longestPath is more than any system allows.
	longestPath = 8 << 10
	// keptOfFailed is how much is kept of an item that is too large, to name it by.
	keptOfFailed = 200
)

// A reader divides one file into items.
type reader struct {
	Format
	file
	yield func(Item) error

	in      *bufio.Reader
	line    int64 // how many lines have been read to their end
	sentAny bool
	atEnd   bool // the end of the input has been met
	scratch []byte
}

func (r *reader) read(opened *os.File) (err error) {
	r.in = bufio.NewReaderSize(opened, bufferSize)
	for start, advice := range binaryFormats {
		if startsWith(r.in, start) {
			return r.failure(1, "%s", advice)
		}
	}
	var table Table
	if !r.NUL {
		r.in, table = decode(r.in)
	}
	switch kind := r.kindOf(r.path); {
	case kind.isTable():
		err = (&rowReader{reader: r, table: table}).read()
	case kind == JSONValues || kind == ByExtension && r.Detect && r.startsAsJSON():
		err = r.readValues()
	default:
		for err == nil {
			err = r.sendLine()
		}
	}
	if errors.Is(err, errEnd) {
		return nil
	}
	return err
}

// errEnd is the end of the file. It is not io.EOF, which yield might return.
var errEnd = errors.New("end of input")

// peek returns what is buffered, and waits for at least n bytes.
func (r *reader) peek(n int) ([]byte, error) {
	buffered, err := r.in.Peek(max(r.in.Buffered(), n))
	if errors.Is(err, io.EOF) {
		r.atEnd = len(buffered) == 0
		return buffered, errEnd
	}
	return buffered, err
}

// peekLine returns up to limit bytes of what comes before the next LF.
func (r *reader) peekLine(limit int) string {
	for n := 1; ; {
		buffered, err := r.peek(n)
		line, _, whole := bytes.Cut(buffered[:min(len(buffered), limit)], []byte("\n"))
		if whole || err != nil || len(line) == limit {
			return string(line)
		}
		n = len(buffered) + 1
	}
}

// readLine returns the text before one of ends, and the ending, in which CRLF is
// one. It keeps only enough of a long line to show that it is too long.
func (r *reader) readLine(ends string) (line, ending string, err error) {
	r.scratch = r.scratch[:0]
	for ending == "" && err == nil {
		var chunk []byte
		chunk, err = r.peek(1)
		if end := bytes.IndexAny(chunk, ends); end >= 0 {
			chunk, ending = chunk[:end], string(chunk[end])
		}
		if len(r.scratch) <= MaxSize {
			r.scratch = append(r.scratch, chunk...)
		}
		_, _ = r.in.Discard(len(chunk) + len(ending)) // it is buffered
	}
	if ending == "\r" && startsWith(r.in, "\n") {
		ending = "\r\n"
		_, _ = r.in.Discard(1)
	}
	if errors.Is(err, errEnd) && len(r.scratch) > 0 { // the last line has no ending
		err = nil
	}
	r.line++
	return string(r.scratch), ending, err
}

// sendLine reads one line as an item.
func (r *reader) sendLine() error {
	ends := lineEnds
	if r.NUL {
		ends = "\x00"
	} else if r.Files {
		// A lone CR ends a line, unless it is part of a file's name.
		if name := r.peekLine(longestPath); strings.Contains(name, "\r") && Exists(name) {
			ends = "\n"
		}
	}
	line, _, err := r.readLine(ends)
	if err != nil {
		return err
	}
	// A byte order mark in mid-file comes from joining files.
	it := Item{Text: strings.TrimSpace(TrimBOM(line)), Line: r.line, Err: checkText(line)}
	switch {
	case len(line) > MaxSize:
		it.Text, it.Err = strings.Clone(line[:keptOfFailed]), ErrTooLong
	case r.NUL || r.Files && (it.Text != line || it.Err != nil) && Exists(line):
		it.Text, it.Err = line, nil
	}
	if it.Text == "" || r.Comments && it.Text[0] == '#' {
		return nil
	}
	return r.sendPlain(it)
}

// Exists reports whether path is the name of a file.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// urlHeader matches a row of several names, of which one is "url".
var urlHeader = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^[^/?]*([,;\t" ]url($|[,;\t" ])|(^|[,;\t" ])url[,;\t" ])[^/]*$`)
})

// sendPlain sends a line, unless the input is a table that would be misread as lines.
func (r *reader) sendPlain(it Item) error {
	if it.IsObject() || it.Err != nil {
		return r.send(it)
	}
	if s := r.selectorOf(selectName); s != nil && !r.sentAny {
		return text.WithHint(fmt.Errorf("{%s} names a column or a field, and the input is plain lines", s),
			fmt.Sprintf("add --input csv or --input json; or, if the braces are text, write { %s }", s))
	}
	if !r.URLs || r.Kind != ByExtension {
		return r.send(it)
	}
	if !r.sentAny && urlHeader().MatchString(it.Text) {
		return text.WithHint(errors.New("the input starts with a header, not a URL"), "for CSV, add --input csv")
	}
	// A comma may well belong to a URL, so this is only a note.
	if path, _, _ := strings.Cut(it.Text, "?"); r.Note != nil && strings.ContainsAny(path, ",;") {
		it.File = r.name
		r.Note(it.Where() + " is read as one URL; if it has columns, add --input csv (--input lines hides this note)")
		r.Note = nil
	}
	return r.send(it)
}

func (r *reader) send(it Item) error {
	it.File, it.Unended, r.sentAny = r.name, r.atEnd, true
	return r.yield(it)
}

// failure returns an error that ends the reading.
func (r *reader) failure(line int64, format string, args ...any) error {
	where := Item{Line: line}
	if r.path != "-" {
		where.File = r.path
	}
	return fmt.Errorf("%s: %w", where.Where(), fmt.Errorf(format, args...))
}
