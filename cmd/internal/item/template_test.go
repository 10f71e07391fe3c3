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
	row := item.Item{Text: `{"First Name":"A&B","n":"12","zip":"007","e":""}`, Row: true}
	object := item.Item{Text: `{"n":"12","user":{"id":7},"none":null}`}
	for _, c := range []struct {
		text   string
		syntax item.Syntax
		item   item.Item
		want   string
	}{
		{"http://a.test/{first name}?q={json:N}", item.URL, row, "http://a.test/A%26B?q=12"},
		{`{"n":{n},"zip":{zip},"s":"{n}","o":{},"q":"{ n }"}`, item.JSON, row, `{"n":12,"zip":"007","s":"12","o":{},"q":"{ n }"}`},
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
		"http://{n}.test/": "could change the server", "http://a.test{n}": "could change the server", "{n}": "could change the server",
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
		row := item.Item{Text: string(item.AppendJSONString([]byte(`{"v":`), v)) + "}", Row: true}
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
		var inside, bare string
		require.NoError(t, json.Unmarshal([]byte(filled(`{"a":"\"{v}","b":{v},"c":1}`, item.JSON)), &object))
		require.Len(t, object, 3)
		require.NoError(t, json.Unmarshal(object["a"], &inside))
		require.Equal(t, `"`+v, inside)
		if json.Unmarshal(object["b"], &bare) != nil {
			bare = string(object["b"])
		}
		require.Equal(t, v, bare)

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
