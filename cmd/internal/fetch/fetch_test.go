package fetch_test

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/textproto"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/fetch"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/httplimit"
	"github.com/thr/thr/throttle/pool"
)

// A site is a server, and a folder in which runs fetch from it. In flags, items
// and output, $U stands for the server.
type site struct {
	t        *testing.T
	url, dir string
	requests atomic.Int64
	base     *http.Transport
}

func serve(t *testing.T, handle http.HandlerFunc) *site {
	s := &site{t: t, dir: t.TempDir()}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		handle(w, r)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func say(w io.Writer, format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) }

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	say(w, "%s\n", strings.TrimSpace(strings.Join([]string{r.Method, r.RequestURI, r.Header.Get("X-A") + r.Header.Get("Content-Type"), string(body)}, " ")))
}

type options struct {
	fetch.Flags
	// pick and next hold their flags with spaces between.
	name, spec, pick, next                            string
	json, csv, resume, dryRun, outputDir, retryUnsafe bool
	pricer                                            *item.Pricer
	limiter                                           throttle.Options
	retries                                           throttle.Retries
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) read(name string) string {
	content, err := os.ReadFile(s.path(name))
	require.NoError(s.t, err)
	return strings.ReplaceAll(string(content), s.url, "$U")
}

func (s *site) create(name, content string) *os.File {
	require.NoError(s.t, os.WriteFile(s.path(name), []byte(strings.ReplaceAll(content, "$U", s.url)), 0o600))
	file, err := os.OpenFile(s.path(name), os.O_RDWR, 0)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = file.Close() })
	return file
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// run fetches the items, and waits for no slot.
func (s *site) run(items string, o options) (stdout, stderr string) {
	o.To = strings.ReplaceAll(o.To, "$U", s.url)
	o.JSON, o.CSV, o.Resumable = o.json, o.csv, o.resume
	for _, flag := range strings.Fields(o.pick) {
		o.Picks = append(o.Picks, must(fetch.ParsePick(flag)))
	}
	for _, flag := range strings.Fields(o.next) {
		o.Next = append(o.Next, must(fetch.ParseNext(flag)))
	}
	if o.outputDir {
		o.OutputDir = s.path("saved")
	}
	f, limit := must(fetch.New(o.Flags, o.dryRun)), must(spec.Parse(cmp.Or(o.spec, "unlimited")))
	limiter := must(throttle.New(limit, o.limiter))
	f.Context, f.Pricer = s.t.Context(), cmp.Or(o.pricer, &item.Pricer{})
	f.Transport = &httplimit.Transport{Limiter: limiter, Base: cmp.Or(s.base, &http.Transport{}), RetryUnsafe: o.retryUnsafe, Retries: o.retries}
	in := must(item.NewInput([]string{s.create(cmp.Or(o.name, "items"), items).Name()}, nil))
	settings := batch.Settings{
		Console: &console.Console{Out: s.create("stdout", ""), Err: s.create("stderr", "")}, Progress: console.NewProgress(limit),
		Pool: pool.Settings{Limiter: limiter, Jobs: 16, Queue: 1000, MaxWait: new(time.Minute)}, Pricer: f.Pricer, Ordered: true,
		Source: func(yield func(item.Item) error) error { return in.Read(f.Format(), yield) },
		Job:    f.Job(), Identity: f.Identity,
	}
	if o.csv {
		settings.Header = f.Header
	}
	if o.resume {
		settings.Resume, settings.ResumeAnyway = s.path("journal"), true // each run empties stdout
	}
	if o.dryRun {
		require.NoError(s.t, batch.DryRun(settings, f))
	} else {
		must(batch.Run(s.t.Context(), settings, f))
	}
	return s.read("stdout"), s.read("stderr")
}

func TestURLsGoAsABrowserSendsThem(t *testing.T) {
	// net/http's server refuses a lone %, so this one reads the request line itself.
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = listener.Close() }()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			in := textproto.NewReader(bufio.NewReader(conn))
			line, _ := in.ReadLine()
			_, _ = in.ReadMIMEHeader()
			if target := strings.Fields(line)[1]; target == "/moved" {
				say(conn, "HTTP/1.0 302 Found\r\nLocation: /50%%-off köln\r\n\r\n")
			} else {
				say(conn, "HTTP/1.0 200 OK\r\n\r\n%s\n", target)
			}
			_ = conn.Close()
		}
	}()
	s := &site{t: t, url: "http://" + listener.Addr().String(), dir: t.TempDir()}
	out, said := s.run("$U/docs%2Fread me.md\n$U/s?city=Köln#top\n$U/sale-50%-off\n$U/a/../b|c # note\n$U/moved\n$U/a\tFirst\n", options{})
	assert.Equal(t, "/docs%2Fread%20me.md\n/s?city=K%C3%B6ln\n/sale-50%-off\n/b|c\n/50%-off%20k%C3%B6ln\n", out)
	assert.Contains(t, said, "--input csv")
	assert.Equal(t, "xn--kln-sna.test", must(fetch.ParseURL("HTTP://Köln.test:80")).Host)
}

