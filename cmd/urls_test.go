//go:build unix

package cmd_test

import (
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A counting server tells its handler which request to the path this is, from 1.
type counting struct {
	*httptest.Server
	mu   sync.Mutex
	hits map[string]int
}

func serve(t *testing.T, handle func(w http.ResponseWriter, r *http.Request, nth int)) *counting {
	c := &counting{hits: map[string]int{}}
	c.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		c.hits[r.URL.Path]++
		c.hits[""]++
		nth := c.hits[r.URL.Path]
		c.mu.Unlock()
		handle(w, r, nth)
	}))
	t.Cleanup(c.Close)
	return c
}

// count returns the requests to a path, or to all for "".
func (c *counting) count(path string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hits[path]
}

func (c *counting) list(paths string) string {
	return c.URL + strings.ReplaceAll(paths, " ", "\n"+c.URL) + "\n"
}

func say(w io.Writer, parts ...string) { _, _ = fmt.Fprintln(w, strings.Join(parts, " ")) }

// A loaded machine adds jitter of its own, so the margin here is generous.
func TestAStrictServerRefusesNothing(t *testing.T) {
	for name, server := range map[string]*strict{"sliding": {}, "fixed": {fixed: true}, "slow first connection": {firstHandshake: 700 * time.Millisecond}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server.limit, server.period, server.jitter, server.latency = 20, time.Second, 30*time.Millisecond, 200*time.Millisecond
			server.start(t)
			r := newSite(t).thr(server.urls(50), "urls", "20/1s", "--insecure", "-q", "--margin", "250ms")
			assert.Equal(t, result{numbers(50), "", 0}, r)
			assert.Zero(t, server.refusals())
		})
	}
}

// This runs alone: a request that other tests hold up could reach the server in its next window.
func TestAnAdvertisedQuotaIsEnough(t *testing.T) {
	var wg sync.WaitGroup
	for name, dialect := range dialects {
		for _, fixed := range []bool{false, true} {
			server := (&strict{limit: 5, period: time.Second, fixed: fixed, jitter: 30 * time.Millisecond, latency: 40 * time.Millisecond, dialect: dialect}).start(t)
			s := newSite(t)
			wg.Go(func() {
				assert.Equal(t, result{numbers(16), "", 0}, s.thr(server.urls(16), "urls", "unlimited"), name)
				assert.Zero(t, server.refusals(), "%s, fixed %v", name, fixed)
			})
		}
	}
	wg.Wait()
}

func TestASpecThatIsTooLooseLosesNothing(t *testing.T) {
	t.Parallel()
	server := (&strict{limit: 8, period: 500 * time.Millisecond}).start(t)
	r := newSite(t).thr(server.urls(40), "urls", "1000/s")
	assert.Equal(t, result{numbers(40), r.stderr, 0}, r)
	assert.Regexp(t, `^(thr: \S+ seems to allow .*\n)?$`, r.stderr)
}

func TestRetries(t *testing.T) {
	t.Parallel()
	server := serve(t, func(w http.ResponseWriter, r *http.Request, nth int) {
		switch path := r.URL.Path; {
		case path == "/always", path == "/429" && nth == 1:
			w.Header().Set("Retry-After", "0.05")
			w.WriteHeader(429)
		case path == "/403-limit" && nth == 1:
			dialects["duration"](w.Header(), 9, 0, 50*time.Millisecond)
			w.WriteHeader(403)
		case path == "/403":
			w.WriteHeader(403)
		case path == "/404":
			w.WriteHeader(404)
		case strings.HasPrefix(path, "/500") && nth == 1:
			w.WriteHeader(500)
		case path == "/cut" && nth == 1:
			w.Header().Set("Content-Length", "999")
		case path == "/body" && nth == 1:
			say(w, "slow down")
		}
		say(w, r.URL.Path, fmt.Sprint(nth))
	})
	s := newSite(t)
	input := server.list("/429 /always /403-limit /403 /404 /500 /cut /body") + `{"url": "` + server.URL + `/500-post", "body": "x"}`
	r := s.thr(input, "urls", "99/1h", "--name", "api", "--accept", "404", "--limited-if", "slow d")
	assert.Equal(t, result{"/429 2\n/403-limit 2\n/404 1\n/500 2\n/cut 2\n/body 2\n", r.stderr, 123}, r)
	assert.Regexp(t, `line 2: \S+/always: 429 Too Many Requests.*\n.*line 4: \S+/403: 403 Forbidden.*\n.*line 9: \S+/500-post: 500 .*\n.*6 done, 3 failed`, r.stderr)
	assert.GreaterOrEqual(t, server.count("/always"), 6, "a refusal uses up a retry only while others pass")
	assert.Equal(t, []int{1, 1}, []int{server.count("/403"), server.count("/500-post")})
	assert.Equal(t, server.count(""), s.used("api"), "every attempt spends one slot")
}

