package item_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/item"
)

func TestSelectors(t *testing.T) {
	const log = `192.0.2.7 - - [24/Sep/2024:10:00:00 +0000] "GET /a/b?c=1 HTTP/1.1" 200 5 "https://ref.test/x" "curl"`
	for _, c := range []struct{ selector, item, want string }{
		{"host", "https://me:pw@A.test:443/x", "a.test"},
		{"HOST", "http://a.test:8080?x=/y\r\n", "a.test:8080"},
		{"host", `{"url": "http://b.test/x"}`, "b.test"},
		{"host", "fetch http://c.test/x now", "c.test"},
		{"host", log, "192.0.2.7"},
		{"path", log, "/a/b"},
		{"path", "http://a.test", "/"},
		{"path", "http://a.test/x/y#z", "/x/y"},
		{"line", " a b\r\n", " a b"},
		{"field:1", "\uFEFFa\tb", "a"},
		{"field:2", "  a \t b\r\n", "b"},
		{"field:3", "a b", ""},
		{"json:a.b", `{"a": {"b": "x\ty"}}`, "x\ty"},
		{"json:.id", `{"id": 12345678901234567890}`, "12345678901234567890"},
		{"json:id", `{"id": null}`, ""},
		{`re:user=(\w+)$`, "x user=ann\r\n", "ann"},
		{`re:\d+`, "a 12 b", "12"},
		{"json:@odata.nextLink", `{"@odata.nextLink": "x"}`, "x"},
		{"json:a.b", `{"a": {"b": 1}, "a.b": 2}`, "2"},
		{"json:0.{lat,lon}", `[]`, ""},
		{"json:0.{lat,lon}", `[{"lat":1}]`, `{"lat":1}`},
		{"json:#.[lat]", `[]`, `[]`},
		{"host", "Sep 24 10:00:00 web1 sshd[12]: accepted", ""},
		{"host", `Sep 24 10:00:00 web1 app[12] "started now"`, ""},
		{"host", "2024-09-24T10:00:00.123+00:00 web1 sshd[12]: accepted", ""},
		{"host", "a.test:81/x 200", "a.test:81"},
		{"host", "192.0.2.7 joined", "192.0.2.7"},
		{"host", "db1\n", "db1"},
		{"header:x-next", "", "abc"},
		{"size/4", "123456789", "3"},
	} {
		s, err := item.ParseSelector(c.selector)
		require.NoError(t, err)
		got, found := s.Of(&item.Item{Text: c.item, Header: http.Header{"X-Next": {"abc"}}})
		assert.Equal(t, c.want, got, "%s of %q", c.selector, c.item)
		assert.Equal(t, c.want != "", found, "%s of %q", c.selector, c.item)
	}
	for _, bad := range []string{"", "user", "field:0", "json:", "re:(", "size/0", "host/2"} {
		_, err := item.ParseSelector(bad)
		assert.Error(t, err, bad)
	}
}

func TestHostOfAnAccessLogIsTheClient(t *testing.T) {
	const rest = ` [24/Sep/2024:10:00:00 +0000] "GET /a/b?c=1 HTTP/1.1" 200 5 "https://ref.test/x" "curl"`
	for _, line := range []string{
		"192.0.2.7 - ann lee" + rest,
		"shop.test:443 192.0.2.7 - -" + rest,
		"10.0.0.1:80 192.0.2.7 - -" + rest,
		"192.0.2.7, 10.0.0.9, 10.0.0.1 - -" + rest,
		"192.0.2.7:50123 - -" + rest,
		"Sep 24 10:00:00 web1 nginx: 192.0.2.7 - -" + rest,
		"web-1  | 192.0.2.7 - -" + rest,
		"access.log.1:192.0.2.7 - -" + rest,
		`192.0.2.7 - - [24/Sep/2024:10:00:00 +0000] shop.test "GET /a/b HTTP/2.0" 200 5 "https://ref.test/x"`,
		`haproxy[14]: 192.0.2.7:33317 [24/Sep/2024:10:00:00.655] in static/srv1 10/0/30/69/109 200 2750 - - ---- 1/1/1/1/0 0/0 "GET /a/b HTTP/1.1"`,
		`https 2024-09-24T10:00:00.186641Z app/lb/50dc 192.0.2.7:2817 10.0.0.1:80 0.086 200 200 0 57 "GET https://shop.test:443/a/b HTTP/1.1" "curl"`,
		`{"request": {"remote_ip": "192.0.2.7", "host": "shop.test", "uri": "/a/b?c=1"}}`,
		`{"remote_addr": "192.0.2.7", "request": "GET /a/b HTTP/1.1"}`,
	} {
		assert.Equal(t, "192.0.2.7 /a/b", keyOf(t, line, "host", "path"), line)
	}
	assert.Equal(t, "2001:db8::7", keyOf(t, "2001:db8::7 - -"+rest, "host"))
	assert.Equal(t, "pc.test", keyOf(t, "shop.test:80 pc.test - -"+rest, "host"))
}
