package item_test

import (
	"encoding/json"
	"encoding/xml"
	"io"
	"math/rand/v2"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/item"
)

func fill(text string, syntax item.Syntax, it item.Item) (string, error) {
	template, err := item.ParseTemplate(text, syntax, item.Marks{Whole: "{}", Names: true})
	if err != nil {
		return "", err
	}
	return template.Fill(&it)
}

func TestMarks(t *testing.T) {
	row := item.Item{Text: `{"First Name":"A&B","n":"12","zip":"007","e":""}`, Table: &item.Table{}}
	object := item.Item{Text: `{"n":"12","user":{"id":7},"none":null}`}
	for _, c := range []struct {
		text   string
		syntax item.Syntax
		item   item.Item
		want   string
	}{
		{"http://a.test/{first name}?q={json:N}", item.URL, row, "http://a.test/A%26B?q=12"},
		{`{"n":{n},"e":{e},"s":"{n}","o":{},"q":"{ n }"}`, item.JSON, row, `{"n":12,"e":null,"s":"12","o":{},"q":"{ n }"}`},
		{`{"n":{n},"u":{user},"id":{user.id}}`, item.JSON, object, `{"n":"12","u":{"id":7},"id":7}`},
		{`${n} %{n} a{3} {a:1} {n}`, item.Argument, row, `${n} %{n} a{3} {a:1} 12`},
		{"{field:1}", item.Argument, row, "A&B"},
		{"{}={field:2}", item.Form, item.Item{Text: "a b"}, "a+b=b"},
	} {
		got, err := fill(c.text, c.syntax, c.item)
		require.NoError(t, err, c.text)
		assert.Equal(t, c.want, got)
	}
	for text, want := range map[string]string{
		"http://{n}.test/": "could change the server", "http://a.test{n}": "could change the server", "{n}": "could change the server", "{+n}{n}": "could change the server",
		"http://a.test/{csv:n}": "is not a mark", "http://a.test/?{none}": "nothing at {none}", "http://a.test/{}": "whole CSV row", "http://a.test/u/{e}": "empty",
	} {
		_, err := fill(text, item.URL, row)
		assert.ErrorContains(t, err, want, text)
	}
	_, err := fill("{n}", item.Argument, item.Item{Text: "a,b"})
	assert.ErrorContains(t, err, "--input csv")
}

