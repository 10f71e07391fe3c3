package item

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/thr/thr/cmd/internal/text"
)

// rows reads CSV, and sends each row as a JSON object named by the header.
func (s *splitter) rows() error {
	h, err := s.findHeader()
	if h == nil || err != nil {
		return err
	}
	for {
		r, err := s.nextRecord(h.separator)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		spansLines := strings.Contains(r.text, "\n")
		if s.yield == nil && !spansLines && !h.guessed {
			continue
		}
		cells, err := s.cells(r, h.separator)
		switch {
		case err != nil && spansLines:
			// Other rows may be inside it, so it cannot fail alone.
			return s.failure(r.line, "%w", err)
		case err == nil && s.Kind != CSV && h.splitsQuery(r, cells):
			return text.WithHint(s.failure(r.line, "the file has no header, and %q may belong to the URL's query", h.separator),
				"add --input lines if each line is one URL, or --input csv if it has columns")
		case s.yield == nil:
			continue
		case err == nil && (len(cells) == 0 || h.repeatedIn(cells) || s.Comments && len(cells) == 1 && r.text[0] == '#'):
			continue
		case err == nil && len(cells) > len(h.names):
			err = fmt.Errorf("the row has %d cells, and the header on line %d has %d; put quotes around a cell that holds %q", len(cells), h.line, len(h.names), h.separator)
		}
		it := Item{Text: "{}", Row: true, File: s.item.File, Line: r.line, Err: err}
		if err == nil && h.guessed && len(h.names) == 1 {
			it.Text, it.Row = cells[0], false // a list of URLs is the same under any name
		} else if err == nil {
			s.scratch = h.appendObject(s.scratch[:0], cells, strings.Count(r.text, string(h.separator))+1)
			it.Text = string(s.scratch)
		}
		if err := s.yield(it); err != nil {
			return err
		}
	}
}

// A record is one row as it was written. A quoted cell may span lines.
type record struct {
	text string
	line int64
}

// nextRecord reads lines until no quoted cell is open. separator is 0 while it
// is unknown.
func (s *splitter) nextRecord(separator rune) (record, error) {
	if len(s.held) > 0 {
		r := s.held[0]
		s.held = s.held[1:]
		return r, nil
	}
	first, quotes := s.item.Line+1, quoteScanner{separator: separator, atStart: true}
	for s.scratch = s.scratch[:0]; ; s.scratch = append(s.scratch, '\n') {
		line, err := s.nextLine()
		switch {
		case errors.Is(err, io.EOF) && quotes.open:
			return record{}, s.failure(first, "a quote is opened and never closed")
		case err != nil:
			return record{}, err
		case len(s.scratch)+len(line) > MaxSize:
			return record{}, s.failure(first, "the row is %w; a quote may be left open", ErrTooLong)
		case !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0:
			return record{}, s.failure(s.item.Line, `not UTF-8 text; save the file as "CSV UTF-8"`)
		}
		if s.scratch = append(s.scratch, line...); !quotes.scan(line) {
			return record{string(s.scratch), first}, nil
		}
	}
}

// nextLine returns a line without its ending, which may be LF, CRLF or CR.
func (s *splitter) nextLine() ([]byte, error) {
	if s.rest == nil {
		line, err := s.readLine()
		if len(line) == 0 || err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if len(line) > MaxSize {
			return nil, s.failure(s.item.Line+1, "the row is %w", ErrTooLong)
		}
		s.rest = bytes.TrimRight(line[:len(line)-1], "\r")
		if last := line[len(line)-1]; last != '\n' && last != '\r' {
			s.rest = line
		}
	}
	line, rest, _ := bytes.Cut(s.rest, []byte{'\r'})
	s.rest = rest
	s.item.Line++
	return bytes.TrimPrefix(line, []byte(byteOrderMark)), nil
}

// A quoteScanner knows whether a quoted cell is open. A quote in the middle of a
// cell, as in 5" nail, opens nothing.
type quoteScanner struct {
	separator     rune
	open, atStart bool
}

func (q *quoteScanner) scan(line []byte) (open bool) {
	if bytes.IndexByte(line, '"') < 0 {
		return q.open
	}
	for _, c := range line {
		switch {
		case q.open:
			// After a closing quote another may follow, and the pair stands for one.
			q.open, q.atStart = c != '"', true
		case c == '"':
			q.open = q.atStart
		case c != ' ':
			q.atStart = rune(c) == q.separator || q.separator == 0 && strings.IndexByte(separators, c) >= 0
		}
	}
	return q.open
}

// cells splits a record, and leaves out the empty cells at its end. Spaces
// around a cell count only inside quotes.
func (s *splitter) cells(r record, separator rune) (cells []string, err error) {
	text := strings.TrimRight(r.text, " ")
	if !strings.Contains(text, `"`) {
		cells = strings.Split(text, string(separator))
	} else if cells, err = s.splitQuoted(text, separator, false); errors.Is(err, csv.ErrBareQuote) {
		cells, err = s.splitQuoted(text, separator, true)
	}
	if err != nil {
		return nil, errors.New(`text follows a closing quote; write a quote inside a quoted cell as ""`)
	}
	for i, cell := range cells {
		if trimmed := strings.TrimSpace(cell); trimmed != cell && !strings.Contains(text, `"`+strings.ReplaceAll(cell, `"`, `""`)+`"`) {
			cells[i] = trimmed
		}
	}
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells, nil
}

func (s *splitter) splitQuoted(text string, separator rune, lazy bool) ([]string, error) {
	// csv.NewReader would otherwise allocate a buffer for every row.
	s.quoted.Reset(strings.NewReader(text))
	reader := csv.NewReader(&s.quoted)
	reader.Comma, reader.LazyQuotes, reader.TrimLeadingSpace = separator, lazy, separator != '\t'
	return reader.Read()
}

// appendObject writes a row as JSON. width counts its cells, with the empty ones at its end.
func (h *header) appendObject(out []byte, cells []string, width int) []byte {
	out = append(out, '{')
	for i, name := range h.names[:min(width, len(h.names))] {
		if i > 0 {
			out = append(out, ',')
		}
		var cell string
		if i < len(cells) {
			cell = cells[i]
		}
		out = AppendJSONString(append(AppendJSONString(out, name), ':'), cell)
	}
	return append(out, '}')
}

// repeatedIn recognises the header of a second file that was joined to the first.
func (h *header) repeatedIn(cells []string) bool {
	return len(cells) > 1 && slices.Equal(cells, h.names)
}

// splitsQuery reports whether a row without a header was divided within its URL's query.
func (h *header) splitsQuery(r record, cells []string) bool {
	at := slices.Index(h.names, "url")
	return h.guessed && h.separator != '\t' && at+1 < len(cells) &&
		strings.Contains(cells[at], "?") && strings.Contains(r.text, cells[at]+string(h.separator))
}
