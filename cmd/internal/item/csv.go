package item

import (
	"cmp"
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

// A rowReader reads CSV, and sends each row as a JSON object of strings. encoding/csv
// would not do: it takes no lone CR for a row's end, has no limit on a row's length,
// changes line breaks within cells, and must know the separator beforehand.
type rowReader struct {
	*reader
	Table
	// wanted are the columns that the header must have.
	wanted []string
	// keys name the columns in an item. Unlike Names, none is empty or doubled.
	keys []string
}

// A row is text of one or more lines, and its cells when split at a separator.
type row struct {
	text, ending string
	line         int64
	separator    string // empty if the file has one column
	// cells leaves out the empty ones at the end, which width counts.
	cells []string
	width int
	err   error // why it is one cell, though it may have separators
}

func (r *reader) readRows(table Table) {
	rows := &rowReader{reader: r, Table: table, wanted: r.columns()}
	first, following := rows.findFirstRow()
	if first.cells == nil {
		return
	}
	rows.nameColumns(first)
	for _, next := range following {
		rows.sendRow(next.split(first.separator))
	}
	for r.more() {
		rows.sendRow(rows.nextRow(first.separator).split(first.separator))
	}
}

func (r *rowReader) sendRow(row row) {
	isList := r.URLs && !r.HasHeader
	it := Item{Text: r.object(row), Table: &r.Table, Line: row.line, Err: row.err, Unended: row.ending == ""}
	switch {
	case row.err != nil && strings.ContainsAny(row.text, lineEnds):
		// Other rows may be inside it, so it cannot fail alone.
		r.fail(row.line, row.err)
	case row.err != nil:
	case len(row.cells) == 0, r.Comments && len(row.cells) == 1 && row.text[0] == '#':
		return
	case row.text == "```":
		return // the end of a table that was copied from Markdown, whose start passed for a title
	case r.HasHeader && len(row.cells) > 1 && slices.Equal(row.cells, r.Names):
		return // the header of a second file that was joined to the first
	case isList && r.Kind == ByExtension && row.splitsQuery(slices.Index(r.keys, "url")):
		r.fail(row.line, text.WithHint(fmt.Errorf("the file has no header, and %q may belong to the URL's query", r.Separator),
			"add --input lines if each line is one URL, or --input rows if it has columns"))
	case len(row.cells) > len(r.keys) && r.Kind != Rows:
		it.Err = fmt.Errorf("the row has %d cells for %d columns; put quotes around a cell that holds %q", len(row.cells), len(r.keys), r.Separator)
	case isList && row.separator == "":
		r.sendPlain(Item{Text: row.cells[0], Line: row.line}) // a list of URLs is the same under any name
		return
	}
	r.send(it)
}

// splitsQuery reports whether the row was divided within the query of the URL in a cell.
func (row row) splitsQuery(cell int) bool {
	return row.separator != "\t" && cell >= 0 && cell+1 < len(row.cells) &&
		strings.Contains(row.cells[cell], "?") && strings.Contains(row.text, row.cells[cell]+row.separator)
}

// object returns a row as JSON. An empty cell at the end is kept if the row has a separator for it.
func (r *rowReader) object(row row) string {
	cells := make([]string, max(len(row.cells), min(strings.Count(row.text, row.separator)+1, len(r.keys))))
	copy(cells, row.cells)
	for i, cell := range cells {
		key := numbered(i)
		if i < len(r.keys) {
			key = r.keys[i]
		}
		cells[i] = quoteJSON(key) + ":" + quoteJSON(cell)
	}
	return "{" + strings.Join(cells, ",") + "}"
}

// numbered names a column by its index.
func numbered(index int) string { return "column " + strconv.Itoa(index+1) }

// nextRow reads lines until no quoted cell is open. Any of the separators may end a cell.
func (r *rowReader) nextRow(separators string) row {
	first, scanner := r.line+1, cellScanner{separators: separators}
	var lines strings.Builder
	for r.more() {
		line, ending := r.readLine(lineEnds)
		line = TrimBOM(line)
		for _, c := range line {
			scanner.step(c)
		}
		switch err := checkText(line); {
		case lines.Len()+len(line) > MaxSize:
			r.fail(first, fmt.Errorf("the row is %w; a quote may be left open", ErrTooLong))
		case err != nil:
			r.fail(r.line, err)
		case scanner.cell >= maxCells:
			r.fail(first, errors.New("the row has more than 100,000 cells"))
		case !scanner.inQuotes:
			r.LineEnding = cmp.Or(r.LineEnding, ending, "\n")
			return row{text: lines.String() + line, ending: ending, line: first}
		}
		lines.WriteString(line + ending)
	}
	r.fail(first, errors.New("a quote is opened and never closed"))
	return row{}
}

// A cellScanner follows the cells of a row. A quote after other text in a cell, as
// in 5" nail, opens nothing. Two quotes that stand for one close and open again.
type cellScanner struct {
	separators          string
	cell                int // the index of the one at hand
	inQuotes, afterText bool
}

func (s *cellScanner) step(c rune) {
	switch {
	case s.inQuotes:
		s.inQuotes = c != '"'
	case c == '"':
		s.inQuotes = !s.afterText
	case strings.ContainsRune(s.separators, c):
		s.cell, s.afterText = s.cell+1, false
	case c != ' ' && c != '\t':
		s.afterText = true
	}
}

// split returns the row with its cells. Spaces around a cell count only inside quotes.
func (row row) split(separator string) row {
	var cells []string
	scanner, start := cellScanner{separators: separator}, 0
	for i, c := range row.text {
		scanner.step(c)
		if scanner.cell > len(cells) {
			cells, start = append(cells, row.text[start:i]), i+len(separator)
		}
	}
	cells = append(cells, row.text[start:])
	row.separator, row.cells, row.width, row.err = separator, nil, len(cells), nil
	for i, written := range cells {
		var ok bool
		cells[i], ok = unquote(strings.TrimSpace(written))
		if !ok {
			row.cells, row.width, row.err = []string{row.text}, 1, errors.New(`text stands beside a quoted cell; write a quote inside one as ""`)
			break
		}
		if cells[i] != "" {
			row.cells = cells[:i+1]
		}
	}
	return row
}

// unquote returns a cell's content, and whether the cell is well formed.
func unquote(cell string) (string, bool) {
	inside, opened := strings.CutPrefix(cell, `"`)
	if !opened {
		return cell, !strings.ContainsAny(cell, lineEnds)
	}
	inside, closed := strings.CutSuffix(inside, `"`)
	return strings.ReplaceAll(inside, `""`, `"`), closed && strings.Count(inside, `"`) == 2*strings.Count(inside, `""`)
}
