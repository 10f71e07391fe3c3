package item

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/thr/thr/cmd/internal/text"
)

const (
	// maxTitleRows is how many rows may stand above the header.
	maxTitleRows = 29

	rowsHint = "if it is a header, name its columns in marks, as in {name}; if it is data, add --input rows"
)

// findFirstRow reads past any titles, to the first row that has the columns which are
// wanted. If none are, it is the first row of several cells, provided that an empty row
// sets it apart from what stands above. Failing both, it is the first row. following
// holds the data that has been read on the way.
func (r *rowReader) findFirstRow() (first row, following []row) {
	var seen []row
	separators, setApart, named := ",;\t", true, len(r.wanted) > 0
	r.HasHeader = true
	for len(seen) <= maxTitleRows && r.more() {
		next := r.nextRow(separators)
		if stated, ok := strings.CutPrefix(strings.ToLower(strings.Trim(next.text, `" `)), "sep="); ok && len(stated) == 1 && seen == nil {
			separators, r.HasSepLine = stated, true
			continue
		}
		next, ambiguous := r.splitAtBest(next, separators)
		hasNames := named && r.hasWanted(next)
		isHeader := hasNames || !named && len(next.cells) > 1
		isData := r.Kind == Rows || r.URLs && seen == nil && slices.ContainsFunc(next.cells, isLink)
		switch {
		case next.cells == nil, strings.HasPrefix(next.text, "# ") && !hasNames && r.Kind != Rows:
			setApart = true
		case ambiguous && (isHeader || isData):
			r.fail(next.line, errors.New(`the row fits more than one of comma, semicolon and tab; put quotes around its cells, or add a first line such as "sep=;"`))
		case isData:
			if r.Kind == Rows {
				next.separator = cmp.Or(next.separator, separators[:1]) // later rows may be wider
			}
			r.HasHeader = false
			return next, []row{next}
		case !isHeader:
			seen, setApart = append(seen, next), false
		case named || setApart:
			return next, nil
		default:
			r.fail(seen[0].line, text.WithHint(fmt.Errorf("cannot tell whether %q is a title, a header or data", text.Brief(seen[0].text)),
				"if it is a title, put an empty row under it; "+rowsHint))
		}
	}
	switch {
	case seen == nil:
		return row{}, nil
	case named:
		// The widest row is the one to show as the header that lacks a column.
		return slices.MaxFunc(seen, func(a, b row) int { return len(a.cells) - len(b.cells) }), nil
	}
	return seen[0], seen[1:]
}

func isLink(cell string) bool {
	cell = strings.ToLower(cell)
	return strings.HasPrefix(cell, "http://") || strings.HasPrefix(cell, "https://")
}

// splitAtBest splits a row at the separator that gives the columns which are wanted,
// or else the most cells. ambiguous means that two do equally well.
func (r *rowReader) splitAtBest(whole row, separators string) (best row, ambiguous bool) {
	best, most := whole.split(""), -1
	for _, separator := range separators {
		split := whole.split(string(separator))
		score := len(split.cells)
		if r.hasWanted(split) {
			score += maxCells // having the columns outranks any number of cells
		}
		switch {
		case split.width < 2:
		case score > most:
			best, most, ambiguous = split, score, false
		case score == most:
			ambiguous = len(split.cells) > 1
		}
	}
	return best, ambiguous
}

func (r *rowReader) hasWanted(header row) bool {
	return !slices.ContainsFunc(r.wanted, func(column string) bool { return count(header.cells, column) == 0 })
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

// nameColumns completes the Table from its header, or from its first row if it has none.
func (r *rowReader) nameColumns(first row) {
	for _, name := range first.cells {
		r.Names = append(r.Names, strings.TrimSpace(name))
	}
	if !r.HasHeader {
		r.Names = make([]string, first.width)
		if link := slices.IndexFunc(first.cells, isLink); link >= 0 && r.URLs {
			r.Names[link] = "url"
		}
	}
	taken := map[string]bool{"": true}
	for i, name := range r.Names {
		if taken[name] {
			name = numbered(i)
		}
		r.keys, taken[name] = append(r.keys, name), true
	}
	if !r.HasHeader {
		r.Names = r.keys
	}
	r.Separator = rune(cmp.Or(first.separator, ",")[0])
	if err := r.checkHeader(first); err != nil {
		r.fail(first.line, err)
	}
}

// checkHeader refuses a column that is missing or doubled, and a header that may be data.
func (r *rowReader) checkHeader(first row) error {
	for _, column := range r.wanted {
		missing := fmt.Errorf("no column is named %q; the header has %s", column, text.Brief(strings.Join(r.Names, ", ")))
		switch n := count(r.Names, column); {
		case n == 0 && column == "url" && r.URLs:
			return text.WithHint(missing, "name the column that holds the URLs, as in --to '{+Link}'")
		case n == 0:
			return missing
		case n > 1:
			return fmt.Errorf("more than one column is named %q", column)
		}
	}
	_, notNumber := strconv.ParseUint(first.cells[0], 10, 64)
	mayBeData := r.selectorOf(selectField) != nil || notNumber == nil || slices.ContainsFunc(first.cells, isLink)
	if r.HasHeader && r.wanted == nil && mayBeData {
		return text.WithHint(fmt.Errorf("cannot tell whether %q is a header or data", text.Brief(first.text)), rowsHint)
	}
	return nil
}
