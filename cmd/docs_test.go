//go:build unix

package cmd_test

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func blocksOf(t *testing.T, page, language string) (blocks []string) {
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllSubmatch(text, -1) {
		blocks = append(blocks, string(match[1]))
	}
	return blocks
}

func TestExamplesRun(t *testing.T) {
	for _, page := range []string{"../README.md", "../docs/recipes.md", "../docs/jobs.md", "../docs/costs.md", "../docs/proxy.md", "../docs/sharing.md"} {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			server := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
				dialects["epoch"](w.Header(), 5000, 4000, time.Hour)
				say(w, r.URL.Path)
			})
			s := newSite(t)
			s.write("urls.txt", server.list("/a /b"))
			s.write("ids.txt", numbers(3))
			s.write("batch.jsonl", fmt.Sprintf(`{"custom_id": "a", "url": %q, "body": {"max_tokens": 500}}`, server.URL+"/v1/chat/completions"))
			for name, script := range map[string]string{"app": "yes level=warn | head -8", "sync": `echo "$1"`, "script.sh": "curl -fsS " + server.URL + "/b"} {
				require.NoError(t, os.WriteFile(filepath.Join(s.dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o700))
			}
			s.write("token.txt", "Authorization: Bearer t0ken\n")
			blocks := blocksOf(t, page, "sh")
			require.NotEmpty(t, blocks)
			for _, block := range blocks {
				r := s.shell("set -eo pipefail\n" + regexp.MustCompile(`https?://[\w.]+`).ReplaceAllString(block, server.URL))
				assert.Zero(t, r.status, "%s%s", block, r.stderr)
			}
		})
	}
}

func pages(t *testing.T) []string {
	docs, err := filepath.Glob("../docs/*.md")
	require.NoError(t, err)
	return append(docs, "../README.md")
}

func TestTranscriptsAreTrue(t *testing.T) {
	t.Parallel()
	// Waits are shown rounded, and the time of day is not the page's.
	clock := regexp.MustCompile(`, at (\d{4}-\S+ )?\d\d:\d\d:\d\d`)
	var checked int
	for _, page := range pages(t) {
		s := newSite(t)
		for _, block := range blocksOf(t, page, "console") {
			for _, step := range regexp.MustCompile(`(?m)^\$ `).Split(block, -1)[1:] {
				command, want, _ := strings.Cut(step, "\n")
				// A file takes output at once, as a terminal does. Under --latest, a slow pipe would get fewer lines.
				s.shell("exec >.transcript 2>&1; export TZ=UTC; " + command)
				got := s.read(".transcript")
				assert.Equal(t, clock.ReplaceAllString(want, ""), clock.ReplaceAllString(got, ""), "%s: %s", page, command)
				checked++
			}
		}
	}
	assert.Positive(t, checked)
}

func TestTheGuideShowsWhoWaits(t *testing.T) {
	t.Parallel()
	command, want, _ := strings.Cut(strings.TrimPrefix(blocksOf(t, "../docs/sharing.md", "text")[0], "$ "), "\n")
	s := newSite(t)
	require.Zero(t, s.shell("thr set api 5/1h,100/1d && thr wait --name api --cost 3").status)
	s.start(nil, "wait", "--name", "api", "--cost", "3")
	s.await(func() bool { return s.shell(command).status == 0 })

	varying := regexp.MustCompile(`for \S+:|pid \d+ on \S+`)
	assert.Equal(t, varying.ReplaceAllString(want, ""), varying.ReplaceAllString(s.shell(command).stdout, ""))
}

func TestLinksLeadSomewhere(t *testing.T) {
	link, notInAnchor := regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`), regexp.MustCompile(`[^\w -]`)
	for _, page := range pages(t) {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, match := range link.FindAllStringSubmatch(string(text), -1) {
			target, err := os.ReadFile(filepath.Join(filepath.Dir(page), cmp.Or(match[1], filepath.Base(page))))
			anchors := []string{""}
			for line := range strings.Lines(string(target)) {
				if strings.HasPrefix(line, "#") {
					anchors = append(anchors, "#"+strings.ReplaceAll(strings.ToLower(strings.TrimSpace(notInAnchor.ReplaceAllString(line, ""))), " ", "-"))
				}
			}
			assert.True(t, err == nil && slices.Contains(anchors, match[2]), "%s: %s", page, match[0])
		}
	}
}
