//go:build unix

package cmd_test

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var kills = flag.Int("kills", 6, "how often TestKillsLoseAndRepeatNothing kills each run")

func TestKillsLoseAndRepeatNothing(t *testing.T) {
	const jobs = 4
	body := func(n int) string { return strings.Repeat(fmt.Sprintf("%09d\n", n), 1000+n%4*30_000) }
	for name, flags := range map[string][]string{"one lane": nil, "keys": {"--by", `re:(\d)$`}} {
		t.Run(name, func(t *testing.T) {
			server := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
				n, _ := strconv.Atoi(r.URL.Path[1:])
				if n%7 == 0 {
					time.Sleep(20 * time.Millisecond) // so that later output has to wait
				}
				_, _ = io.WriteString(w, body(n))
			})
			s, random := newSite(t), rand.New(rand.NewPCG(1, 2))
			out, err := os.OpenFile(filepath.Join(s.dir, "out"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
			require.NoError(t, err)
			size := func() int64 {
				info, _ := out.Stat()
				return info.Size()
			}
			var items, cut int
			for round := 0; round <= *kills; round++ {
				// The input grows, so that every kill meets a run with work to do.
				items = max(items, server.distinct()+30)
				cmd := s.command("thr", append([]string{"urls", "unlimited", "--json", "-j", fmt.Sprint(jobs), "--resume", "journal"}, flags...)...)
				cmd.Stdin, cmd.Stdout = strings.NewReader(server.list("/"+strings.Join(strings.Fields(numbers(items)), " /"))), out
				require.NoError(t, cmd.Start())
				if round == *kills {
					require.NoError(t, cmd.Wait())
					break
				}
				// Half of the kills come as the file grows, which is in the midst of a record.
				time.Sleep(time.Duration(random.IntN(40_000)) * time.Microsecond)
				if round%2 == 0 {
					before := size()
					for end := time.Now().Add(time.Second); size() == before && time.Now().Before(end); {
						runtime.Gosched()
					}
				}
				_, _ = cmd.Process.Kill(), cmd.Wait()
				if endsInsideALine(t, out.Name()) {
					cut++
				}
			}
			require.NoError(t, out.Close())

			written, err := os.Open(out.Name())
			require.NoError(t, err)
			lines, seen := bufio.NewScanner(written), map[string]bool{}
			for lines.Buffer(nil, 8<<20); lines.Scan(); {
				var record struct{ URL, Body string }
				require.NoError(t, json.Unmarshal(lines.Bytes(), &record))
				n, _ := strconv.Atoi(filepath.Base(record.URL))
				require.True(t, record.Body == body(n) && !seen[record.URL], "%s is wrong or repeated", record.URL)
				seen[record.URL] = true
			}
			require.NoError(t, written.Close())
			require.Len(t, seen, items)
			require.LessOrEqual(t, server.count("")-items, jobs**kills, "only requests in flight are sent again")
			require.NoDirExists(t, filepath.Join(s.dir, "journal.waiting"))
			t.Logf("%d kills, %d inside a record; %d records; %d requests sent again", *kills, cut, items, server.count("")-items)
		})
	}
}

// distinct returns how many paths have been asked for.
func (c *counting) distinct() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.hits)
}

func endsInsideALine(t *testing.T, path string) bool {
	file, err := os.Open(path)
	require.NoError(t, err)
	defer func() { _ = file.Close() }()
	if _, err := file.Seek(-1, io.SeekEnd); err != nil {
		return false // it is empty
	}
	last, err := io.ReadAll(file)
	require.NoError(t, err)
	return string(last) != "\n"
}
