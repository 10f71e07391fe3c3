package item

import (
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/thr/thr/cmd/internal/text"
)

const (
	separators = ",;\t"
	// oneColumn is the separator of a file that has none. No text holds it.
	oneColumn = '\x1f'
	// maxTitleRows is how far down the header is looked for.
	maxTitleRows = 30
)

// A header names the columns of a CSV file.
type header struct {
	names     []string
	separator rune
	line      int64
	// ambiguous means that another separator gives as many columns.
	ambiguous bool
	// guessed means that the file has no header, and its URLs were found by their look.
	guessed bool
}

// findHeader reads past any titles. The header is the first row that has all of
// Columns. With none to look for, it is the first row of several cells, if what
// stands above it is set apart. It returns nil for an empty file.
func (s *splitter) findHeader() (*header, error) {
	var seen []record
	var best *header // the likeliest so far
	var bestAt int
	candidates, setApart := separators, true
	for len(seen) < maxTitleRows {
		r, err := s.nextRecord(0)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if stated, ok := strings.CutPrefix(strings.ToLower(strings.Trim(r.text, `" `)), "sep="); ok && len(stated) == 1 {
			candidates = stated // Excel's way to name the separator
			continue
		}
		seen = append(seen, r)
		h := s.asHeader(r, candidates)
		isComment := strings.HasPrefix(r.text, "# ")
		switch link := slices.IndexFunc(h.names, isLink); {
		case len(h.names) == 0 || isComment && (len(s.Columns) == 0 || h.lacks(s.Columns) != ""):
			setApart = true
			continue
		case link >= 0 && best == nil && slices.Equal(s.Columns, []string{"url"}):
			// A list of URLs needs no header.
			quoted := strings.Count(strings.Join(h.names, ""), string(h.separator))
			s.held, h.names = seen[len(seen)-1:], make([]string, strings.Count(r.text, string(h.separator))-quoted+1)
			h.names[link], h.guessed = "url", true
			return h, s.checkHeader(h)
		case len(s.Columns) > 0 && h.lacks(s.Columns) == "", len(s.Columns) == 0 && len(h.names) > 1 && setApart:
			return h, s.checkHeader(h)
		case best == nil || len(s.Columns) > 0 && len(h.names) > len(best.names):
			best, bestAt = h, len(seen)
		}
		setApart = setApart && strings.ContainsAny(r.text[len(r.text)-1:], separators)
	}
	if best == nil {
		return nil, nil //nolint:nilnil // an empty file has no header, and is no error
	}
	s.held = seen[bestAt:]
	return best, s.checkHeader(best)
}

func isLink(cell string) bool {
	cell = strings.ToLower(cell)
	return strings.HasPrefix(cell, "http://") || strings.HasPrefix(cell, "https://")
}

// asHeader splits a row at the separator that gives the columns wanted, or else the most.
func (s *splitter) asHeader(r record, candidates string) *header {
	best, most := &header{}, -1
	for _, separator := range string(oneColumn) + candidates {
		names, err := s.cells(r, separator)
		if err != nil || separator != oneColumn && !strings.ContainsRune(r.text, separator) {
			continue
		}
		for i, name := range names {
			names[i] = strings.TrimSpace(name)
		}
		h, score := &header{names: names, separator: separator, line: r.line}, len(names)
		switch {
		case len(names) == 0:
			return h
		case len(s.Columns) > 0 && h.lacks(s.Columns) == "":
			score += len(r.text)
		}
		// A quoted cell may hold a separator, and still be the only one.
		if score > most || score == most && best.separator == oneColumn && !slices.Equal(names, best.names) {
			best, most = h, score
		} else if score == most && len(names) > 1 {
			best.ambiguous = true
		}
	}
	return best
}

// lacks returns the first of the names that is not a column.
func (h *header) lacks(names []string) string {
	for _, name := range names {
		if h.count(name, strings.EqualFold) == 0 {
			return name
		}
	}
	return ""
}

func (h *header) count(name string, equal func(a, b string) bool) (n int) {
	for _, column := range h.names {
		if equal(column, name) {
			n++
		}
	}
	return n
}

// checkHeader refuses what is missing or unclear, and names the other columns
// that have no name of their own by their number.
func (s *splitter) checkHeader(h *header) error {
	if name := h.lacks(s.Columns); name != "" {
		return s.failure(h.line, "no column is named %q; the header has %s", name, text.Brief(strings.Join(h.names, ", ")))
	}
	if h.ambiguous {
		return s.failure(h.line, `the header fits more than one of comma, semicolon and tab; put quotes around its names, or add a first line such as "sep=;"`)
	}
	for _, name := range s.Columns {
		if h.count(name, strings.EqualFold) > 1 && h.count(name, func(a, b string) bool { return a == b }) != 1 {
			return s.failure(h.line, "more than one column is named %q", name)
		}
	}
	taken := map[string]bool{"": true}
	for i, name := range h.names {
		if taken[name] {
			h.names[i] = "column " + strconv.Itoa(i+1)
		}
		taken[name] = true
	}
	return nil
}
