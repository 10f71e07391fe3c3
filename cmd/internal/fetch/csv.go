package fetch

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/text"
)

// Header returns the start of the output under CSV. The first item's table sets
// the layout of all rows. An item that is no row has one column.
func (f *Fetcher) Header(first *item.Item) ([]byte, error) {
	f.table = *cmp.Or(first.Table, &item.Table{Names: []string{"item"}, Separator: ',', LineEnding: "\n"})
	names := slices.Clone(f.table.Names)
	for _, p := range f.Picks {
		names = append(names, p.column())
	}
	names = append(names, "error")
	for i := len(f.table.Names); i < len(names); i++ {
		if slices.Contains(names[:i], names[i]) {
			return nil, text.WithHint(fmt.Errorf("--csv would write two columns named %q", names[i]),
				"name a pick as NAME=SELECTOR, or rename or remove the input's column")
		}
	}
	header := []byte(f.table.BOM)
	if f.table.HasSepLine {
		header = append(header, f.encode("sep="+string(f.table.Separator))...)
	}
	return append(header, f.line(names)...), nil
}

// checkColumns refuses an item whose cells would stand under another file's header.
func (f *Fetcher) checkColumns(it *item.Item) error {
	if f.CSV && f.table.Names != nil && it.Table != nil && !slices.Equal(it.Table.Names, f.table.Names) {
		return errors.New("its columns differ from the first file's; --csv writes one header")
	}
	return nil
}

func (f *Fetcher) rowOf(job *batch.Job[Work], r *reply, failure error) []byte {
	columns := len(f.table.Names)
	cells := make([]string, columns+len(f.Picks)+1)
	if job.Table != nil {
		copy(cells[:columns], job.Cells())
	} else {
		cells[0] = asCell(text.Mask(job.Text, f.secretsOf(job)...))
	}
	for i, part := range r.picks {
		cells[columns+i] = string(part)
		if part[0] == '"' {
			cells[columns+i] = asCell(gjson.ParseBytes(part).Str)
		}
	}
	if failure != nil {
		cells[len(cells)-1] = asCell(failure.Error())
	}
	return f.line(cells)
}

// asCell keeps a spreadsheet from running text as a formula.
func asCell(value string) string {
	_, notNumber := strconv.ParseFloat(value, 64)
	if start := strings.TrimSpace(value); notNumber != nil && strings.IndexAny(start, "=+-@") == 0 {
		return "'" + value
	}
	return value
}

func (f *Fetcher) line(cells []string) []byte {
	// UseCRLF would also change the line breaks within cells.
	var line bytes.Buffer
	w := csv.NewWriter(&line)
	w.Comma = f.table.Separator
	_ = w.WriteAll([][]string{cells}) // a bytes.Buffer takes everything
	return f.encode(strings.TrimSuffix(line.String(), "\n"))
}

// encode ends a line, and spells it as the input was spelled.
func (f *Fetcher) encode(line string) []byte {
	encoded := []byte(strings.ToValidUTF8(line, "\uFFFD") + f.table.LineEnding)
	if f.table.Encoding != nil {
		encoded, _ = f.table.Encoding.NewEncoder().Bytes(encoded) // any Unicode encoding takes valid text
	}
	return encoded
}
