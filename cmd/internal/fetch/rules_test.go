package fetch_test

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/fetch"
	"github.com/thr/thr/cmd/internal/item"
)

func TestEachKindOfItemHasAWayIn(t *testing.T) {
	t.Parallel()
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("X-A", strings.Join(r.Header["X-A"], "|"))
		echo(w, r)
	})
	post := fetch.Flags{To: "$U/e", Method: "post"}
	for _, c := range []struct {
		name, items string
		flags       fetch.Flags
		want        string
	}{
		{"a", `{"name":"Ann","n":1}`, post, `POST /e application/json {"name":"Ann","n":1}`},
		{"a", `{"method":"card","body":"text"}`, post, `POST /e application/json {"method":"card","body":"text"}`},
		{"a.csv", "name;n\nAnn;1\n", post, `POST /e application/json {"name":"Ann","n":"1"}`},
		{"a.csv", "url,n\nx,1\n", post, `POST /e/x`},
		{"a.csv", "name\nAnn\n", fetch.Flags{To: "$U/e", Data: []string{`{"row":{json:@this}}`}}, `POST /e application/json {"row":{"name":"Ann"}}`},
		{"a", `{"url":"$U/a","name":"Ann"}`, fetch.Flags{Data: []string{`{"n":"{name}"}`}}, `POST /a application/json {"n":"Ann"}`},
		{"a", `{"url":"$U/a","headers":{"X-A":["k","l"]}}`, fetch.Flags{}, "GET /a k|l"},
		{"a.csv", "url,headers,query\n$U/a,\"{\"\"X-A\"\":\"\"k\"\"}\",shoes\n$U/b,,\n", fetch.Flags{}, "GET /a k\nGET /b"},
		{"a", `{"url":"$U/a","query":"q"}`, fetch.Flags{Data: []string{"q={query}"}}, "POST /a application/x-www-form-urlencoded q=q"},
		{"a", `{"url":"$U/a?b=1","data":1}`, fetch.Flags{To: "{+url}"}, "GET /a?b=1"},
		{"a", "<$U/a>\n'$U/b'\n\"$U/c\" # note\n", fetch.Flags{}, "GET /a\nGET /b\nGET /c"},
		{"a.jsonl", "\"$U/a\"\n\"$U/b\"\n", fetch.Flags{}, "GET /a\nGET /b"},
		{"a.csv", "Name,Link\nx,$U/a%20b?c=1&d=é\n", fetch.Flags{To: "{+Link}"}, "GET /a%20b?c=1&d=%C3%A9"},
		{"a", "acme/widget\n", fetch.Flags{To: "$U/repos/{+}/issues"}, "GET /repos/acme/widget/issues"},
	} {
		out, said := s.run(c.items, options{Flags: c.flags, name: c.name})
		assert.Equal(t, c.want+"\n", out, "%q with %+v: %s", c.items, c.flags, said)
	}
}

func TestNoPartOfARequestIsDroppedInSilence(t *testing.T) {
	t.Parallel()
	s := serve(t, echo)
	for _, c := range []struct {
		items string
		flags fetch.Flags
		said  string
	}{
		{`{"url":"$U","header":{"X-Key":["k"]}}`, fetch.Flags{}, `"header" would not be sent; put it in "headers"`},
		{`{"url":"$U","Params":{"q":1}}`, fetch.Flags{}, `put it in "url"`},
		{`{"url":"$U","json":{"q":1}}`, fetch.Flags{}, `put it in "body"`},
		{`{"url":"$U","body":"b","n":1}`, fetch.Flags{Data: []string{"n={n}"}}, `"body" would not be sent`},
		{`{"url":"$U","headers":["X-Key: k"]}`, fetch.Flags{}, "must be a JSON object"},
		{"name,n\nAnn,1\n", fetch.Flags{To: "$U", Method: "POST"}, "add --input csv"},
		{`{"name":"Ann"}`, fetch.Flags{To: "$U"}, "give -X POST"},
		{`{"url":"","name":"Ann"}`, fetch.Flags{To: "$U", Method: "POST"}, `no text in "url"`},
	} {
		_, said := s.run(c.items, options{Flags: c.flags})
		assert.Contains(t, said, c.said, c.items)
	}
	assert.Zero(t, s.requests.Load())

	for _, dir := range []string{"dl/{file}", "dl/{}"} {
		_, err := fetch.New(fetch.Flags{OutputDir: s.path(dir)}, false)
		assert.ErrorContains(t, err, "takes no marks")
	}
	assert.NoDirExists(t, s.path("dl"))
}

