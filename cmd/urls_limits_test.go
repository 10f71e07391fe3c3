//go:build unix

package cmd_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnEndlessBodyFailsAlone(t *testing.T) {
	t.Parallel()
	chunk := bytes.Repeat([]byte("x"), 1<<16)
	server := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		for r.URL.Path == "/endless" {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
		say(w, r.URL.Path)
	})
	// A limit on the size of files stands for a disk that fills.
	for _, c := range []struct{ limit, flags, said string }{
		{"2048", "", "too large"}, {"2048", "--output-dir out --resume log", "too large"}, {"unlimited", "--pick line", "longer than 64 MiB"},
	} {
		s := newSite(t)
		s.write("urls", server.list("/a /endless /b"))
		r := s.shell("ulimit -f " + c.limit + "; thr urls unlimited urls " + c.flags)
		assert.Equal(t, 123, r.status, c.flags)
		assert.Regexp(t, `(?s)line 2.*`+c.said+`.*2 done, 1 failed`, r.stderr)
		if saved, err := os.ReadDir(filepath.Join(s.dir, "out")); err == nil {
			assert.Len(t, saved, 2)
		} else {
			assert.Regexp(t, `^"?/a"?\n"?/b"?\n$`, r.stdout)
		}
	}
}

func TestADiskWithNoRoomStopsTheRun(t *testing.T) {
	t.Parallel()
	server := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) { say(w, r.URL.Path) })
	s := newSite(t)
	s.write("urls", strings.Repeat(server.list("/a"), 200))
	r := s.shell("ulimit -f 0; thr urls unlimited --private --output-dir out urls")
	assert.Equal(t, 125, r.status, r.stderr)
	assert.Less(t, server.count(""), 40)
}

func TestASpreadsheetComesBackWholeAcrossKills(t *testing.T) {
	t.Parallel()
	var running atomic.Pointer[os.Process]
	var answers atomic.Int64
	server := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		// The first kill comes when only the header can have been written.
		if n := answers.Add(1); n == 1 || n == 20 || n == 45 {
			for running.Load() == nil {
				runtime.Gosched()
			}
			_ = running.Load().Kill()
		}
		say(w, fmt.Sprintf(`[{"lat": "-%s.5", "name": "=A1"}]`, r.URL.Query().Get("q")))
	})
	sheet, want := "\uFEFFNr;Notiz\r\n", "\uFEFFNr;Notiz;lat;name;error\r\n"
	for n := range 60 {
		row := fmt.Sprintf("%d;\"Köln; \"\"Hbf\"\"\nGleis\r\n%[1]d\"", n)
		sheet += row + "\r\n"
		want += fmt.Sprintf("%s;-%d.5;'=A1;\r\n", row, n)
	}
	s := newSite(t)
	s.write("sites.csv", sheet)
	var statuses []int
	for range 5 {
		running.Store(nil)
		cmd := s.command("bash", "-c", "exec thr urls unlimited -j 4 --to '"+server.URL+"/?q={nr}' --pick lat=json:0.lat --pick name=json:0.name "+
			"--csv --resume log sites.csv >> found.csv")
		require.NoError(t, cmd.Start())
		running.Store(cmd.Process)
		statuses = append(statuses, statusOf(cmd.Wait()))
	}
	assert.Equal(t, []int{-9, -9, -9, 0, 0}, statuses)
	assert.Equal(t, want, s.read("found.csv"))
}

func TestDropFinishesAnItemThatHasBegun(t *testing.T) {
	t.Parallel()
	server := serve(t, func(w http.ResponseWriter, r *http.Request, nth int) {
		if nth < 3 {
			w.Header().Set("Link", fmt.Sprintf("<?page=%d>; rel=next", nth+1))
		}
		say(w, r.RequestURI)
	})
	r := newSite(t).thr(server.list("/a"), "urls", "1/100ms", "--drop", "--next", "link")
	assert.Equal(t, result{"/a\n/a?page=2\n/a?page=3\n", "", 0}, r)
}

func TestAMistakeOrADeadServerDoesNotSpendTheList(t *testing.T) {
	t.Parallel()
	server := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { say(w, `{"lat": 1}`) })
	r := newSite(t).thr(strings.Repeat(server.list("/a"), 200), "urls", "unlimited", "-j", "1", "--pick", "json:lta")
	assert.Contains(t, r.stderr, "20 failed, 180 left")
	assert.Equal(t, 20, server.count(""))

	server.Close()
	r = newSite(t).thr(strings.Repeat(server.list("/a"), 200), "urls", "unlimited", "-j", "1", "--retries", "0")
	assert.Contains(t, r.stderr, "20 failed, 180 left")
}
