package item_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/thr/thr/cmd/internal/item"
)

// read returns each item's text, or its line and its error.
func read(t *testing.T, name, content string, f item.Format) (items []string, err error) {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	in, err := item.NewInput([]string{path}, nil)
	require.NoError(t, err)
	err = in.Read(f, func(it item.Item) error {
		if it.Err != nil {
			it.Text = fmt.Sprintf("line %d fails", it.Line)
		}
		items = append(items, it.Text)
		return nil
	})
	return items, err
}

func TestCSVAsSpreadsheetsSaveIt(t *testing.T) {
	const clean = "id,address\n1,\"5\"\" Köln,\nNorth\"\n2,AT&T Plaza\n"
	want := []string{`{"id":"1","address":"5\" Köln,\nNorth"}`, `{"id":"2","address":"AT&T Plaza"}`}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, content := range map[string]string{
		"clean": clean, "BOM": "\uFEFF" + clean, "UTF-16": utf16,
		"CRLF":       "id,address\r\n1,\"5\"\" Köln,\r\nNorth\"\r\n2,AT&T Plaza",
		"CR":         "id,address\r1,\"5\"\" Köln,\rNorth\"\r2,AT&T Plaza\r",
		"semicolons": "id;address\n1;\"5\"\" Köln,\nNorth\"\n;\n2;AT&T Plaza\n",
		"tabs":       "id\taddress\n1\t\"5\"\" Köln,\nNorth\"\n2\tAT&T Plaza\n",
		"sep line":   "sep=,\n" + clean,
		"title":      "\"Sites, 2027\",\n,\n" + clean,
		"bare title": "Sites\n\n" + clean,
		"comments":   "# Exported: Jan 2, 2027\n" + clean,
		"spaces":     " id , address ,\n\n1, \"5\"\" Köln,\nNorth\",\n 2 , AT&T Plaza ,\n",
		"joined":     "id,address\n1,\"5\"\" Köln,\nNorth\"\n\uFEFFid,address\n2,AT&T Plaza\n",
	} {
		for _, columns := range [][]string{nil, {"Address"}} {
			got, err := read(t, "rows.CSV", content, item.Format{Detect: true, Columns: columns})
			require.NoError(t, err, name)
			assert.Equal(t, want, got, "%s, looking for %v", name, columns)
		}
	}
}

func TestCSVCorners(t *testing.T) {
	for _, c := range []struct {
		content, column string
		want            []string
	}{
		{"q\n1 Main St, Town\n\"a \"\"b\"\"\"\n5\" nail\n", "q", []string{`{"q":"1 Main St, Town"}`, `{"q":"a \"b\""}`, `{"q":"5\" nail"}`}},
		{"http://a.test/a,First\nhttp://a.test/b,\n", "url", []string{`{"url":"http://a.test/a","column 2":"First"}`, `{"url":"http://a.test/b","column 2":""}`}},
		{"a,b\n1,2,3\n4\n\"x\"y,2\n\" 5 \",6\n", "a", []string{"line 2 fails", `{"a":"4"}`, "line 4 fails", `{"a":" 5 ","b":"6"}`}},
		{"", "a", nil},
	} {
		got, err := read(t, "rows", c.content, item.Format{Kind: item.CSV, Columns: []string{c.column}})
		require.NoError(t, err, c.content)
		assert.Equal(t, c.want, got, c.content)
	}
}

func TestAFileThatCannotBeUnderstoodGivesNoItem(t *testing.T) {
	for content, want := range map[string]string{
		"a,b\n1,2\n3,K\xf6ln\n":  "line 3: not UTF-8",
		"a,b\n1,2\n3,\"x\n4,y\n": "line 3: a quote is opened and never closed",
		"name,b\n1,2\n":          `no column is named "a"; the header has name, b`,
		"a,b,a\n1,2,3\n":         `more than one column is named "a"`,
	} {
		got, err := read(t, "rows.csv", content, item.Format{Detect: true, Columns: []string{"a"}})
		require.ErrorContains(t, err, want)
		assert.Empty(t, got, content)
	}
	_, err := read(t, "rows.csv", "a,b;c\n1,2;3\n", item.Format{Detect: true})
	assert.ErrorContains(t, err, "more than one of comma, semicolon and tab")
}