func TestItemsBecomeRequests(t *testing.T) {
	const rows = "Name,method,N\nAT&T Plaza,DELETE,7\n"
	s := serve(t, echo)
	for _, c := range []struct {
		name, items string
		flags       fetch.Flags
		want        string
	}{
		{"a.csv", rows, fetch.Flags{To: "$U/p/{n}?q={name}"}, "GET /p/7?q=AT%26T%20Plaza"},
		{"a.csv", rows, fetch.Flags{To: "$U/p", Data: []string{`{"q":"{name}","n":{n}}`}}, `POST /p application/json {"q":"AT&T Plaza","n":7}`},
		{"a.csv", rows, fetch.Flags{To: "$U/p", Data: []string{"q={name}", "r=1"}}, "POST /p application/x-www-form-urlencoded q=AT%26T+Plaza&r=1"},
		{"a.csv", "$U/a,First\n", fetch.Flags{}, "GET /a"},
		{"a.csv", "Note;URL\nx;$U/a\n", fetch.Flags{Headers: []string{"X-A: {note}"}}, "GET /a x"},
		{"a", "#go lang\n", fetch.Flags{To: "$U/t/{}"}, "GET /t/%23go%20lang"},
		{"a", "users/1?a=1\n/top\n", fetch.Flags{To: "$U/v1?key=k"}, "GET /v1/users/1?a=1&key=k\nGET /top?key=k"},
		{"a", `{"custom_id":"r1","method":"POST","url":"/v1/chat","body":{"n":1}}`, fetch.Flags{To: "$U"}, `POST /v1/chat application/json {"n":1}`},
		{"a", `{"url":"http://long.test/"}`, fetch.Flags{To: "$U/short", Data: []string{`{"u":{url}}`}}, `POST /short application/json {"u":"http://long.test/"}`},
		{"a", `{"id":3,"body":[1]}`, fetch.Flags{To: "$U/{id}", Method: "put"}, "PUT /3 application/json [1]"},
		{"a", `{"url":"$U/g","id":7,"method":"PUT","headers":{"X-A":"h "}}`, fetch.Flags{Data: []string{`{"query":"{viewer{ id }}"}`}}, `PUT /g happlication/x-www-form-urlencoded {"query":"{viewer{ id }}"}`},
		{"a", `{"url":"$U/g","id":7,"method":"PUT","headers":{"X-A":"h"}}`, fetch.Flags{Data: []string{`{"id":{id}}`}}, `PUT /g happlication/json {"id":7}`},
		{"a.csv", "url,method\n$U/pay,card\n", fetch.Flags{Data: []string{"by={method}"}}, "POST /pay application/x-www-form-urlencoded by=card"},
		{"a", "$U/a\n", fetch.Flags{Data: []string{"{viewer{ login }} {}"}, Headers: []string{"Content-Type:"}}, "POST /a  {viewer{ login }} {}"},
	} {
		out, said := s.run(c.items, options{Flags: c.flags, name: c.name})
		assert.Equal(t, c.want+"\n", out, "%q with %+v: %s", c.items, c.flags, said)
	}

	before := s.requests.Load()
	_, said := s.run("http://localhost:1/x\n//localhost:1/x\n\\\\localhost:1/x\n", options{Flags: fetch.Flags{To: "$U"}})
	assert.Equal(t, 3, strings.Count(said, "another server"))
	assert.Equal(t, before, s.requests.Load())
}

func TestHeadersAndDataAreReadAsCurlReadsThem(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		say(w, "%q %q %q %s", r.Header["Accept"], r.Header["User-Agent"], r.Header["X-Empty"], body)
	})
	out, _ := s.run("$U", options{Flags: fetch.Flags{Headers: []string{"Accept:", "user-agent: ", "X-Empty;"}, Data: []string{"@-"}, Stdin: s.create("stdin", "a=1")}})
	assert.Equal(t, `[] [] [""] a=1`, out)
}

func TestARenewedTokenIsRead(t *testing.T) {
	var s *site
	s = serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "new" {
			assert.NoError(t, os.WriteFile(s.path("next"+r.URL.Path[1:]), []byte("Authorization: new\n"), 0o600))
			assert.NoError(t, os.Rename(s.path("next"+r.URL.Path[1:]), s.path("token")))
			w.WriteHeader(http.StatusUnauthorized)
		}
		say(w, ".")
	})
	var items string
	for i := range 30 {
		items += fmt.Sprint("$U/", i, "\n")
	}
	out, said := s.run(items, options{Flags: fetch.Flags{Headers: []string{"@" + s.create("token", "Authorization: old").Name()}}})
	assert.Equal(t, strings.Repeat(".", 30), out, said)
}

