package fetch_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"

	"github.com/thr/thr/cmd/internal/fetch"
)

// paged serves five members for each owner, two a page, in the style that the path names.
func paged(w http.ResponseWriter, r *http.Request) {
	query, style := r.URL.Query(), r.URL.Path[1:]
	body, _ := io.ReadAll(r.Body)
	owner := cmp.Or(query.Get("owner"), gjson.GetBytes(body, "variables.owner").Str)
	number := func(text string) int {
		n, _ := strconv.Atoi(strings.TrimLeft(text, "abc+/="))
		return n
	}
	from := map[string]int{
		"github": number(query.Get("from")), "url": number(query.Get("from")), "slack": number(query.Get("cursor")), "offset": number(query.Get("skip")),
		"stripe": number(query.Get("starting_after")), "graphql": number(gjson.GetBytes(body, "variables.after").Str), "numbers": 2 * max(number(query.Get("page"))-1, 0),
	}[style]
	var members []string
	for i := from; i < min(from+2, 5); i++ {
		members = append(members, fmt.Sprintf(`{"id": "%s%d"}`, owner, i+1))
	}
	list, cursor, link := "["+strings.Join(members, ",")+"]", "", ""
	if from+2 < 5 {
		cursor, link = fmt.Sprint("+/=", from+2), fmt.Sprintf("?owner=%s&from=%d&key=%s", owner, from+2, query.Get("key"))
		w.Header().Set("Link", `</a,b>; title="rel=next, >"; rel="last", <`+link+`>; rel="next"`)
	}
	if style == "github" {
		say(w, "%s", list)
	} else {
		say(w, `{"data": %s, "meta": {"cursor": %q, "url": %q}}`, list, cursor, link)
	}
}

func members(owners string) (lines string) {
	for _, owner := range owners {
		for i := 1; i <= 5; i++ {
			lines += fmt.Sprintf("{\"id\":\"%c%d\"}\n", owner, i)
		}
	}
	return lines
}

var styles = map[string]options{
	"github":  {next: "link", pick: "json:@this"},
	"url":     {next: "json:meta.url"},
	"slack":   {next: "cursor=json:meta.cursor"},
	"stripe":  {next: "starting_after=json:data.@reverse.0.id"},
	"numbers": {next: "page=+1"},
	"offset":  {next: "skip=+2"},
	"graphql": {next: "body.variables.after=json:meta.cursor", Flags: fetch.Flags{Data: []string{`{"query": "{ repos { id } }", "variables": {"owner": "{}"}}`}}},
}

func TestPagesComeInOrderAndResumeWhereTheQuotaEnded(t *testing.T) {
	for style, o := range styles {
		o.To, o.pick = "$U/"+style+"?owner={}&key=hunter2", cmp.Or(o.pick, "json:data")
		s := serve(t, paged)
		out, said := s.run("a\nb\nc\na\n", o)
		assert.Equal(t, members("abca"), out, "%s: %s", style, said)
		needed := s.requests.Swap(0)

		o.spec, o.resume, out = "2/1d", true, ""
		for range (needed + 1) / 2 {
			day, _ := s.run("a\nb\nc\na\n", o)
			out += day
		}
		assert.ElementsMatch(t, strings.Fields(members("abca")), strings.Fields(out), style)
		assert.Regexp(t, `(?s)b1.*b2.*b3.*b4.*b5`, out, style)
		assert.Equal(t, needed, s.requests.Load(), style)
		assert.NotContains(t, s.read("journal"), "hunter2", style)
	}
}

func TestPagesEnd(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		cursor := r.URL.Query().Get("c")
		switch r.URL.Path {
		case "/same-token":
			say(w, `{"data": ["%s"], "next": "t"}`, cursor)
		case "/same-page":
			say(w, `{"data": [1], "next": "%s."}`, cursor)
		case "/away":
			say(w, `{"data": [1], "next": "http://localhost:1/"}`)
		case "/error", "/omitted":
			say(w, "%s", map[string]string{"/error": `{"error": "expired"}`, "/omitted": "{}"}[r.URL.Path+strings.TrimPrefix(cursor+"!", "t!")])
			if cursor == "" {
				say(w, `{"data": [1], "next": "t"}`)
			}
		default:
			paged(w, r)
		}
	})
	for _, c := range []struct{ path, next, out, said string }{
		{"same-token", "c=json:next", "\"\"\n\"t\"\n", "page 3: the page repeats"},
		{"same-page", "c=json:next", "1\n", "page 2: the page repeats"},
		{"away", "json:next", "1\n", "another server"},
		{"error", "c=json:next", "1\n", "states an error"},
		{"omitted", "c=json:next", "1\n", "^$"},
	} {
		out, said := s.run("$U/"+c.path, options{next: c.next, pick: "json:data"})
		assert.Equal(t, c.out, out, c.path)
		assert.Regexp(t, c.said, said, c.path)
	}
	out, _ := s.run("$U/numbers?owner=a", options{next: "page=+1", json: true})
	assert.Equal(t, "[1,2,3,4]", gjson.Get(out, "..#.page").Raw, "an object whose lists are empty is the last page")
}