func TestALongRetryAfterStopsOnlyItsHostInEveryProcess(t *testing.T) {
	closed := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) {
		w.Header().Set("Retry-After", "86400")
		w.WriteHeader(429)
	})
	open := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) { say(w, r.URL.Path) })
	s := newSite(t)
	for range 2 {
		r := s.thr(closed.list("/1 /2")+open.list("/3 /4"), "urls", "99/s", "--max-wait", "5s", "-j", "1")
		assert.Equal(t, result{"/3\n/4\n", r.stderr, 75}, r)
		assert.Contains(t, r.stderr, "next slot in 1d")
	}
	assert.Equal(t, 1, closed.count(""))
}

func TestTenDenialsStopAHostAndEachRerunGetsFurther(t *testing.T) {
	for _, by := range []string{"host", "path"} {
		server := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
			switch n, _ := strconv.Atoi(r.URL.Path[1:]); {
			case n <= 15:
				http.Error(w, "token expired", http.StatusUnauthorized)
			case n <= 35:
				w.WriteHeader(http.StatusForbidden)
			}
		})
		s, input := newSite(t), server.list("/"+strings.Join(strings.Fields(numbers(50)), " /"))
		r := s.thr(input, "urls", "unlimited", "--by", by, "-j", "1", "--resume", "journal")
		assert.Contains(t, r.stderr, "0 done, 10 failed, 40 left", by)
		assert.Equal(t, []int{123, 10}, []int{r.status, server.count("")}, by)
		assert.Contains(t, s.thr(input, "urls", "unlimited", "--by", by, "-j", "1", "--resume", "journal").stderr, "15 done", by)
	}
}

func TestAStalledServerTimesOut(t *testing.T) {
	server := serve(t, func(_ http.ResponseWriter, r *http.Request, _ int) { <-r.Context().Done() })
	r := newSite(t).thr(server.list("/x"), "urls", "9/s", "--timeout", "200ms", "--retries", "0")
	assert.Equal(t, 123, r.status)
	assert.Contains(t, r.stderr, "timed out after 200ms")
}

func TestCredentialsStayWithTheirHost(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request, _ int) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
		} else if r.URL.Path == "/fail" {
			w.WriteHeader(404)
		}
		say(w, "["+r.Header.Get("Authorization")+r.Header.Get("X-Key")+r.Referer()+"]")
	}
	first, other := serve(t, echo), serve(t, echo)
	s := newSite(t)
	s.write("headers", "\xef\xbb\xbf# token\r\n\r\nx-key:  hunter2 \r\n")
	withUser := strings.Replace(first.URL, "://", "://me:hunter2@", 1)
	input := first.list("/a?to=/b") + withUser + "/a?to=" + other.URL + "/c\n" + withUser + "/fail?key=hunter2\nhttp://me:hunter2@[bad\n"
	r := s.thr(input, "urls", "9/1h", "--name", "api", "--by", "host", "-H", "@headers", "--resume", "journal", "-v")
	assert.Equal(t, result{"[hunter2]\n[]\n", r.stderr, 123}, r)
	assert.NotContains(t, r.stderr, "hunter2")
	assert.Equal(t, 1, s.shell("grep -r hunter2 store journal").status)
	assert.Regexp(t, `"key":"127.0.0.1:\d+".*?"used":4.*"key":"`+other.Listener.Addr().String()+`".*?"used":1`, s.thr("", "status", "api", "--json").stdout)

	assert.NotContains(t, s.thr("", "urls", "1/s", "-H", "Bearer hunter2").stderr, "hunter2")
}

