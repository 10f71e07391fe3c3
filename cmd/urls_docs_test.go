//go:build unix

package cmd_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheGuideToURLsRuns(t *testing.T) {
	t.Parallel()
	const page = "../docs/urls.md"
	server := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		switch q := r.URL.Query().Get("q"); {
		case q == "AT&T Plaza":
			say(w, `[{"lat": "32.7793", "lon": "-96.8003"}]`)
		case q == "Köln Hbf":
			say(w, `[{"lat": "50.9430", "lon": "6.9587"}]`)
		case r.Method == http.MethodPost:
			say(w, `{"choices": [{"message": {"content": "Hello"}}], "usage": {"prompt_tokens": 8, "completion_tokens": 1}}`)
		default:
			say(w, fmt.Sprintf("[%q]", r.URL.Path))
		}
	})
	s := newSite(t)
	s.write("urls.txt", server.list("/a"))
	s.write("repos.txt", "golang/go\n")
	s.write("token.txt", "Authorization: Bearer t0ken\n")
	s.write("batch.jsonl", blocksOf(t, page, "json")[0])
	makeSheet, _, _ := strings.Cut(strings.TrimPrefix(blocksOf(t, page, "console")[0], "$ "), "\n")
	for _, block := range append([]string{makeSheet}, blocksOf(t, page, "sh")...) {
		r := s.shell("set -e\n" + regexp.MustCompile(`https://[\w.]+`).ReplaceAllString(block, server.URL))
		assert.Zero(t, r.status, "%s%s", block, r.stderr)
	}
	assert.Equal(t, blocksOf(t, page, "text")[0], s.read("found.csv"))
	assert.Regexp(t, `"id":"q1".*"value":"Hello"`, s.read("answers.jsonl"))
	assert.Equal(t, "\"/repos/golang/go/issues\"\n", s.read("issues.jsonl"))
	saved, err := os.ReadDir(filepath.Join(s.dir, "pages"))
	require.NoError(t, err)
	assert.Len(t, saved, 1)
}

func TestACrawlHasALimitForEachSite(t *testing.T) {
	t.Parallel()
	ignore := func(http.ResponseWriter, *http.Request, int) {}
	usual, generous := serve(t, ignore), serve(t, ignore)
	s := newSite(t)
	require.Zero(t, s.thr("", "set", "crawl", "20/1h", "--per-key", "2/1h").status)
	require.Zero(t, s.thr("", "set", "crawl", "5/1h", "--key", generous.Listener.Addr().String()).status)
	r := s.thr(strings.Repeat(usual.list("/a")+generous.list("/a"), 9), "urls", "--name", "crawl", "--by", "host", "--no-wait")
	assert.Equal(t, []int{75, 2, 5}, []int{r.status, usual.count(""), generous.count("")}, r.stderr)
}