// book serves the bodies as pages, each with a link to the next.
func book(t *testing.T, bodies ...string) *site {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		n, _ := strconv.Atoi(cmp.Or(r.URL.Query().Get("page"), "1"))
		if n < len(bodies) {
			w.Header().Set("Link", fmt.Sprintf("<?page=%d>; rel=next", n+1))
		}
		say(w, "%s", strings.ReplaceAll(bodies[min(n, len(bodies))-1], "$N", strconv.Itoa(n)))
	})
}

func TestOnlyTheLastPageEndsAnItem(t *testing.T) {
	for _, c := range []struct {
		next, pick, bodies, said string
		requests                 int
	}{
		{"link", "json:#(n>1)#", `[{"n":2}] [{"n":0}] [{"n":1}] [{"n":3}]`, "^$", 4},
		{"page=+1", "json:data.#(n>1)#", `{"data":[{"n":0}]} {"data":[{"n":3}]} {"data":[],"n":3}`, "^$", 3},
		{"page=json:next", "json:data", `{"data":[],"next":2} {"data":[],"next":3} {"data":[1],"next":4} {"data":[],"next":4}`, "^$", 4},
		{"link", "json:data", `{"data":[1]} {"data":[]} {"data":[2]}`, "^$", 2},
		{"link", "json:data", `{"data":[1]} {"status":"fail"} {"data":[2]}`, "page 2: nothing at json:data", 2},
		{"link", "", `{"data":[1]} {"message":"oops"} {"data":[2]}`, "page 2: the page holds only a message: oops", 2},
		{"page=json:next", "", `{"data":[1],"next":2} {"message":"oops"}`, "page 2: the page holds only a message", 2},
		{"page=+1", "", `[1] {"message":"oops"} [2] []`, "page 2: the page holds only a message", 2},
		{"page=json:next", "", `{"data":[1],"next":2} {"data":[],"message":"done"}`, "^$", 2},
		{"link", "json:#.type", `[{"id":1,"type":"a"}] [{"id":2,"type":"a"}]`, "^$", 2},
		{"link", "json:total", `{"data":[1],"total":2} {"data":[2],"total":2}`, "^$", 2},
		{"page=+1", "json:data", `{"data":[1],"time":$N}`, "page 2: the page repeats", 2},
		{"page=+1", "", `{"data":[1],"links":[$N]} {"data":[],"current_page":$N,"links":[$N]}`, "^$", 2},
		{"page=+1", "", `{"links":[1]} {"links":[2]} {"links":[],"page":$N}`, "^$", 3},
		{"page=+1", "", `{"rows":[1],"columns":["a"]} {"rows":[],"columns":["a"],"page":$N}`, "page 3: the page repeats", 3},
	} {
		s := book(t, strings.Fields(c.bodies)...)
		_, said := s.run("$U/", options{next: c.next, pick: c.pick, spec: "9/1d"})
		assert.Regexp(t, c.said, said, c.bodies)
		assert.EqualValues(t, c.requests, s.requests.Load(), c.bodies)
	}
}

func TestABookmarkKeepsTheQueryAndNoCredential(t *testing.T) {
	const query = "key=Zk3/q9Xw+Pl7Rt==&state=opened&state=closed"
	for _, spelling := range []string{"Zk3/q9Xw+Pl7Rt==", "Zk3%2Fq9Xw+Pl7Rt%3D%3D", "Zk3%2fq9Xw%2bPl7Rt%3d%3d", "Zk3/q9Xw%20Pl7Rt%3D%3D"} {
		link := "/?page=2&state=opened&state=closed&key=" + spelling
		s := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if !r.URL.Query().Has("page") {
				w.Header().Set("Link", "<"+link+">; rel=next")
			}
			say(w, "%s", r.URL.Query().Encode())
		})
		o := options{next: "link", resume: true, spec: "1/1d"}
		s.run("$U/?"+query, o)
		out, _ := s.run("$U/?"+query, o)
		assert.Equal(t, must(url.Parse(link)).Query().Encode(), out)
		assert.NotContains(t, s.read("journal"), "q9Xw", spelling)
		if runtime.GOOS != "windows" {
			assert.EqualValues(t, 0o600, must(os.Stat(s.path("journal"))).Mode())
		}
	}
}

func TestABadNextIsRefused(t *testing.T) {
	_, err := fetch.ParseNext("offset=+2147483648")
	assert.ErrorContains(t, err, "is not a step")
	_, err = fetch.ParseNext("body.=json:next")
	assert.ErrorContains(t, err, "name before = is missing")
}

func TestABlankPageEndsOnlyCountedPages(t *testing.T) {
	t.Parallel()
	for next, want := range map[string]string{"link": "page 2: the page is blank", "page=json:next": "page 2: the page is blank", "page=+1": "^$"} {
		_, said := book(t, `{"data":[1],"next":2}`, " \n").run("$U/", options{next: next})
		assert.Regexp(t, want, said, next)
	}
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("page") {
			w.WriteHeader(http.StatusNoContent)
			return
		}
		say(w, `{"data":[1],"next":2}`)
	})
	out, said := s.run("$U/", options{next: "page=json:next", pick: "json:data"})
	assert.Equal(t, "1\n", out+said)
}