func TestJSONItemsAndRecords(t *testing.T) {
	large := strings.Repeat("é\"\n", 200_000)
	server := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path != "/large" {
			say(w, r.Method, r.Header.Get("Content-Type"), r.Header.Get("X-A"), r.UserAgent(), string(body))
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		_, _ = io.WriteString(packed, large)
		_ = packed.Close()
	})
	input := fmt.Sprintf("# list\n\n{\"id\": 7, \"url\": %q, \"method\": \"put\", \"headers\": {\"x-a\": 2}, \"body\": {\"k\": 1}}\nnonsense\n%[1]s\n%[1]s/large", server.URL)
	r := newSite(t).thr(input, "urls", "99/s", "--json", "-H", "X-A: 1", "-d", "a=1", "-d", "b=2", "-A", "me")
	require.Equal(t, 123, r.status)

	type record struct {
		Line, ID, Status, Attempts int
		Body, Error                string
	}
	var got []record
	for line := range strings.Lines(r.stdout) {
		got = append(got, record{})
		require.NoError(t, json.Unmarshal([]byte(line), &got[len(got)-1]))
	}
	require.Len(t, got, 4)
	assert.Equal(t, []record{
		{Line: 3, ID: 7, Status: 200, Attempts: 1, Body: "PUT application/json 2 me {\"k\": 1}\n"},
		{Line: 4, Error: "not a URL that starts with http:// or https://"},
		{Line: 5, Status: 200, Attempts: 1, Body: "POST application/x-www-form-urlencoded 1 me a=1&b=2\n"},
	}, got[:3])
	assert.True(t, got[3].Body == large)
}

func TestCSVIsNeverFetchedAsLinesInSilence(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) { say(w, r.RequestURI) })
	s, rows := newSite(t), "url,name\n"+server.URL+"/a,First\n"
	for _, flags := range [][]string{nil, {"--to", server.URL + "/{name}"}} {
		r := s.thr(rows, append([]string{"urls", "9/s"}, flags...)...)
		assert.Equal(t, 125, r.status)
		assert.Contains(t, r.stderr, "--input csv")
	}
	assert.Zero(t, server.count(""))
	assert.Contains(t, s.thr(server.URL+"/a,First", "urls", "9/s").stderr, "--input csv")
	assert.Equal(t, result{"/a\n", "", 0}, s.thr(rows, "urls", "9/s", "--input", "csv"))
}

func TestABatchFileIsSentPricedAndResumed(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		say(w, `{"choices": [{"text": "`+r.Header.Get("X-Key")+r.URL.Path+`"}]}`)
	})
	s := newSite(t)
	s.write("token", "X-Key: k\n")
	s.write("batch.jsonl", strings.Repeat(`{"custom_id": "q", "method": "POST", "url": "/v1/chat", "body": {"max_tokens": 60}}`+"\n", 2))
	run := func(more ...string) result {
		return s.thr("", append([]string{"urls", "100 tokens/1h", "--name", "llm", "--to", server.URL, "-H", "@token", "--no-wait",
			"--cost", "tokens=json:body.max_tokens", "--pick", "json:choices.0.text", "--resume", "log", "batch.jsonl"}, more...)...)
	}
	assert.Equal(t, 2, strings.Count(run("--dry-run").stdout, "POST "+server.URL+"/v1/chat\n"))
	assert.NoFileExists(t, filepath.Join(s.dir, "log"))
	r := run()
	assert.Equal(t, result{"\"k/v1/chat\"\n", r.stderr, 75}, r)
	assert.Equal(t, 1, strings.Count(run("--dry-run").stdout, "POST "))
	assert.Equal(t, 1, server.count(""))
}

func TestAnEmptyQuotaHoldsOnlyItsOwnItemsInARun(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		resource, remaining := "core", 4000
		if strings.HasPrefix(r.URL.Path, "/search") {
			resource, remaining = "search", 0
		}
		w.Header().Set("X-RateLimit-Resource", resource)
		dialects["epoch"](w.Header(), 5000, remaining, time.Hour)
		say(w, r.URL.Path)
	})
	items := server.list("/search/code /search/code /repos/a /search/code /repos/b")
	r := newSite(t).thr(items, "urls", "unlimited", "--no-wait")
	assert.Equal(t, result{"/search/code\n/repos/a\n/repos/b\n", r.stderr, 75}, r)
}

