package item_test

import (
	"encoding/csv"
	"encoding/json"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/item"
)

// FuzzReader checks that items come in order and are well formed, and that
// whatever encoding/csv writes is read back.
func FuzzReader(f *testing.F) {
	for _, seed := range []string{
		"a,b\r\n1,\"x\r\ny\"\r\n", "sep=;\nT;\n;\na;b\n5\" x; \"y\"\n", "\xff\xfea\x00\n\x00", "http://a.test/?a,b\n#\n",
		"[{\"a\":1},\n2,\"s\"]", "{\"a\":\n{\"a\":[{}]}\nurl\n",
	} {
		f.Add(seed)
	}
	named := marks(f, "{a}")
	f.Fuzz(func(t *testing.T, content string) {
		for _, format := range []item.Format{
			{}, {NUL: true}, {Kind: item.CSV}, {Kind: item.CSV, Selectors: named}, {Kind: item.CSV, URLs: true}, {Kind: item.Rows},
			{Kind: item.JSONValues}, {Detect: true, URLs: true, Comments: true},
		} {
			items, _ := readItems(t, "-", content, format)
			line := int64(1)
			for _, it := range items {
				require.GreaterOrEqual(t, it.Line, line)
				line = it.Line
				if it.Table != nil {
					require.True(t, json.Valid([]byte(it.Text)), it.Text)
					require.GreaterOrEqual(t, len(it.Cells()), len(it.Table.Names))
				}
				require.True(t, it.Err != nil || it.Text != "" && (format.NUL || utf8.ValidString(it.Text)), "%q", it.Text)
				require.Equal(t, it.Canonical() == "", it.Text == "")
			}
		}

		cell := "<" + content + ">"
		if !utf8.ValidString(cell) || strings.ContainsAny(cell, "\x00\uFEFF") {
			return
		}
		var file strings.Builder
		require.NoError(t, csv.NewWriter(&file).WriteAll([][]string{{"a", "b"}, {cell, cell}}))
		items, err := readItems(t, "-", file.String(), item.Format{Kind: item.CSV})
		require.NoError(t, err)
		require.Len(t, items, 1)
		require.Equal(t, []string{cell, cell}, items[0].Cells())
	})
}

// FuzzTemplate checks that no value breaks the JSON around it, or changes a URL's server.
func FuzzTemplate(f *testing.F) {
	for _, seed := range []string{`{"a":"{v}","b":{v}}`, "/{+v}/{v}?q={json:v}", "--B\n\n{field:1}{{v}}{3}", "[{json:@this},{}]"} {
		f.Add(seed, "1")
	}
	f.Fuzz(func(t *testing.T, text, cell string) {
		row := rowOf("v", cell)
		for syntax := item.Argument; syntax <= item.Multipart; syntax++ {
			filled, err := fill(text, syntax, row)
			if err == nil && !strings.Contains(text, "{") {
				require.Equal(t, text, filled)
			}
			if err == nil && syntax == item.JSON && item.IsJSON(text, item.Marks{Whole: "{}", Names: true}) {
				require.True(t, json.Valid([]byte(filled)), filled)
			}
		}
		if address, err := fill("http://a.test/"+text, item.URL, row); err == nil {
			if u, err := url.Parse(address); err == nil {
				require.Equal(t, "a.test", u.Host)
			}
		}
	})
}
