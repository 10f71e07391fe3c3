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

// readItems reads content from a file of that name, or from a pipe if the name is "-".
func readItems(t testing.TB, name, content string, f item.Format) (items []item.Item, err error) {
	var stdin *os.File
	if name == "-" {
		r, w, err := os.Pipe()
		require.NoError(t, err)
		defer func() { _ = r.Close() }()
		go func() {
			_, _ = w.WriteString(content) // the reader may stop early
			_ = w.Close()
		}()
		stdin = r
	} else {
		name = filepath.Join(t.TempDir(), name)
		require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
	}
	in, err := item.NewInput([]string{name}, stdin)
	require.NoError(t, err)
	err = in.Read(f, func(it item.Item) error {
		items = append(items, it)
		return nil
	})
	return items, err
}

// read returns each item's text, or its line if it fails.
func read(t testing.TB, name, content string, f item.Format) (texts []string, err error) {
	items, err := readItems(t, name, content, f)
	for _, it := range items {
		if it.Err != nil {
			it.Text = fmt.Sprintf("line %d fails", it.Line)
		}
		texts = append(texts, it.Text)
	}
	return texts, err
}

// marks returns the selectors of the marks in text.
func marks(t testing.TB, text string) []*item.Selector {
	template, err := item.ParseTemplate(text, item.Argument, item.Marks{Names: true})
	require.NoError(t, err)
	return template.Selectors()
}

