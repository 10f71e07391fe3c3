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
	for _, page := range []string{"../README.md", "../docs/recipes.md"} {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			server := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
				dialects["epoch"](w.Header(), 5000, 4000, time.Hour)
				say(w, r.URL.Path)
			})
			s := newSite(t)
			s.write("urls.txt", server.list("/a /b"))
			s.write("ids.txt", numbers(3))
			s.write("batch.jsonl", fmt.Sprintf(`{"url": %q, "body": {"max_tokens": 500}}`, server.URL))
			for name, script := range map[string]string{"app": "yes level=warn | head -8", "sync": `echo "$1"`} {
				require.NoError(t, os.WriteFile(filepath.Join(s.dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o700))
			}
			blocks := blocksOf(t, page, "sh")
			require.NotEmpty(t, blocks)
			for _, block := range blocks {
				r := s.shell("set -eo pipefail\n" + regexp.MustCompile(`https?://[\w.]+`).ReplaceAllString(block, server.URL))
				assert.Zero(t, r.status, "%s%s", block, r.stderr)
			}
			assert.Positive(t, server.count("/b"))
		})
	}
}

func TestTranscriptsAreTrue(t *testing.T) {
	pages, err := filepath.Glob("../docs/*.md")
	require.NoError(t, err)
	var checked int
	for _, page := range pages {
		s := newSite(t)
		for _, block := range blocksOf(t, page, "console") {
			command, want, _ := strings.Cut(strings.TrimPrefix(block, "$ "), "\n")
			assert.Equal(t, want, s.shell("exec 2>&1; export TZ=UTC; "+command).stdout, "%s: %s", page, command)
			checked++
		}
	}
	assert.Positive(t, checked)
}
