package item

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the longest item, in bytes.
const MaxSize = 64 << 20

// ErrTooLong is the Err of an item over MaxSize.
var ErrTooLong = fmt.Errorf("longer than %d MiB", MaxSize>>20)

// An Item is one line of input.
type Item struct {
	Text string
	File string // empty if there is only one input
	Line int64
	// Err is set if the item could not be read.
	Err error
}

// Place says where the item came from.
func (it *Item) Place() string {
	if it.File != "" {
		return it.File + ", line " + strconv.FormatInt(it.Line, 10)
	}
	return "line " + strconv.FormatInt(it.Line, 10)
}

// A Format says how input divides into items.
type Format struct {
	// NUL ends items with a zero byte rather than a newline, and keeps them as they are.
	NUL bool
	// Raw keeps every byte, the terminator included. Otherwise blank items are
	// skipped, and lines are read as text: in any usual line ending, without a
	// byte order mark or surrounding spaces.
	Raw bool
	// Comments skips items that start with "#".
	Comments bool
}

// Terminator returns the byte that ends an item.
func (f Format) Terminator() byte {
	if f.NUL {
		return 0
	}
	return '\n'
}

// Read calls yield with each item, as soon as it is whole, until yield returns an error.
func (in *Input) Read(f Format, yield func(Item) error) error {
	return in.Each(func(name string, r io.Reader) error {
		s := splitter{Format: f, yield: yield, item: Item{File: name}}
		if !f.Raw && !f.NUL {
			return s.split(Decode(r))
		}
		return s.split(bufio.NewReaderSize(r, bufferSize))
	})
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

type splitter struct {
	Format
	yield func(Item) error
	item  Item
}

func (s *splitter) split(r *bufio.Reader) error {
	for {
		line, err := r.ReadSlice(s.Terminator())
		if errors.Is(err, bufio.ErrBufferFull) {
			line, err = s.finishLong(r, line)
		}
		atEOF := errors.Is(err, io.EOF)
		if err != nil && !atEOF {
			return err
		}
		if len(line) > 0 {
			if err := s.emit(line); err != nil {
				return err
			}
		}
		if atEOF {
			return nil
		}
	}
}

// finishLong reads the rest of a line, and keeps only enough to show that it is too long.
func (s *splitter) finishLong(r *bufio.Reader, start []byte) ([]byte, error) {
	line := bytes.Clone(start)
	for {
		more, err := r.ReadSlice(s.Terminator())
		if len(line) <= MaxSize {
			line = append(line, more...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

func (s *splitter) emit(line []byte) error {
	switch {
	case len(line) > MaxSize:
		return s.send(line[:200], ErrTooLong)
	case s.Raw:
		return s.send(line, nil)
	case s.NUL:
		return s.send(bytes.TrimSuffix(line, []byte{0}), nil)
	}
	// A lone CR ends a line too. A mark in mid-file comes from joining files.
	for more := true; more; {
		var part []byte
		part, line, more = bytes.Cut(line, []byte{'\r'})
		if err := s.send(bytes.TrimSpace(bytes.TrimPrefix(part, []byte("\uFEFF"))), nil); err != nil {
			return err
		}
		more = more && len(bytes.Trim(line, "\r\n")) > 0
	}
	return nil
}

func (s *splitter) send(text []byte, problem error) error {
	s.item.Line++
	if len(text) == 0 || s.Comments && text[0] == '#' {
		return nil
	}
	s.item.Text, s.item.Err = string(text), problem
	return s.yield(s.item)
}
