package fetch

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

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

func (p *progress) row(failure error) []byte {
	columns := len(p.table.Names)
	cells := make([]string, columns+len(p.Picks)+1)
	if p.job.Table != nil {
		copy(cells[:columns], p.job.Cells())
	} else {
		cells[0] = text.Cell(text.Mask(p.job.Text, p.ownSecrets()...))
	}
	for i, part := range p.picked {
		cells[columns+i] = string(part)
		if part[0] == '"' {
			cells[columns+i] = text.Cell(gjson.ParseBytes(part).Str)
		}
	}
	if failure != nil {
		cells[len(cells)-1] = text.Cell(failure.Error())
	}
	return p.line(cells)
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