func TestCSVAsSpreadsheetsSaveIt(t *testing.T) {
	const clean = "id,address\n1,\"5\"\" Köln,\nNorth\"\n2,AT&T Plaza\n"
	want := []string{`{"id":"1","address":"5\" Köln,\nNorth"}`, `{"id":"2","address":"AT&T Plaza"}`}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, content := range map[string]string{
		"clean": clean, "BOM": "\uFEFF" + clean, "UTF-16": utf16,
		"CRLF":       "id,address\r\n1,\"5\"\" Köln,\nNorth\"\r\n2,AT&T Plaza",
		"CR":         "id,address\r1,\"5\"\" Köln,\nNorth\"\r2,AT&T Plaza\r",
		"semicolons": "id;address\n1;\"5\"\" Köln,\nNorth\"\n;\n2;AT&T Plaza\n",
		"tabs":       "id\taddress\n1\t\"5\"\" Köln,\nNorth\"\n2\tAT&T Plaza\n",
		"sep line":   "sep=,\n" + clean,
		"title":      "\"Sites, 2027\",\n,\n" + clean,
		"bare title": "Sites\n\n" + clean,
		"fenced":     "```csv\n\n" + clean + "```\n",
		"comments":   "# Exported: Jan 2, 2027\n" + clean,
		"spaces":     " id , address ,\n\n1, \"5\"\" Köln,\nNorth\",\n 2 , AT&T Plaza ,\n",
		"joined":     "id,address\n1,\"5\"\" Köln,\nNorth\"\n\uFEFFid,address\n2,AT&T Plaza\n",
	} {
		for _, columns := range []string{"", "{Address}"} {
			got, err := read(t, "rows.CSV", content, item.Format{Detect: true, Selectors: marks(t, columns)})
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
		{"q\n1 Main St, Town\n\"a \"\"b\"\"\"\n5\" nail\n", "{q}", []string{`{"q":"1 Main St, Town"}`, `{"q":"a \"b\""}`, `{"q":"5\" nail"}`}},
		{"http://a.test/a,First\nhttp://a.test/b,\n", "", []string{`{"url":"http://a.test/a","column 2":"First"}`, `{"url":"http://a.test/b","column 2":""}`}},
		{"a,b\n1,2,3\n4\n\"x\"y,2\n\" 5 \",6\n", "{a}", []string{"line 2 fails", `{"a":"4"}`, "line 4 fails", `{"a":" 5 ","b":"6"}`}},
		{"a,b\n\"1\" , \"2\" \n5\" x,\"y\"z\"\n", "{a}", []string{`{"a":"1","b":"2"}`, "line 3 fails"}},
		{"", "{a}", nil},
	} {
		got, err := read(t, "rows", c.content, item.Format{Kind: item.CSV, URLs: c.column == "", Selectors: marks(t, c.column)})
		require.NoError(t, err, c.content)
		assert.Equal(t, c.want, got, c.content)
	}
}

func TestAFileThatCannotBeUnderstoodGivesNoItem(t *testing.T) {
	for content, want := range map[string]string{
		"a,b\n1,2\n3,K\xf6ln\n":                "line 3: not UTF-8",
		"a,b\n1,2\n3,\"x\n4,y\n":               "line 3: a quote is opened and never closed",
		"name,b\n1,2\n":                        `no column is named "a"; the header has name, b`,
		"a,b\n" + strings.Repeat(",", 100_000): "line 2: the row has more than 100,000 cells",
		"a,b,a\n1,2,3\n":                       `more than one column is named "a"`,
	} {
		got, err := read(t, "rows.csv", content, item.Format{Detect: true, Selectors: marks(t, "{a}")})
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

	require.NoError(t, os.WriteFile(name+"\rb", nil, 0o600))
	got, err = read(t, "names", name+"\rb\n"+name+"\rc\n", item.Format{Files: true})
	require.NoError(t, err)
	assert.Equal(t, []string{name + "\rb", name, "c"}, got)
}

func TestURLsWithoutAHeader(t *testing.T) {
	format := item.Format{Detect: true, Comments: true, URLs: true}
	got, err := read(t, "urls.csv", "http://a.test/a\r\n# note\r\nhttp://a.test/b?box=1,2\r\n\"http://a.test/c,d\"\r\n", format)
	require.NoError(t, err)
	assert.Equal(t, []string{"http://a.test/a", "http://a.test/b?box=1,2", "http://a.test/c,d"}, got)

	for _, content := range []string{"http://a.test/a?box=1,2,3\n", "http://a.test/a?x=1;y=2\n", "http://a.test/a,First\nhttp://a.test/b?box=1,2\n"} {
		got, err = read(t, "urls.csv", content, format)
		require.ErrorContains(t, err, "may belong to the URL's query", content)
		assert.Empty(t, got)
		_, err = read(t, "urls.csv", content, item.Format{Kind: item.Rows, URLs: true})
		require.NoError(t, err, content)
	}
	got, err = read(t, "urls.csv", "\"http://a.test/a?box=1,2\",First\n", format)
	require.NoError(t, err)
	assert.Equal(t, []string{`{"url":"http://a.test/a?box=1,2","column 2":"First"}`}, got)
}

func TestLineEndingsAcrossReads(t *testing.T) {
	const rows = 70_000 // more than a buffer holds, so that one ends within a CRLF
	for _, ending := range []string{"\r", "\r\n"} {
		items, err := readItems(t, "lines", strings.Repeat("x"+ending, rows), item.Format{})
		require.NoError(t, err)
		require.Len(t, items, rows)
		assert.EqualValues(t, rows, items[rows-1].Line)
	}
}

func TestALineThatIsTooLongFailsAlone(t *testing.T) {
	t.Parallel()
	got, err := read(t, "-", strings.Repeat("x", item.MaxSize+1)+"\ra", item.Format{})
	require.NoError(t, err)
	assert.Equal(t, []string{"line 1 fails", "a"}, got)
}

func TestAHeaderThatMayBeDataStopsTheRun(t *testing.T) {
	for _, c := range []struct{ content, marks, want string }{
		{"ann,x\nbob,y\n", "{field:1}", `"ann,x" is a header or data`},
		{"101,Ann\n102,Bob\n", "", `"101,Ann" is a header or data`},
		{"ann,\nbob,2\ncy,3\n", "", `line 1: cannot tell whether "ann," is a title`},
		{"Sites\nid,name\n1,x\n", "", `"Sites" is a title`},
	} {
		for _, name := range []string{"-", "rows"} {
			got, err := read(t, name, c.content, item.Format{Kind: item.CSV, Selectors: marks(t, c.marks)})
			require.ErrorContains(t, err, c.want)
			assert.Empty(t, got)
		}
	}
	got, err := read(t, "-", "id,name\n1,x\n", item.Format{Kind: item.CSV, Selectors: marks(t, "{field:1}{json:name}")})
	require.NoError(t, err)
	assert.Equal(t, []string{`{"id":"1","name":"x"}`}, got)
}

func TestRowsHaveNoHeader(t *testing.T) {
	for _, separator := range []string{",", ";", "\t"} {
		content := strings.ReplaceAll("\uFEFF,\r\nann,\r\nbob,2\r\n\r\ncy,3,x\r\n", ",", separator)
		got, err := read(t, "-", content, item.Format{Kind: item.Rows, Selectors: marks(t, "{field:1}")})
		require.NoError(t, err)
		assert.Equal(t, []string{`{"column 1":"ann","column 2":""}`, `{"column 1":"bob","column 2":"2"}`, `{"column 1":"cy","column 2":"3","column 3":"x"}`}, got)
	}
}

func TestARowKnowsHowItsFileWasWritten(t *testing.T) {
	encoding := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	content, err := encoding.NewEncoder().String("\uFEFFsep=;\r\na;b;a\r\n1;\"x\r\ny\"\r\n1;2;3;4\r\n")
	require.NoError(t, err)
	items, err := readItems(t, "-", content, item.Format{Kind: item.CSV})
	require.NoError(t, err)
	require.Len(t, items, 2)
	assert.Equal(t, &item.Table{
		Names: []string{"a", "b", "a"}, HasHeader: true, HasSepLine: true, Separator: ';', LineEnding: "\r\n", BOM: "\xFF\xFE", Encoding: encoding,
	}, items[0].Table)
	assert.Equal(t, []string{"1", "x\r\ny", ""}, items[0].Cells())
	assert.Equal(t, `{"a":"1","b":"x\ny"}`, items[0].ReleasedText())
	assert.Equal(t, []string{"1", "2", "3", "4"}, items[1].Cells())
	assert.ErrorContains(t, items[1].Err, "4 cells for 3 columns")
}

func TestAnItemIsKnownByItsValues(t *testing.T) {
	canonical := func(name, content string) string {
		items, err := readItems(t, name, content, item.Format{Detect: true})
		require.NoError(t, err)
		return items[0].Canonical()
	}
	assert.Equal(t, canonical("a.json", `{"a":1.0,"b":["\u00e9\/",1e3]}`), canonical("a.json", "[{\n \"b\": [\"é/\", 1000],\n \"a\": 1\n}]"))
	assert.Equal(t, canonical("a.csv", "a,b,c\n1,\"x\ny\"\n"), canonical("a.csv", "b;a;c\r\n\"x\r\ny\"; 1 ;\r\n"))
	// Journals store this spelling.
	assert.Equal(t, `{"a":[1,"é",[],null],"b":{}}`, item.Canonical(`{"b": {}, "a": [1.0, "\u00e9", [ ], null]}`))
	different := map[string]bool{}
	for _, text := range []string{`{"a":1}`, `{"a":"1"}`, `{"a":[1,2]}`, `{"a":[2,1]}`, `{"a":""}`, `{}`, `{"a":9007199254740992}`, `{"a":9007199254740993}`, "1", "1.0"} {
		assert.False(t, different[item.Canonical(text)], text)
		different[item.Canonical(text)] = true
	}
}

func TestAPipeIsRecognisedAsJSONLikeAFile(t *testing.T) {
	for content, want := range map[string][]string{
		"[[1],[2]]":                  {"[1]", "[2]"},
		"\n[\n true,\n null\n]":      {"true", "null"},
		`"http:\/\/a.test"` + "\n":   {"http://a.test"},
		"[1] title\n":                {"[1] title"},
		"[2027-01-02] text\n":        {"[2027-01-02] text"},
		"\"http://a.test\" # note\n": {`"http://a.test" # note`},
	} {
		got, err := read(t, "-", content, item.Format{Detect: true, URLs: true})
		require.NoError(t, err, content)
		assert.Equal(t, want, got, content)
	}
}

func TestOneDeepValueFailsAlone(t *testing.T) {
	t.Parallel()
	nested := strings.Repeat(`{"a":`, 20_000) + "1" + strings.Repeat("}", 20_000)
	for _, content := range []string{strings.Repeat("[", 8_000_000) + "\n{}", nested + "\n{}", "[" + nested + ",{}]"} {
		items, err := readItems(t, "-", content, item.Format{Detect: true})
		require.NoError(t, err)
		require.Len(t, items, 2)
		require.ErrorIs(t, items[0].Err, item.ErrTooDeep)
		assert.NoError(t, items[1].Err)
	}
}

func TestWhatIsNotTextIsRefusedWithHowToSaveIt(t *testing.T) {
	for content, want := range map[string]string{"PK\x03\x04\x14\x00": "CSV UTF-8", "\xD0\xCF\x11\xE0": "CSV UTF-8", "\x1F\x8B\x08": "zcat"} {
		_, err := read(t, "-", content, item.Format{})
		require.ErrorContains(t, err, want)
	}
	items, err := readItems(t, "-", "K\xf6ln\na\x00b\x00\nBonn\n", item.Format{})
	require.NoError(t, err)
	require.Len(t, items, 3)
	require.ErrorContains(t, items[0].Err, "save the file as UTF-8")
	require.ErrorContains(t, items[1].Err, "add -0")
	require.NoError(t, items[2].Err)

	got, err := read(t, "-", " K\xf6ln\r\n\x00b", item.Format{NUL: true})
	require.NoError(t, err)
	assert.Equal(t, []string{" K\xf6ln\r\n", "b"}, got)
}

func TestATableIsNotReadAsLines(t *testing.T) {
	_, err := read(t, "-", "id,name\n1,x\n", item.Format{Selectors: marks(t, "{id}")})
	require.ErrorContains(t, err, "{id} names a column")
	for _, header := range []string{"url,name", `"Name";"URL"`, "id\turl\tx"} {
		_, err = read(t, "-", header+"\n", item.Format{URLs: true})
		require.ErrorContains(t, err, "starts with a header", header)
	}
	var notes []string
	got, err := read(t, "-", "url\nhttp://a.test/a,b\nhttp://a.test/c,d\n", item.Format{URLs: true, Note: func(note string) { notes = append(notes, note) }})
	require.NoError(t, err)
	assert.Len(t, got, 3)
	require.Len(t, notes, 1)
	assert.Contains(t, notes[0], "line 2 is read as one URL")
}
