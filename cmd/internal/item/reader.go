package item

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Kind is a value of --input.
type Kind uint8

// The kinds of input.
const (
	ByExtension Kind = iota // lines, if the file's name says nothing else
	Lines
	CSV
	JSONValues
)

// KindNames lists the values of --input.
func KindNames() []string { return []string{"lines", "csv", "json"} }

// ParseKind reads a value of --input.
func ParseKind(name string) (Kind, error) {
	if kind := kindNamed(name); kind != ByExtension {
		return kind, nil
	}
	return 0, fmt.Errorf("unknown input %q; use %s", name, strings.Join(KindNames(), ", "))
}

// kindNamed reads a value of --input or a file's extension.
func kindNamed(name string) Kind {
	return map[string]Kind{
		"lines": Lines, "csv": CSV, "tsv": CSV, "json": JSONValues, "jsonl": JSONValues, "ndjson": JSONValues,
	}[strings.ToLower(strings.TrimSpace(name))]
}

// A Format says how input divides into items. The zero value reads lines as text:
// in any usual line ending, without blank ones, a byte order mark or surrounding spaces.
type Format struct {
	// Kind is what --input gave.
	Kind Kind
	// Detect goes by the file's extension if there is no Kind, and failing that
	// recognises JSON by its start.
	Detect bool
	// Columns lists the names that a CSV header must have.
	Columns []string

	// NUL ends items with a zero byte rather than a newline, and keeps them as they are.
	NUL bool
	// Files keeps the spaces of a line that names an existing file.
	Files bool
	// Comments skips lines that start with "#", and lets plain lines stand between JSON values.
	Comments bool
}

// Terminator returns the byte that ends an item.
func (f Format) Terminator() byte {
	if f.NUL {
		return 0
	}
	return '\n'
}

func (f Format) kindOf(path string) Kind {
	if f.Kind == ByExtension && f.Detect && !f.NUL {
		return kindNamed(strings.TrimPrefix(filepath.Ext(path), "."))
	}
	return f.Kind
}

// HasCSV reports whether any of the files is read as CSV.
func (in *Input) HasCSV(f Format) bool {
	return slices.ContainsFunc(in.paths, func(path string) bool { return f.kindOf(path) == CSV })
}

// Read calls yield with each item, as soon as it is whole, until yield returns
// an error. CSV files are first read through, so that one which cannot be
// understood gives no item at all.
func (in *Input) Read(f Format, yield func(Item) error) error {
	for _, path := range in.paths {
		if f.kindOf(path) == CSV {
			if err := in.preview(path, f.reading(path, nil)); err != nil {
				return err
			}
		}
	}
	for _, path := range in.paths {
		if err := in.one(path, f.reading(path, yield)); err != nil {
			return err
		}
	}
	return nil
}

// reading returns the function that reads one file. With no yield, it only checks it.
func (f Format) reading(path string, yield func(Item) error) func(string, io.Reader) error {
	return func(name string, r io.Reader) error {
		s := &splitter{Format: f, yield: yield, item: Item{File: name}, path: path}
		if f.NUL {
			s.in = bufio.NewReaderSize(r, bufferSize)
			return s.lines()
		}
		s.in = Decode(r)
		switch kind := f.kindOf(path); {
		case kind == CSV:
			return s.rows()
		case kind == JSONValues || kind == ByExtension && f.Detect && s.startsAsJSON():
			return s.values()
		}
		return s.lines()
	}
}

const bufferSize = 64 << 10

// Decode returns r as UTF-8 without a byte order mark.
func Decode(r io.Reader) *bufio.Reader {
	buffered := bufio.NewReaderSize(r, bufferSize)
	// The decoder waits for three bytes, which would hold back a live "a\n".
	if first, _ := buffered.Peek(1); len(first) == 0 || first[0] < 0xEF {
		return buffered
	}
	return bufio.NewReaderSize(transform.NewReader(buffered, unicode.BOMOverride(transform.Nop)), bufferSize)
}

// A splitter divides one file into items.
type splitter struct {
	Format
	in    *bufio.Reader
	path  string
	yield func(Item) error
	// item.Line counts the lines that have been read to their end.
	item    Item
	scratch []byte

	// For CSV: rows that were read in search of the header, the rest of a line after
	// a CR, and the buffer for splitting a row.
	held   []record
	rest   []byte
	quoted bufio.Reader
}

// failure returns an error that ends the reading.
func (s *splitter) failure(line int64, format string, args ...any) error {
	where := Item{Line: line}
	if s.path != "-" {
		where.File = s.path
	}
	return fmt.Errorf("%s: %w", where.Where(), fmt.Errorf(format, args...))
}

func (s *splitter) lines() error {
	for {
		if more, err := s.line(); !more || err != nil {
			return err
		}
	}
}

// line reads and sends one line.
func (s *splitter) line() (more bool, err error) {
	line, err := s.readLine()
	if err != nil && !errors.Is(err, io.EOF) {
		return false, err
	}
	if more = err == nil; len(line) == 0 {
		return more, nil
	}
	return more, s.emit(line)
}

// longestName is more than any system allows a path.
const longestName = 8 << 10

// readLine reads up to a terminator, and keeps only enough of a line to show that it
// is too long. Lines that end in CR come several at a time, since a CR may also be
// part of a file's name.
func (s *splitter) readLine() (line []byte, err error) {
	for {
		chunk, err := s.in.Peek(max(s.in.Buffered(), 1))
		end := bytes.IndexByte(chunk, s.Terminator())
		if end < 0 && !s.NUL {
			if last := bytes.LastIndexByte(bytes.TrimRight(chunk, "\r"), '\r'); last >= 0 && len(line)+last > longestName {
				end = len(bytes.TrimRight(chunk[:last], "\r"))
			}
		}
		if end >= 0 {
			chunk = chunk[:end+1]
		}
		_, _ = s.in.Discard(len(chunk)) // it is buffered
		if end >= 0 && line == nil {
			return chunk, nil
		}
		if len(line) <= MaxSize {
			line = append(line, chunk...)
		}
		if end >= 0 || err != nil {
			return line, err
		}
	}
}

func (s *splitter) emit(line []byte) error {
	switch {
	case len(line) > MaxSize:
		return s.send(line[:200], ErrTooLong)
	case s.NUL:
		return s.send(bytes.TrimSuffix(line, []byte{0}), nil)
	}
	if line = bytes.TrimSuffix(line, []byte{'\n'}); s.Files && isUntrimmedName(line) {
		return s.send(line, nil)
	}
	// A lone CR ends a line too. A byte order mark in mid-file comes from joining files.
	for more := true; more; {
		var part []byte
		if part, line, more = bytes.Cut(line, []byte{'\r'}); !s.Files || !isUntrimmedName(part) {
			part = trim(part)
		}
		if err := s.send(part, nil); err != nil {
			return err
		}
		more = more && len(bytes.Trim(line, "\r\n")) > 0
	}
	return nil
}

func trim(line []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(line, []byte(byteOrderMark))) }

// isUntrimmedName reports whether reading name as text would lose a file that exists.
func isUntrimmedName(name []byte) bool {
	if len(trim(name)) == len(name) && bytes.IndexByte(name, '\r') < 0 {
		return false
	}
	_, err := os.Lstat(string(name))
	return err == nil
}

func (s *splitter) send(text []byte, problem error) error {
	s.item.Line++
	if len(text) == 0 || s.Comments && text[0] == '#' {
		return nil
	}
	s.item.Text, s.item.Err = string(text), problem
	return s.yield(s.item)
}
