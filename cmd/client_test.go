//go:build unix

package cmd_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestLimitedIfTakesStatuses(t *testing.T) {
	t.Parallel()
	server := serve(t, func(w http.ResponseWriter, _ *http.Request, nth int) {
		if nth == 1 {
			w.WriteHeader(http.StatusForbidden)
		}
		say(w, "503,403")
	})
	s := newSite(t)
	assert.Equal(t, result{"503,403\n", "", 0}, s.thr(server.list("/x"), "urls", "99/s", "-q", "-d", "work", "--limited-if", "503,403"))
	assert.Equal(t, 2, server.count("/x"))
	assert.Contains(t, s.thr("", "urls", "99/s", "--limited-if", "2xx").stderr, "would repeat every success")
}

func TestAWindowInBytesPacesDownloadsUnlessBytesHaveACost(t *testing.T) {
	t.Parallel()
	body := strings.Repeat("x", 50_000)
	server := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { say(w, body) })
	s := newSite(t)
	start := time.Now()
	assert.Equal(t, result{body + "\n", "", 0}, s.thr(server.list("/x"), "urls", "10kB/100ms", "-q"))
	assert.Greater(t, time.Since(start), 400*time.Millisecond)

	_, url := s.proxy(server.URL, "10kB/100ms")
	start = time.Now()
	assert.Equal(t, 200, send(t.Context(), url, body).status)
	assert.Greater(t, time.Since(start), 400*time.Millisecond)

	assert.Equal(t, result{body + "\n", "", 0}, s.thr(server.list("/x"), "urls", "10kB/1d", "-q", "--cost", "bytes=size"))
}