func TestASizeIsThatOfWhatIsSent(t *testing.T) {
	t.Parallel()
	s := serve(t, echo)
	pricer := &item.Pricer{Costs: []item.Cost{must(item.ParseCost("tokens=size/4"))}}
	body := "q={}&" + strings.Repeat("x", 396)
	s.run("a\nb\nc\n", options{spec: "250 tokens/1d", pricer: pricer, Flags: fetch.Flags{To: "$U", Data: []string{body}}})
	assert.EqualValues(t, 2, s.requests.Load())
}

func TestAnAnswerThatHoldsOnlyAnErrorHasFailed(t *testing.T) {
	t.Parallel()
	const failed, record = `{"ok":false,"error":"token_expired"}`, `{"id":4,"error":"it crashed"}`
	out, said := book(t, failed).run("$U", options{})
	assert.Empty(t, out)
	assert.Contains(t, said, "states an error: token_expired")

	out, _ = book(t, record).run("$U", options{})
	assert.Equal(t, record, out)

	var accepting options
	accepting.Accept = must(accepting.Accept.ParseHTTP("200"))
	out, _ = book(t, failed).run("$U", accepting)
	assert.Equal(t, failed, out)

	_, said = book(t, failed).run("$U", options{outputDir: true})
	assert.Empty(t, said)
}

func TestAnErrorAmongPagesFailsTheItemAndARerunGoesOnFromIt(t *testing.T) {
	t.Parallel()
	for _, failure := range []string{
		`{"data":null,"errors":[{"message":"x"}]}`, `{"ok":false,"error":"token_expired"}`, `{"id":1,"errors":[{}]}`, `{"data":[],"id":1,"error":"x"}`,
	} {
		for _, o := range []options{
			{next: "page=json:next", pick: "json:data"}, {next: "page=json:next"}, {next: "page=+1", pick: "json:data"},
		} {
			var mended atomic.Bool
			s := serve(t, func(w http.ResponseWriter, r *http.Request) {
				page := cmp.Or(r.URL.Query().Get("page"), "1")
				if page == "3" && !mended.Load() {
					say(w, "%s", failure)
					return
				}
				say(w, `{"data":[%s],"next":%c,"has_more":%t}`, page, page[0]+1, page != "5")
			})
			o.resume, o.Data = true, []string{"query"}
			first, said := s.run("$U", o)
			assert.Contains(t, said, "page 3: the answer states an error", "%s with %s", failure, o.next)
			mended.Store(true)
			second, _ := s.run("$U", o)
			assert.Regexp(t, `(?s)1.*2.*3.*4.*5`, first+second)
			assert.EqualValues(t, 6, s.requests.Load())
		}
	}
}

func TestPagesEndForAReason(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ next, bodies, out, said string }{
		{"page=json:next", `{"data":[1],"next":2,"has_more":true} {"data":[2],"next":2,"has_more":false}`, "1 2", "^$"},
		{"page=+1", `{"data":[1],"info":{"hasNextPage":true}} {"data":[2],"info":{"hasNextPage":false}}`, "1 2", "^$"},
		{"page=json:next", `{"data":[1],"next":2,"more":true,"other":{"more":false}} {"data":[2]}`, "1 2", "^$"},
		{"page=+1", `{"data":[],"has_more":true} {"data":[2],"has_more":false}`, "2", "^$"},
		{"page=json:nxet", `{"data":[1],"next":2,"has_more":true}`, "", "says that more follow"},
		{"json:@odata.nextLink", `{"data":[1],"@odata.nextLink":"?page=2"} {"data":[2]}`, "1 2", "^$"},
		{"page=+1 c=json:next", `{"data":[1],"next":"a"} {"data":[2],"next":null}`, "1 2", "^$"},
	} {
		out, said := book(t, strings.Fields(c.bodies)...).run("$U/", options{next: c.next, pick: "json:data", spec: "9/1d"})
		assert.Equal(t, c.out, strings.Join(strings.Fields(out), " "), c.bodies)
		assert.Regexp(t, c.said, said, c.bodies)
	}
}