func TestOutputDirHoldsOnlyWholeFilesUnderSafeNames(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		if r.URL.Path == "/cut" {
			w.Header().Set("Content-Length", "999")
		}
		say(w, r.RequestURI)
	})
	s := newSite(t)
	paths := "/a.json /A.json /a.json /a.json?key=hunter2 /../../x /%2e%2e%2fx /" + strings.Repeat("n", 400)
	r := s.thr(server.list(paths+" /cut"), "urls", "99/s", "--output-dir", "out", "--retries", "0")
	assert.Equal(t, result{"", r.stderr, 123}, r)

	entries, err := os.ReadDir(filepath.Join(s.dir, "out"))
	require.NoError(t, err)
	var bodies []string
	for _, e := range entries {
		assert.Regexp(t, `^\w[\w-]*(\.\w+)?$`, e.Name())
		assert.NotContains(t, e.Name(), "hunter2")
		bodies = append(bodies, strings.TrimSpace(s.read("out/"+e.Name())))
	}
	assert.ElementsMatch(t, strings.Fields(strings.Replace(paths, "/../../x", "/x", 1)), bodies)
}

func TestHTTP2AndCertificates(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { say(w, r.Proto) }))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	s := newSite(t)
	s.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))

	r := s.thr(server.URL, "urls", "2/1h")
	assert.Equal(t, 123, r.status)
	assert.Contains(t, r.stderr, "certificate")
	r = s.thr(strings.Repeat(server.URL+"\n", 3), "urls", "2/1h", "--cacert", "ca.pem", "--no-wait")
	assert.Equal(t, result{"HTTP/2.0\nHTTP/2.0\n", r.stderr, 75}, r, "a failed handshake spent nothing")
}

func TestRacingFetchersSendExactlyTheLimit(t *testing.T) {
	server := serve(t, func(http.ResponseWriter, *http.Request, int) {})
	s := newSite(t)
	var wg sync.WaitGroup
	for range 6 {
		wg.Go(func() {
			assert.Equal(t, 75, s.thr(strings.Repeat(server.list("/x"), 400), "urls", "300/1h", "--no-wait").status)
		})
	}
	wg.Wait()
	assert.Equal(t, 300, server.count(""))
}

func TestProxyVariablesAreObeyed(t *testing.T) {
	proxy := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) { say(w, r.RequestURI) })
	cmd := newSite(t).command("thr", "urls", "9/s")
	cmd.Env = append(cmd.Env, "http_proxy="+proxy.URL, "no_proxy=", "NO_PROXY=")
	assert.Equal(t, result{"http://a.invalid/x\n", "", 0}, finish(cmd, "http://a.invalid/x"))
}

// BenchmarkStrictServer reports what default settings achieve on the real clock.
func BenchmarkStrictServer(b *testing.B) {
	for _, command := range []string{"urls 20/1s", "exec 20/1s --each -j 16 -- curl -s"} {
		for _, kind := range []string{"sliding", "fixed"} {
			b.Run(strings.Fields(command)[0]+"/"+kind, func(b *testing.B) {
				const requests = 100
				refused, sent := 0, 0
				for b.Loop() {
					server := &strict{limit: 20, period: time.Second, fixed: kind == "fixed", jitter: 30 * time.Millisecond, latency: 200 * time.Millisecond}
					require.Zero(b, newSite(b).thr(server.start(b).urls(requests), strings.Fields(command)...).status)
					refused, sent = refused+server.refusals(), sent+requests
				}
				b.ReportMetric(float64(refused), "refused")
				b.ReportMetric(float64(sent)/b.Elapsed().Seconds(), "requests/s")
			})
		}
	}
}

func TestDropKeepsWhatTheRateAllows(t *testing.T) {
	server := serve(t, func(http.ResponseWriter, *http.Request, int) {})
	assert.Contains(t, newSite(t).thr(strings.Repeat(server.list("/x"), 39), "urls", "20/1h", "--drop").stderr, "20 done, 19 dropped")
}

func TestAListOfURLsNamedCSVIsStillAList(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) { say(w, r.RequestURI) })
	s := newSite(t)
	s.write("urls.csv", server.list("/a /b?box=1,2 /c,First"))
	s.write("journal", fmt.Sprintf("thr journal 1\n%.16x\n", sha256.Sum256([]byte(server.URL+"/a"))))
	r := s.thr("", "urls", "9/s", "--resume", "journal", "urls.csv")
	assert.Equal(t, result{"/b?box=1,2\n/c,First\n", r.stderr, 0}, r)
	assert.Regexp(t, "line 3 .*--input", r.stderr)

	s.write("urls.csv", server.list("/a?box=1,2,3"))
	r = s.thr("", "urls", "9/s", "urls.csv")
	assert.Equal(t, result{"", r.stderr, 125}, r)
	assert.Contains(t, r.stderr, "--input lines")
}