// Whatever a value holds, the standard parser for its syntax finds it there
// whole, and finds nothing else changed.
func TestAValueNeverLeavesItsPlace(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	parts := []string{".", "..", "/", `\`, "?", "#", "&", "=", "+", "%", "%2e", "@", ":", `"`, "'", "{v}", "{}", "}", ",", " ", "\r\n", "\t", "\x00", "<", "]]>", "ö", "\u2028", "1", "e", "true", ";", "--", "B", "\r\n--B\r\n\r\n"}
	for range 3000 {
		var v string
		for range random.IntN(5) {
			v += parts[random.IntN(len(parts))]
		}
		row := item.Item{Text: string(item.AppendJSONString([]byte(`{"v":`), v)) + "}", Table: &item.Table{}}
		filled := func(text string, syntax item.Syntax) string {
			got, err := fill(text, syntax, row)
			require.NoError(t, err, "%q in %s", v, text)
			return got
		}

		if address, err := fill("http://a.test/x/{v}/y?q={v}&r=1", item.URL, row); v == "" || v == "." || v == ".." {
			require.Error(t, err)
		} else {
			u, err := new(url.URL).Parse(address)
			require.NoError(t, err)
			require.Equal(t, "a.test", u.Host)
			require.Equal(t, "/x/"+v+"/y", u.Path)
			require.Equal(t, 3, strings.Count(u.EscapedPath(), "/"))
			require.Equal(t, url.Values{"q": {v}, "r": {"1"}}, u.Query())
		}

		form, err := url.ParseQuery(filled("a={v}&b=1", item.Form))
		require.NoError(t, err)
		require.Equal(t, url.Values{"a": {v}, "b": {"1"}}, form)

		var object map[string]json.RawMessage
		var inside string
		require.NoError(t, json.Unmarshal([]byte(filled(`{"a":"\"{v}","b":{json:@this},"c":1}`, item.JSON)), &object))
		require.Len(t, object, 3)
		require.NoError(t, json.Unmarshal(object["a"], &inside))
		require.Equal(t, `"`+v, inside)
		require.Equal(t, row.Text, string(object["b"]))
		if bare, err := fill("[{v}]", item.JSON, row); err == nil {
			var members []json.RawMessage
			require.NoError(t, json.Unmarshal([]byte(bare), &members))
			require.Len(t, members, 1)
		}
		if address, err := fill("http://a.test/x/{+v}", item.URL, row); err == nil {
			u, err := new(url.URL).Parse(address)
			require.NoError(t, err)
			require.True(t, u.Host == "a.test" && strings.HasPrefix(u.Path, "/x/") && u.Fragment == "", address)
		}

		if header, err := fill("x {v}", item.Header, row); strings.ContainsAny(v, "\r\n\x00") {
			require.Error(t, err)
		} else {
			require.Equal(t, "x "+v, header)
			require.NoError(t, xml.Unmarshal([]byte(filled("<a>{v}</a>", item.XML)), &inside))
			require.Equal(t, v, inside)
		}

		if header, err := fill("u={v}; b=1", item.Header, row); err == nil {
			require.Len(t, strings.FieldsFunc(header, func(r rune) bool { return strings.ContainsRune(";, ", r) }), 2)
			cookies := (&http.Request{Header: http.Header{"Cookie": {header}}}).Cookies()
			require.Equal(t, "b=1", cookies[len(cookies)-1].String())
		} else {
			require.True(t, strings.ContainsAny(v, "\";, \t\r\n\x00"), "%q", v)
		}
		checkMultipart(t, row, v)

		require.Equal(t, "-x="+v, filled("-x={v}", item.Argument))
	}
}

func checkMultipart(t *testing.T, row item.Item, v string) {
	const head = "--B\r\nContent-Disposition: form-data; name="
	for text, want := range map[string][2]string{
		`"a"` + "\r\n\r\n{v}{v}.": {"a", v + v + "."},
		`"a{v}"` + "\r\n\r\n.":    {"a" + v, "."},
		`"a"` + "\r\nContent-Type: application/json\r\n\r\n" + `{"v":"{v}"}`: {"a", row.Text},
	} {
		body, err := fill(head+text+"\r\n--B--\r\n", item.Multipart, row)
		if err != nil {
			require.True(t, strings.Contains(v+v, "--B") || want[1] == "." && strings.ContainsAny(v, "\"\\\r\n\x00"), "%q: %v", v, err)
			continue
		}
		parts := multipart.NewReader(strings.NewReader(body), "B")
		part, err := parts.NextPart()
		require.NoError(t, err)
		content, err := io.ReadAll(part)
		require.NoError(t, err)
		require.Equal(t, want, [2]string{part.FormName(), string(content)})
		_, err = parts.NextPart()
		require.Equal(t, io.EOF, err)
	}
}

func rowOf(name, cell string) item.Item {
	text := item.AppendJSONString([]byte("{"), name)
	text = item.AppendJSONString(append(text, ':'), cell)
	return item.Item{Text: string(text) + "}", Table: &item.Table{Names: []string{name}}}
}

func TestANameIsNeverSentAsText(t *testing.T) {
	for _, syntax := range []item.Syntax{item.Argument, item.Form} {
		for _, name := range []string{"Price ($)", "R&D", "2024", "Owner's name", "@id", "Größe in €", "1st", "30 days", "a.b", "id?"} {
			got, err := fill("{"+name+"}", syntax, rowOf(name, "x"))
			require.NoError(t, err, name)
			assert.Equal(t, "x", got, name)
			_, err = fill("{"+name+"}", syntax, rowOf("other", "x"))
			require.ErrorContains(t, err, "nothing at", name)
		}
		for _, code := range []string{"3", "a,b", "print $1", "Size: cm", "# of rows", "n++"} {
			got, err := fill("{"+code+"}", syntax, rowOf("other", "x"))
			require.NoError(t, err, code)
			assert.Equal(t, "{"+code+"}", got)
			_, err = fill("{"+code+"}", syntax, rowOf(code, "x"))
			require.ErrorContains(t, err, "write {json:"+code+"}")
			got, err = fill("{json:"+code+"}", syntax, rowOf(code, "x"))
			require.NoError(t, err, code)
			assert.Equal(t, "x", got, code)
		}
	}
}

func TestAVariableInARequestIsText(t *testing.T) {
	got, err := fill("${TOKEN} %{x} ${json:amount}", item.Header, rowOf("amount", "5"))
	require.NoError(t, err)
	assert.Equal(t, "${TOKEN} %{x} $5", got)
	_, err = fill("${amount}", item.Header, rowOf("amount", "5"))
	assert.ErrorContains(t, err, "write {json:amount}")
}

func TestDoubledBraces(t *testing.T) {
	const postman = `{"id":{{id}}}`
	assert.True(t, item.IsJSON(postman, item.Marks{Names: true}))
	_, err := fill(postman, item.JSON, rowOf("id", "1"))
	require.ErrorContains(t, err, "write {id} for a mark")
	got, err := fill("{{json .State}}{{end}}", item.Argument, item.Item{Text: "a"})
	require.NoError(t, err)
	assert.Equal(t, "{{json .State}}{{end}}", got)
}

func TestTextOutsideQuotesInJSON(t *testing.T) {
	for cell, want := range map[string]string{"": "null", "NULL": "null", "True": "true", "FALSE": "false", "-1.5E3": "-1.5E3", "0": "0"} {
		got, err := fill(`[{v}]`, item.JSON, rowOf("v", cell))
		require.NoError(t, err, cell)
		assert.Equal(t, "["+want+"]", got)
	}
	for cell, want := range map[string]string{"12,5": "no comma", "02134": "leading zero", "ann": "not a JSON number", `"a"`: "not a JSON number", "[1]": "not a JSON number"} {
		_, err := fill(`[{v}]`, item.JSON, rowOf("v", cell))
		require.ErrorContains(t, err, want, cell)
	}
	got, err := fill(`[{v}]`, item.JSON, item.Item{Text: `{"v":null}`})
	require.NoError(t, err)
	assert.Equal(t, "[null]", got)
	_, err = fill(`["{v}"]`, item.JSON, item.Item{Text: `{"v":null}`})
	assert.ErrorContains(t, err, "nothing at {v}")
}

func TestTheItemAsJSON(t *testing.T) {
	assert.True(t, item.IsJSON("{json:@this}", item.Marks{}))
	assert.False(t, item.IsJSON("{json:text}", item.Marks{}))
	items, err := readItems(t, "-", `["12", 12, "a b", {"a": [1]}]`, item.Format{Kind: item.JSONValues})
	require.NoError(t, err)
	var got []string
	for _, it := range append(items, rowOf("a", "1"), item.Item{Text: "a b"}) {
		filled, err := fill("{json:@this}", item.JSON, it)
		require.NoError(t, err)
		got = append(got, filled)
	}
	assert.Equal(t, []string{`"12"`, "12", `"a b"`, `{"a": [1]}`, `{"a":"1"}`, `"a b"`}, got)
}

func TestAPlusKeepsSlashes(t *testing.T) {
	for _, c := range []struct{ text, cell, want string }{
		{"http://a.test/r/{+v}/x", "acme/wid get", "http://a.test/r/acme/wid%20get/x"},
		{"http://a.test/{+v}", "a%20b/5%/c#d?e=f&g=/../", "http://a.test/a%20b/5%25/c%23d?e=f&g=/../"},
		{"{+v}", "https://b.test/a?b=c d", "https://b.test/a?b=c d"},
		{"{+v}/x/{v}", "https://b.test", "https://b.test/x/https%3A%2F%2Fb.test"},
	} {
		got, err := fill(c.text, item.URL, rowOf("v", c.cell))
		require.NoError(t, err, c.text)
		assert.Equal(t, c.want, got)
	}
	for _, line := range []string{"..", "a/../b", "a/%2E%2e/b", "a/.?q", "?q"} {
		_, err := fill("http://a.test/r/{+}", item.URL, item.Item{Text: line})
		require.ErrorContains(t, err, "cannot be a part of a path", line)
	}
	_, err := fill("http://a.test/{}", item.URL, item.Item{Text: "K\xf6ln"})
	assert.ErrorIs(t, err, item.ErrNotText)
}