func TestJSONInAnyLayout(t *testing.T) {
	want := []string{`{"a":"]\"}"}`, `{"b":[{},2]}`}
	for _, content := range []string{
		`{"a":"]\"}"}` + "\r\n\r\n" + `{"b":[{},2]}`,
		`{"a":"]\"}"}{"b":[{},2]}`,
		"\uFEFF" + ` [{"a":"]\"}"}, {"b":[{},2]},]`,
		"[\r\n {\r\n  \"a\": \"]\\\"}\"\r\n },\r\n {\"b\": [\r\n{},\r\n2]}\r\n]\r\n",
		"{\r\n  \"a\": \"]\\\"}\"\r\n}\r\n{\n\"b\": [\n{},\n2\n]\n}\n",
	} {
		got, err := read(t, "items", content, item.Format{Detect: true})
		require.NoError(t, err, content)
		assert.Equal(t, want, got, content)
	}
}

func TestABadJSONValueFailsAlone(t *testing.T) {
	for content, want := range map[string][]string{
		"{\"a\":1,\n{\"a\":\"cut\n{\"a\":x}\nhttp://a.test\n{\"a\":2}\n{\"a": {"line 1 fails", "line 2 fails", "line 3 fails", "http://a.test", `{"a":2}`, "line 6 fails"},
		"[\"a\\tb\", 12,\n{'a':1},\ntrue]":                                   {"a\tb", "12", "line 2 fails", "true"},
		"[draft] title\n":                                                    {"[draft] title"},
	} {
		got, err := read(t, "items", content, item.Format{Detect: true, Comments: true})
		require.NoError(t, err, content)
		assert.Equal(t, want, got, content)
	}
	_, err := read(t, "items.json", "[{},\n{}", item.Format{Detect: true})
	assert.ErrorContains(t, err, "line 1: the JSON array is not closed")
}

func TestTheNameOfAnExistingFileIsNotTrimmed(t *testing.T) {
	name := filepath.Join(t.TempDir(), "report")
	require.NoError(t, os.WriteFile(name+" ", nil, 0o600))
	got, err := read(t, "names", name+" \n"+name+" \r\n"+name+"  \n", item.Format{Files: true})
	require.NoError(t, err)
	assert.Equal(t, []string{name + " ", name + " ", name}, got)
}

func TestURLsWithoutAHeader(t *testing.T) {
	format := item.Format{Detect: true, Comments: true, Columns: []string{"url"}}
	got, err := read(t, "urls.csv", "http://a.test/a\r\n# note\r\nhttp://a.test/b?box=1,2\r\n\"http://a.test/c,d\"\r\n", format)
	require.NoError(t, err)
	assert.Equal(t, []string{"http://a.test/a", "http://a.test/b?box=1,2", "http://a.test/c,d"}, got)

	for _, content := range []string{"http://a.test/a?box=1,2,3\n", "http://a.test/a?x=1;y=2\n", "http://a.test/a,First\nhttp://a.test/b?box=1,2\n"} {
		got, err = read(t, "urls.csv", content, format)
		require.ErrorContains(t, err, "may belong to the URL's query", content)
		assert.Empty(t, got)
		_, err = read(t, "urls.csv", content, item.Format{Kind: item.CSV, Columns: format.Columns})
		require.NoError(t, err, content)
	}
	got, err = read(t, "urls.csv", "\"http://a.test/a?box=1,2\",First\n", format)
	require.NoError(t, err)
	assert.Equal(t, []string{`{"url":"http://a.test/a?box=1,2","column 2":"First"}`}, got)
}

func TestAFileWithCREndingsMayBeLongerThanAnItem(t *testing.T) {
	const rows = item.MaxSize/1000 + 100
	path := filepath.Join(t.TempDir(), "rows")
	require.NoError(t, os.WriteFile(path, []byte("a\r"+strings.Repeat(strings.Repeat("x", 998)+"\r\r", rows)), 0o600))
	for kind, want := range map[item.Kind]int{item.CSV: rows, item.Lines: rows + 1} {
		in, err := item.NewInput([]string{path}, nil)
		require.NoError(t, err)
		count, last := 0, item.Item{}
		require.NoError(t, in.Read(item.Format{Kind: kind}, func(it item.Item) error {
			count, last = count+1, it
			return it.Err
		}))
		assert.Equal(t, want, count)
		assert.EqualValues(t, 2*rows, last.Line)
	}
}
