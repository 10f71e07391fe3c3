//go:build unix

package cmd_test

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// secure starts an HTTPS server, and returns shell text that trusts it and names it as $U.
func (s *site) secure() string {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { say(w, r.URL.Path) }))
	s.t.Cleanup(server.Close)
	s.write("roots.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	return "unset https_proxy HTTPS_PROXY; export CURL_CA_BUNDLE=$PWD/roots.pem no_proxy=127.0.0.1 U=" + server.URL + "\n"
}

func TestAWrappedProgramSharesABudgetNamedAfterIt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	got := s.shell(s.secure() + `for i in 1 2 3; do thr proxy 2/1h --no-wait --to $U -- curl -fs $U/$i; done`)
	assert.Equal(t, result{"/1\n/2\n", "", 22}, got)
	assert.Equal(t, 2, s.used("2/1h:curl"))
}

func TestTwoWrappersBothCount(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	got := s.shell(s.secure() + `thr proxy 9/1h --name outer --to $U -- thr proxy 9/1h --name inner --to $U -- curl -fsS "$U/[1-2]"`)
	assert.Equal(t, result{"/1\n/2\n", "", 0}, got)
	assert.Equal(t, []int{2, 2}, []int{s.used("outer"), s.used("inner")})
}

func TestAWrappedCommandKeepsItsInputStatusAndSignals(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	got := s.thr("typed", "proxy", "1/s", "--to", "https://api.test", "--", "sh", "-c", "cat; exit 75")
	assert.Equal(t, []any{"typed", 75}, []any{got.stdout, got.status})
	assert.Regexp(t, `no request to api.test came through.*\n.*THR_URL`, got.stderr)
	assert.Equal(t, 127, s.thr("", "proxy", "1/s", "--to", "https://api.test", "--", "no-such-program").status)

	cmd, out := s.start(nil, "proxy", "1/s", "--to", "https://api.test", "--", "sh", "-c", `echo "$SSL_CERT_FILE"; exec sleep 60`)
	bundle := readLine(t, out)
	require.FileExists(t, bundle)
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	assert.Equal(t, -int(syscall.SIGTERM), statusOf(cmd.Wait()))
	assert.NoDirExists(t, filepath.Dir(bundle))
}

func TestACommandThatCatchesASignalKeepsItsProxy(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	got := s.shell(s.secure() + `thr proxy 9/s --to $U -- sh -c 'trap "curl -fsS $U/bye; exit 3" TERM; curl -fsS $U/hi; kill $PPID; for i in $(seq 200); do sleep 0.05 & wait; done'`)
	assert.Equal(t, []any{"/hi\n/bye\n", 3}, []any{got.stdout, got.status}, got.stderr)
}

func TestProxyExplainsBadUsage(t *testing.T) {
	s := newSite(t)
	for args, want := range map[string]string{
		"1/s -- true --to https://a.test":             "missing --to",
		"1/s --to https://a.test --":                  "missing COMMAND",
		"--to https://a.test -- true":                 "missing SPEC",
		"1/s --to https://a.test true":                "write -- before true",
		"1/s --to https://a.test --to https://b.test": "several --to need a command",
		"1/s --to https://a.test --listen 0 -- true":  "--listen does not go with a command",
		"1/s --to https://*.a.test -- true":           "wildcard",
	} {
		got := s.thr("", strings.Fields("proxy "+args)...)
		assert.Equal(t, 125, got.status, args)
		assert.Contains(t, got.stderr, want)
	}
}

func TestAWrappedProgramPaysItsRealCosts(t *testing.T) {
	t.Parallel()
	server := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		switch r.URL.Path {
		case "/stream":
			w.Header().Set("Content-Type", "text/event-stream")
			say(w, "data: {\"used\": null}\n\ndata: {\"used\": 5}\n\ndata: [DONE]\n")
		case "/failed":
			w.WriteHeader(http.StatusNotFound)
		default:
			say(w, `{"used": 7}`)
		}
	})
	onFilesAndRedis(t, func(t *testing.T, s *site) {
		got := s.shell(`thr proxy '200 tokens/ever' --name llm --cost tokens=json:most --actual tokens=json:used --refund 404 --to ` + server.URL +
			` -- curl -s -o /dev/null -o /dev/null -o /dev/null -w '%{http_code} ' -d '{"most": 120}' ` + server.URL + `/{whole,failed,stream}`)
		assert.Equal(t, result{"200 404 200 ", "", 0}, got)
		assert.Equal(t, 12, s.used("llm"))
	})
}

func TestAWrappedCurlShowsOnlyTheServersHeaders(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write(".curlrc", `write-out = "own settings"`)
	got := s.shell(s.secure() + `CURL_HOME=$PWD thr proxy 9/s --to $U -- curl -sI --http1.1 $U`)
	assert.Regexp(t, `(?s)^HTTP/1.1 200 OK.*own settings$`, got.stdout)
}

func TestEachEndpointOfAWrappedProgramHasItsOwnLimit(t *testing.T) {
	t.Parallel()
	server := serve(t, func(http.ResponseWriter, *http.Request, int) {})
	got := newSite(t).shell(`U=` + server.URL + `; thr set shop 21/1h --per-key 20/1h && thr set shop 2/1h --key search &&
		thr proxy --name shop --by 're:^/(search)' --no-wait --to $U -- curl -s "$U/search?[1-5]" "$U/items?[1-25]"`)
	require.Zero(t, got.status, got.stderr)
	assert.Equal(t, []int{2, 19}, []int{server.count("/search"), server.count("/items")})
}
