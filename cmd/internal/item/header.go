package item

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/thr/thr/cmd/internal/text"
)

const (
	separators = ",;\t"
	// oneColumn is the separator of a file that has none. No text holds it.
	oneColumn = '\x1f'
	// maxTitleRows is how many rows may stand above the header.
	maxTitleRows = 29

	rowsHint = "if it is a header, name its columns in marks, as in {name}; if it is data, add --input rows"
)

// readHeader reads past any titles, and names the columns. It returns the header,
// or the first row if there is none.
func (r *rowReader) readHeader() (row, error) {
	first, err := r.findFirstRow()
	if err != nil {
		return first, err
	}
	if r.table.HasHeader {
		for _, name := range first.cells {
			r.table.Names = append(r.table.Names, strings.TrimSpace(name))
		}
	} else {
		r.table.Names = make([]string, first.width)
		if link := slices.IndexFunc(first.cells, isLink); link >= 0 && r.URLs {
			r.table.Names[link] = "url"
		}
	}
	taken := map[string]bool{"": true}
	for i, name := range r.table.Names {
		if taken[name] {
			name = numbered(i)
		}
		r.keys, taken[name] = append(r.keys, name), true
	}
	if !r.table.HasHeader {
		r.table.Names = r.keys
	}
	r.table.Separator = first.separator
	if first.separator == oneColumn {
		r.table.Separator = ','
	}
	return first, r.checkHeader(first)
}

// findFirstRow returns the first row that has the columns which are asked for.
// If none are, it is the first row of several cells, provided that an empty row
// sets it apart from what stands above. Failing both, it is the first row.
func (r *rowReader) findFirstRow() (row, error) {
	var seen []row
	columns, candidates, setApart := r.columns(), separators, true
	for len(seen) <= maxTitleRows {
		next, err := r.nextRow(0)
		if errors.Is(err, errEnd) && len(seen) > 0 {
			break
		} else if err != nil {
			return next, err
		}
		if stated, ok := strings.CutPrefix(strings.ToLower(strings.Trim(next.text, `" `)), "sep="); ok && len(stated) == 1 && len(seen) == 0 {
			candidates, r.table.HasSepLine = stated, true
			continue
		}
		next, ambiguous := r.splitAtBest(next, candidates)
		isHeader := len(columns) > 0 && hasAll(next.cells, columns) || len(columns) == 0 && len(next.cells) > 1
		isNote := strings.HasPrefix(next.text, "# ") && (len(columns) == 0 || !isHeader) && r.Kind != Rows
		isData := r.Kind == Rows || r.URLs && len(seen) == 0 && slices.ContainsFunc(next.cells, isLink)
		switch {
		case len(next.cells) == 0 || isNote:
			setApart = true
			continue
		case ambiguous && (isHeader || isData):
			return next, r.failure(next.line, `the row fits more than one of comma, semicolon and tab; put quotes around its cells, or add a first line such as "sep=;"`)
		case isData:
			if r.Kind == Rows && next.separator == oneColumn {
				next.separator = rune(candidates[0]) // later rows may be wider
			}
			r.held = []row{next}
			return next, nil
		case isHeader && len(columns) == 0 && !setApart:
			return next, text.WithHint(r.failure(seen[0].line, "cannot tell whether %q is a title, a header or data", text.Brief(seen[0].text)),
				"if it is a title, put an empty row under it; "+rowsHint)
		case isHeader:
			r.table.HasHeader = true
			return next, nil
		}
		seen, setApart = append(seen, next), false
	}
	r.held, r.table.HasHeader = seen[1:], true
	if len(columns) > 0 {
		// The widest row is the one to show as the header that lacks a column.
		return slices.MaxFunc(seen, func(a, b row) int { return len(a.cells) - len(b.cells) }), nil
	}
	return seen[0], nil
}

func isLink(cell string) bool {
	cell = strings.ToLower(cell)
	return strings.HasPrefix(cell, "http://") || strings.HasPrefix(cell, "https://")
}

// splitAtBest splits a row at the separator that gives the columns which are asked
// for, or else the most cells. ambiguous means that two do equally well.
func (r *rowReader) splitAtBest(whole row, candidates string) (best row, ambiguous bool) {
	best, err := r.split(whole, oneColumn)
	if err != nil {
		best.cells, best.width = []string{whole.text}, 1
	}
	most := -1
	for _, separator := range candidates {
		split, err := r.split(whole, separator)
		score := len(split.cells) // having the columns outranks any number of cells
		if hasAll(split.cells, r.columns()) {
			score += maxCells
		}
		switch {
		case err != nil || split.width < 2:
		case score > most:
			best, most, ambiguous = split, score, false
		case score == most:
			ambiguous = len(split.cells) > 1
		}
	}
	return best, ambiguous
}

func hasAll(names, columns []string) bool {
	return !slices.ContainsFunc(columns, func(column string) bool { return count(names, column) == 0 })
}

// count returns how many of the names are column. Another letter case counts only
// if no name matches exactly.
func count(names []string, column string) int {
	exact, folded := 0, 0
	for _, name := range names {
		if name == column {
			exact++
		} else if strings.EqualFold(strings.TrimSpace(name), column) {
			folded++
		}
	}
	return cmp.Or(exact, folded)
}

// checkHeader refuses a column that is missing or doubled, and a header that may be data.
func (r *rowReader) checkHeader(first row) error {
	columns := r.columns()
	for _, column := range columns {
		switch n := count(r.table.Names, column); {
		case n == 0 && column == "url" && r.URLs:
			return text.WithHint(r.failure(first.line, `no column is named "url"; the header has %s`, r.listNames()),
				"name the column that holds the URLs, as in --to '{+Link}'")
		case n == 0:
			return r.failure(first.line, "no column is named %q; the header has %s", column, r.listNames())
		case n > 1:
			return r.failure(first.line, "more than one column is named %q", column)
		}
	}
	_, notNumber := strconv.ParseUint(first.cells[0], 10, 64)
	mayBeData := r.selectorOf(selectField) != nil || notNumber == nil || slices.ContainsFunc(first.cells, isLink)
	if r.table.HasHeader && len(columns) == 0 && mayBeData {
		return text.WithHint(r.failure(first.line, "cannot tell whether %q is a header or data", text.Brief(first.text)), rowsHint)
	}
	return nil
}

func (r *rowReader) listNames() string { return text.Brief(strings.Join(r.table.Names, ", ")) }