func TestCursorsMayRepeatAddUpAndComeInHeaders(t *testing.T) {
	t.Parallel()
	var scrolled atomic.Int64
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.RawQuery {
		case "":
			w.Header().Set("X-Row", "r 1")
			say(w, `{"data":[1],"part":"p"}`)
		case "part=p&row=r%201":
			say(w, `{"data":[2],"part":"q"}`)
		case "part=q":
			say(w, `{"data":[3]}`)
		case "scroll", "scroll&id=same":
			say(w, `{"data":[%s],"id":"same"}`, []string{"", "1", "2", "3", ""}[scrolled.Add(1)])
		}
	})
	o := options{next: "part=json:part row=header:x-row", pick: "json:data", resume: true, spec: "1/1d"}
	for _, want := range []string{"1\n", "2\n", "3\n", ""} {
		out, _ := s.run("$U", o)
		assert.Equal(t, want, out)
	}
	out, said := s.run("$U?scroll", options{next: "id=json:id", pick: "json:data"})
	assert.Equal(t, "1\n2\n3\n", out+said)
}

func TestAnHTTPLinkOnAnHTTPSHostIsFollowedOverHTTPS(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/1" {
			w.Header().Set("Link", "<http://"+r.Host+"/2>; rel=next")
		}
		say(w, "%s %s\n", r.URL.Path, r.Header.Get("X-Key"))
	}))
	defer server.Close()
	s := &site{t: t, url: server.URL, dir: t.TempDir(), base: server.Client().Transport.(*http.Transport)}
	out, said := s.run("$U/1", options{next: "link", Flags: fetch.Flags{Headers: []string{"X-Key: k"}}})
	assert.Equal(t, "/1 k\n/2 k\n", out+said)
}

func TestPicks(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ pick, body, want string }{
		{"json:a json:b.0", `{"a": "x", "b": [2]}`, `{"a":"x","b.0":2}`},
		{"n=json:b size=header:Content-Length", `{"b": [1, 2]}`, `{"n":[1,2],"size":"13"}`},
		{"n=re:a=(\\d)", `a=1`, `{"n":"1"}`},
		{"json:a", `{"a":null}`, "nothing at json:a"},
		{"a=json:a b=json:b", `{"a":1}`, "nothing at json:b"},
		{"json:0.{lat,lon}", `[]`, "nothing at json:0.{lat,lon}"},
		{"json:a", `<html>`, "read the body: invalid JSON"},
		{"json:a", strings.Repeat("[", 8<<20), "deep"},
		{"json:a", strings.Repeat(`{"a":`, 1<<16) + "1" + strings.Repeat("}", 1<<16), "deep"},
	} {
		out, said := book(t, c.body).run("$U", options{pick: c.pick})
		if c.want[0] == '{' {
			assert.Equal(t, c.want+"\n", out, said)
		} else {
			assert.Empty(t, out, c.pick)
			assert.Contains(t, said, c.want)
		}
	}
	pick := must(fetch.ParsePick("json:a"))
	_, err := fetch.New(fetch.Flags{Picks: []fetch.Pick{pick, pick}}, false)
	assert.ErrorContains(t, err, `two --pick are named "a"`)
}

func TestARerunGoesOnFromThePlaceThatAnsweredAPOST(t *testing.T) {
	t.Parallel()
	var posts atomic.Int64
	var s *site
	s = serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch body, _ := io.ReadAll(r.Body); {
		case r.Method == http.MethodPost:
			posts.Add(1)
			http.Redirect(w, r, "/orders?"+string(body)+"&key="+r.Header.Get("X-Key"), http.StatusSeeOther)
		case r.Header.Get("X-Key") == "expiring":
			assert.NoError(t, os.WriteFile(s.path("token"), []byte("X-Key: renewed\n"), 0o600))
			w.WriteHeader(http.StatusUnauthorized)
		default:
			say(w, "%s\n", r.URL.Query().Get("n"))
		}
	})
	token := "@" + s.create("token", "X-Key: hunter2").Name()
	o := options{Flags: fetch.Flags{To: "$U", Data: []string{"n={}"}, Headers: []string{token}}, resume: true, spec: "1/1d"}
	var all string
	for range 6 {
		out, _ := s.run("1\n2\n3\n", o)
		all += out
		assert.NotContains(t, s.read("journal"), "hunter2")
	}
	assert.ElementsMatch(t, []string{"1", "2", "3"}, strings.Fields(all))
	assert.EqualValues(t, 3, posts.Swap(0))

	s.create("token", "X-Key: expiring")
	out, said := s.run("4\n", options{Flags: o.Flags})
	assert.Equal(t, "4\n", out+said)
	assert.EqualValues(t, 1, posts.Load())
}