func TestCookiesLastForOneChainOfRedirects(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, err := r.Cookie("seen"); err != nil {
			w.Header().Set("Set-Cookie", "seen=1")
			http.Redirect(w, r, r.RequestURI, http.StatusFound)
			return
		}
		say(w, "%s\n", r.Header.Get("Cookie"))
	})
	out, _ := s.run("$U/a\n$U/a\n", options{Flags: fetch.Flags{Headers: []string{"Cookie: mine=2"}}})
	assert.Equal(t, "mine=2; seen=1\nmine=2; seen=1\n", out)
	assert.EqualValues(t, 4, s.requests.Load())
}

func TestPackedBodiesAndSavedFiles(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("If-None-Match") != "" {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		say(packed, "plain")
		_ = packed.Close()
	})
	for _, asked := range []string{"gzip, deflate, br", "identity"} {
		out, _ := s.run("$U/a", options{Flags: fetch.Flags{Headers: []string{"Accept-Encoding: " + asked}}})
		assert.Equal(t, "plain", out, asked)
	}
	for _, headers := range [][]string{nil, {`If-None-Match: "1"`}} {
		s.run("$U/hook/Zx81kQ0pLm3vZx81kQ0pLm3v/p.tar.gz", options{Flags: fetch.Flags{Headers: headers}, outputDir: true})
		saved := must(filepath.Glob(s.path("saved/*")))
		require.Len(t, saved, 1)
		assert.Regexp(t, `_hook_Zx81_+p-\w{16}\.tar\.gz$`, saved[0])
		assert.Equal(t, "plain", string(must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(saved[0])))))))))
	}
}

func TestRecords(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Date"], w.Header()["Content-Type"] = nil, nil
		w.Header().Set("Set-Cookie", "session=1")
		if r.URL.Path == "/bad" {
			w.WriteHeader(http.StatusBadRequest)
			say(w, "no %s", r.Header.Get("X-Key"))
			return
		}
		say(w, `[ {"lat": 1.50} ]`)
	})
	items := `{"custom_id": "a", "url": "$U/ok", "n": [1, 2]}
{"id": 2, "url": "$U/bad", "headers": {"X-Key": "hunter2"}}
{"url": "$U/cut", "headers": {"X-Key": "hunter2"}
`
	out, said := s.run(items, options{json: true, pick: "json:0.lat"})
	assert.Equal(t, `{"line":1,"id":"a","item":{"custom_id":"a","url":"$U/ok","n":[1,2]},"url":"$U/ok","status":200,"attempts":1,"headers":{"content-length":"17"},"value":1.50}
{"line":2,"id":2,"item":{"id":2,"url":"$U/bad"},"url":"$U/bad","status":400,"attempts":1,"headers":{"content-length":"10"},"error":"400 Bad Request: no …","error_body":"no …"}
{"line":3,"url":"","status":0,"attempts":0,"error":"invalid JSON: unexpected end of JSON input"}
`, out)
	assert.NotContains(t, said, "hunter2")

	out, said = s.run("$U/ok", options{pick: "json:0.lon"})
	assert.Empty(t, out)
	assert.Contains(t, said, "nothing at json:0.lon")
}

func TestADryRunShowsValuesAndHidesSecrets(t *testing.T) {
	s := serve(t, echo)
	out, _ := s.run("q\n1600 Amphitheatre Pkwy\x1b\n", options{name: "a.csv", dryRun: true, Flags: fetch.Flags{
		To: "$U/find?q={q}&api_key=hunter2", Agent: "thr/1", Headers: []string{"X-Own: hunter2"}, Data: []string{`{"password":"hunter2","q":"{q}"}`},
	}})
	assert.Equal(t, `POST $U/find?q=1600%20Amphitheatre%20Pkwy%1B&api_key=…
  Content-Type: application/json
  X-Own: …
  {"password":"…","q":"1600 Amphitheatre Pkwy\u001b"}
`, out)
	assert.Zero(t, s.requests.Load())
}

func TestRecordsHoldNoCredentialOfTheFlags(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Link", "</p?"+r.URL.Query().Encode()+">")
		w.WriteHeader(http.StatusBadRequest)
		say(w, "%s %s %s %s", r.URL.Query().Encode(), strings.ReplaceAll(r.RequestURI, "/", `\/`), r.Header.Get("Authorization"), body)
	})
	flags := fetch.Flags{To: "$U/p?q={q}&author=ann&key=hunter/2+=", Headers: []string{"Authorization: Bearer {auth.token}"}, Data: []string{"pass=hunter4"}}
	out, said := s.run(`{"q":"mine","auth":{"user":"me","token":"hunter3"},"more":[1,{}]}`, options{Flags: flags, json: true})
	assert.NotContains(t, out+said, "hunter")
	assert.Contains(t, out, `"item":{"q":"mine","auth":"…","more":[1,{}]},"url":"$U/p?q=mine&author=ann&key=…"`)

	out, _ = s.run("ann hunter3", options{Flags: fetch.Flags{To: "$U/{field:1}", Headers: []string{"X-Api-Key: {field:2}"}}, json: true})
	assert.Contains(t, out, `"item":"ann …"`)
}
