package item

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"

	"github.com/thr/thr/cmd/internal/text"
)

// maxCells bounds the memory that a row takes. A spreadsheet has at most 16,384 columns.
const maxCells = 100_000

// A Table says how a CSV file was written, so that results can be written alike.
type Table struct {
	// Names are the header's cells, or "column N" if there is no header.
	Names     []string
	HasHeader bool
	// HasSepLine means that a line such as "sep=;" comes first.
	HasSepLine bool
	Separator  rune
	LineEnding string
	// BOM is the byte order mark as it was written, if any. Encoding writes none.
	BOM      string
	Encoding encoding.Encoding
}

// A rowReader reads CSV, and sends each row as a JSON object of strings.
type rowReader struct {
	*reader
	table Table
	// keys name the columns in an item. Unlike table.Names, none is empty or doubled.
	keys []string
	// held are the rows that were read in search of the header, and come after it.
	held []row
	// buffer saves csv.NewReader from allocating one for every row, which doubles the time to read.
	buffer bufio.Reader
}

// A row is text of one or more lines, and its cells when split at a separator.
type row struct {
	text      string
	line      int64
	separator rune
	// cells leaves out the empty ones at the end, which width counts.
	cells []string
	width int
}

func (r *rowReader) read() error {
	first, err := r.readHeader()
	for err == nil {
		err = r.sendRow(first.separator)
	}
	return err
}

func (r *rowReader) sendRow(separator rune) error {
	row, err := r.nextRow(separator)
	if err != nil {
		return err
	}
	row, problem := r.split(row, separator)
	isList := r.URLs && !r.table.HasHeader
	switch {
	case problem != nil && strings.ContainsAny(row.text, lineEnds):
		// Other rows may be inside it, so it cannot fail alone.
		return r.failure(row.line, "%w", problem)
	case problem != nil:
		row.cells = []string{row.text}
	case len(row.cells) == 0, r.Comments && len(row.cells) == 1 && row.text[0] == '#':
		return nil
	case r.table.HasHeader && len(row.cells) > 1 && slices.Equal(row.cells, r.table.Names):
		return nil // the header of a second file that was joined to the first
	case isList && r.Kind == ByExtension && row.splitsQuery(slices.Index(r.keys, "url")):
		return text.WithHint(r.failure(row.line, "the file has no header, and %q may belong to the URL's query", separator),
			"add --input lines if each line is one URL, or --input rows if it has columns")
	case len(row.cells) > len(r.keys) && r.Kind != Rows:
		problem = fmt.Errorf("the row has %d cells for %d columns; put quotes around a cell that holds %q", len(row.cells), len(r.keys), separator)
	case isList && separator == oneColumn:
		return r.sendPlain(Item{Text: row.cells[0], Line: row.line}) // a list of URLs is the same under any name
	}
	return r.send(Item{Text: r.object(row), Table: &r.table, Line: row.line, Err: problem})
}

// splitsQuery reports whether the row was divided within the query of the URL in a cell.
func (row row) splitsQuery(cell int) bool {
	return row.separator != '\t' && cell >= 0 && cell+1 < len(row.cells) &&
		strings.Contains(row.cells[cell], "?") && strings.Contains(row.text, row.cells[cell]+string(row.separator))
}

// object returns a row as JSON. An empty cell at the end is kept if the row has a separator for it.
func (r *rowReader) object(row row) string {
	cells := make([]string, max(len(row.cells), min(strings.Count(row.text, string(row.separator))+1, len(r.keys))))
	copy(cells, row.cells)
	for i, cell := range cells {
		key := numbered(i)
		if i < len(r.keys) {
			key = r.keys[i]
		}
		cells[i] = `"` + EscapeJSON(key) + `":"` + EscapeJSON(cell) + `"`
	}
	return "{" + strings.Join(cells, ",") + "}"
}

// numbered names a column by its index.
func numbered(index int) string { return "column " + strconv.Itoa(index+1) }

// nextRow reads lines until no quoted cell is open. csv.Reader cannot find the
// end of a row here: it takes no lone CR for one, and has no limit on its length.
// separator is 0 while it is unknown.
func (r *rowReader) nextRow(separator rune) (row, error) {
	if len(r.held) > 0 {
		next := r.held[0]
		r.held = r.held[1:]
		return next, nil
	}
	first, quotes := r.line+1, quoteScanner{separator: separator, atStart: true}
	var lines strings.Builder
	for {
		line, ending, err := r.readLine(lineEnds)
		switch {
		case errors.Is(err, errEnd) && quotes.open:
			return row{}, r.failure(first, "a quote is opened and never closed")
		case err != nil:
			return row{}, err
		case lines.Len()+len(line) > MaxSize:
			return row{}, r.failure(first, "the row is %w; a quote may be left open", ErrTooLong)
		case checkText(line) != nil:
			return row{}, r.failure(r.line, "%w", checkText(line))
		}
		line = TrimBOM(line)
		quotes.scan(line)
		if quotes.separators >= maxCells {
			return row{}, r.failure(first, "the row has more than 100,000 cells")
		}
		if !quotes.open {
			r.table.LineEnding = cmp.Or(r.table.LineEnding, ending, "\n")
			return row{text: lines.String() + line, line: first}, nil
		}
		lines.WriteString(line + ending)
	}
}

// A quoteScanner knows whether a quoted cell is open. A quote in the middle of a
// cell, as in 5" nail, opens nothing.
type quoteScanner struct {
	separator     rune
	open, atStart bool
	separators    int // outside quotes
}

func (q *quoteScanner) scan(line string) {
	for _, c := range line {
		switch {
		case q.open:
			// After a closing quote another may follow, and the pair stands for one.
			q.open, q.atStart = c != '"', true
		case c == '"':
			q.open = q.atStart
		case c == q.separator || q.separator == 0 && strings.ContainsRune(separators, c):
			q.atStart = true
			q.separators++
		case c != ' ':
			q.atStart = false
		}
	}
}

// split returns the row with its cells. Spaces around a cell count only inside quotes.
func (r *rowReader) split(row row, separator rune) (row, error) {
	row.separator, row.cells = separator, nil
	// csv.Reader drops one CR before each LF, also inside a cell.
	written := strings.ReplaceAll(strings.TrimRight(row.text, " "), "\r\n", "\r\r\n")
	if written == "" {
		return row, nil
	}
	parser, cells, err := r.parse(written, separator, false)
	if errors.Is(err, csv.ErrBareQuote) {
		parser, cells, err = r.parse(written, separator, true)
	}
	if err != nil || parser.InputOffset() < int64(len(written)) {
		return row, errors.New(`text stands beside a quoted cell; write a quote inside one as ""`)
	}
	lines := strings.Split(written, "\n")
	for i, cell := range cells {
		if line, column := parser.FieldPos(i); !strings.HasPrefix(lines[line-1][column-1:], `"`) {
			cells[i] = strings.TrimSpace(cell)
		}
		if cells[i] != "" {
			row.cells = cells[:i+1]
		}
	}
	row.width = len(cells)
	return row, nil
}

func (r *rowReader) parse(written string, separator rune, bareQuotes bool) (*csv.Reader, []string, error) {
	r.buffer.Reset(strings.NewReader(written))
	parser := csv.NewReader(&r.buffer)
	parser.Comma, parser.LazyQuotes, parser.TrimLeadingSpace = separator, bareQuotes, separator != '\t'
	cells, err := parser.Read()
	return parser, cells, err
}