func TestAPOSTThatMayHaveBeenCarriedOutIsNotSentByARerun(t *testing.T) {
	t.Parallel()
	for path, sent := range map[string]int{"400": 3, "500": 1, "cut": 1, "reset": 1, "other": 1} {
		s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			switch path {
			case "400":
				w.WriteHeader(http.StatusBadRequest)
			case "500":
				w.WriteHeader(http.StatusInternalServerError)
			case "cut":
				w.Header().Set("Content-Length", "99")
			case "reset":
				panic(http.ErrAbortHandler)
			}
			say(w, "{}")
		})
		o := options{Flags: fetch.Flags{Method: "POST"}, pick: "json:id", resume: true}
		s.run("$U", o)
		s.run("$U", o)
		_, said := s.run("$U", o)
		assert.EqualValues(t, sent, s.requests.Load(), path)
		assert.Equal(t, sent == 1, strings.Contains(said, "--retry-unsafe"), said)
		o.retryUnsafe = true
		s.run("$U", o)
		assert.EqualValues(t, sent+1, s.requests.Load(), path)
	}
}

func TestAnItemIsKnownByTheValuesThatItsRequestUses(t *testing.T) {
	t.Parallel()
	s := serve(t, echo)
	o := options{name: "a.csv", resume: true, Flags: fetch.Flags{To: "$U/{v}?api_key=old-secret"}}
	s.run("v\n1.10\n2\n", o)
	o.To = "$U/{v}?api_key=new-secret"
	out, _ := s.run("note;V\nx;2\ny;1.1\nz;1.10\n", o)
	assert.Equal(t, "GET /1.1?api_key=new-secret\n", out)

	s = serve(t, echo)
	o = options{name: "a.json", resume: true}
	s.run(`{"url": "$U", "body": {"a": 1.0, "b": "\u00e9"}}`, o)
	out, _ = s.run(`{"body":{"b":"é","a":1},"url":"$U"}{"url":"$U","body":{"a":2}}`, o)
	assert.Equal(t, "POST / application/json {\"a\":2}\n", out)
}

func TestAJobChangesWithItsRequestAndNotWithItsToken(t *testing.T) {
	t.Parallel()
	job := func(to, header, data string) string {
		return must(fetch.New(fetch.Flags{To: "http://a.test/" + to, Headers: []string{header}, Data: []string{strings.Repeat("a=b&", 99) + data}}, true)).Job()
	}
	first := job("users/{}?key=one", "Authorization: one", "password=one")
	assert.Equal(t, first, job("users/{}?key=two", "Authorization: two", "password=two"))
	assert.NotEqual(t, first, job("orders/{}?key=one", "Authorization: one", "password=one"))
	assert.NotEqual(t, first, job("users/{}?key=one", "X-Tenant: two", "password=one"))
	assert.NotEqual(t, first, job("users/{}?key=one", "Authorization: one", "c=d"))
	assert.NotContains(t, job("?key=hunter2", "X-Own: hunter2", "password=hunter2"), "hunter2")
}

func TestAPageInAJournalOfVersion2IsResumed(t *testing.T) {
	t.Parallel()
	for next, token := range map[string]string{"link": `$U/?page=3&key=\x00?key\x00`, "page=json:next": "3"} {
		s := serve(t, echo)
		s.create("journal", fmt.Sprintf("thr journal 2\n1f 2 \"ab12 %s\" %.16x\n", token, sha256.Sum256([]byte(s.url+"/?page=1&key=hunter2"))))
		s.run("$U/?page=1&key=hunter2", options{next: next, resume: true, dryRun: true, Flags: fetch.Flags{Agent: "thr/1"}})
		assert.Equal(t, "GET $U/?page=3&key=…\n", s.read("stdout"))
	}
}

func TestSavedFilesKeepTheirNames(t *testing.T) {
	t.Parallel()
	s := serve(t, echo)
	require.NoError(t, os.Mkdir(s.path("saved"), 0o700))
	// An earlier release left this part of the path out of the name.
	earlier := fmt.Sprintf("saved/host_dp-%.8x", sha256.Sum256([]byte("\n"+s.url+"/dp/B07XJ8C8F5")))
	s.create(earlier, "old")
	s.create("saved/.thr-running.part", "")
	require.NoError(t, os.Chtimes(s.create("saved/.thr-killed.part", "").Name(), time.Time{}, time.Now().Add(-2*time.Hour)))
	s.run("$U/dp/B07XJ8C8F5", options{outputDir: true, resume: true})
	assert.Equal(t, []string{s.path("saved/.thr-running.part"), s.path(earlier)}, must(filepath.Glob(s.path("saved/*"))))
	assert.Equal(t, "GET /dp/B07XJ8C8F5\n", s.read(earlier))
}

func TestRowsComeBackAsRows(t *testing.T) {
	t.Parallel()
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if q := r.URL.Query().Get("q"); q != "none" {
			say(w, `{"text": %q, "n": -1.50, "list": [1, "a"]}`, q)
		}
	})
	o := options{name: "a.csv", csv: true, pick: "said=json:text json:n", Flags: fetch.Flags{To: "$U?q={q}"}}
	out, _ := s.run("\uFEFFq;Note\r\n=1+1;\"a\r\nb\"\r\n-33.9;\"5\"\" nail; x\"\r\nnone;-\r\n@me;\r\n", o)
	assert.Equal(t, "\uFEFFq;Note;said;n;error\r\n=1+1;\"a\r\nb\";'=1+1;-1.50;\r\n-33.9;\"5\"\" nail; x\";-33.9;-1.50;\r\n"+
		"none;-;;;nothing at json:text\r\n@me;;'@me;-1.50;\r\n", out)

	utf16 := func(text string) string { return "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00" }
	out, _ = s.run(utf16("q\tb\nx\ty\n"), o)
	assert.Equal(t, utf16("q\tb\tsaid\tn\terror\nx\ty\tx\t-1.50\t\n"), out)

	out, _ = s.run("$U?q=a&api_key=hunter2\n", options{csv: true, pick: "json:list"})
	assert.Equal(t, "item,list,error\n$U?q=a&api_key=…,\"[1,\"\"a\"\"]\",\n", out)

	o.resume = true
	out, said := s.run("q\nnone\nx\n", o)
	assert.Equal(t, "q,said,n,error\nx,x,-1.50,\n", out)
	assert.Contains(t, said, "line 2")
}

func TestARecordHidesSecretsAndKeepsIDs(t *testing.T) {
	t.Parallel()
	const id, hook = "3f2504e0-4f89-11d3-9a0c-0305e82c3301", "T024BE7LDx81kQ0pLm3vB024BE7LD"
	s := serve(t, echo)
	out, _ := s.run(`{"url":"`+id+`?api_key=sk_live_1234","token":"hunter2"}`, options{json: true, pick: "re:GET", Flags: fetch.Flags{To: "$U/" + hook}})
	assert.Contains(t, out, `"item":{"url":"`+id+`?api_key=…","token":"…"},"url":"$U/…/`+id+`?api_key=…"`)

	out, _ = s.run("demographics", options{json: true, pick: "re:GET", Flags: fetch.Flags{To: "$U/{}/" + hook + "?key=demo"}})
	assert.Contains(t, out, `"item":"demographics","url":"$U/demographics/…?key=…"`)
}

func TestNoColumnIsAddedUnderANameThatIsTaken(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ column, pick, taken string }{{"lat", "json:lat", "lat"}, {"error", "json:lat", "error"}, {"q", "json:error", "error"}} {
		f := must(fetch.New(fetch.Flags{CSV: true, Picks: []fetch.Pick{must(fetch.ParsePick(c.pick))}}, false))
		_, err := f.Header(&item.Item{Table: &item.Table{Names: []string{c.column}, Separator: ','}})
		assert.ErrorContains(t, err, `two columns named "`+c.taken+`"`)
	}
}
