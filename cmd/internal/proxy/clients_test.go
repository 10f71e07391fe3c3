//go:build unix

package proxy

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// TestMain lets the test binary be a Go program that knows nothing of thr.
func TestMain(m *testing.M) {
	if base := os.Getenv("GO_CLIENT_OF"); base != "" {
		for i := 1; i <= 4; i++ {
			fmt.Print(get(nil, fmt.Sprint(base, "/", i)).body)
		}
		return
	}
	m.Run()
}

// strictly refuses a request that is the third within the period.
func strictly(t *testing.T, period time.Duration, handle http.HandlerFunc) http.HandlerFunc {
	var mu sync.Mutex
	var last [2]time.Time
	return func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		since := time.Since(last[0])
		last = [2]time.Time{last[1], time.Now()}
		mu.Unlock()
		if assert.GreaterOrEqual(t, since, period, "%s came too soon", r.URL) {
			handle(w, r)
		} else {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}
}

func TestRealClientsAreLimitedUnmodified(t *testing.T) {
	const python = "import %s\nfor i in range(1, 5): print(%s, end='')"
	for name, client := range map[string]struct{ installed, script string }{
		"curl loop":     {"curl -V", `for i in 1 2 3 4; do curl -fsS $U/$i; done`},
		"parallel curl": {"curl -Z -V", `curl -fsS -Z "$U/[1-4]" | sort`},
		"curl by URL":   {"curl -V", `curl -fsS "$THR_URL/[1-4]"`},
		"wget":          {"wget -V", `wget -nv -O - $U/1 $U/2 $U/3 $U/4`},
		"urllib":        {"python3 -V", `python3 -c "` + fmt.Sprintf(python, "urllib.request as r", `r.urlopen(f'$U/{i}').read().decode()`) + `"`},
		"requests":      {"python3 -c 'import requests'", `python3 -c "` + fmt.Sprintf(python, "requests", `requests.get(f'$U/{i}').text`) + `"`},
		"go":            {`[ "$(uname)" != Darwin ]`, `GO_CLIENT_OF=$U "$SELF"`},
		"node": {`node -e 'process.exit(+!process.allowedNodeEnvironmentFlags.has("--use-env-proxy"))'`,
			`node -e "Promise.all([1,2,3,4].map(i => fetch('$U/' + i).then(r => r.text()))).then(a => process.stdout.write(a.join('')))"`},
		"git": {"git --version", `git init -q origin && seq 4 > origin/n && git -C origin add n &&
			git -C origin -c user.name=t -c user.email=t@api.test commit -qm n && git clone -q $U/origin copy && cat copy/n`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if exec.Command("sh", "-c", client.installed).Run() != nil {
				t.Skip("not installed")
			}
			w := newWorld(t)
			handle := func(rw http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(rw, r.URL.Path[1:]+"\n") }
			if name == "git" {
				env := []string{"GIT_PROJECT_ROOT=" + w.dir, "GIT_HTTP_EXPORT_ALL=1"}
				handle = (&cgi.Handler{Path: must(exec.LookPath("git")), Args: []string{"http-backend"}, Env: env}).ServeHTTP
			}
			// The wide margin is for a loaded machine.
			reached := w.serve("https://api.test", strictly(t, 50*time.Millisecond, handle))
			margin := func(spec.Window) time.Duration { return 250 * time.Millisecond }
			wrapper := w.wrap(configure(t, "2/50ms", throttle.Options{Margin: margin}, "https://api.test"), "U=https://api.test", "SELF="+must(os.Executable()))

			var stderr strings.Builder
			cmd := exec.CommandContext(t.Context(), "sh", "-c", client.script)
			cmd.Env, cmd.Dir, cmd.Stderr = wrapper.Env, w.dir, &stderr
			out, err := cmd.Output()
			require.NoError(t, err, stderr.String())
			assert.Equal(t, "1\n2\n3\n4\n", string(out), stderr.String())
			assert.GreaterOrEqual(t, reached.Load(), int64(3))
		})
	}
}

func TestAClientsOwnSettingsDoNotExemptIt(t *testing.T) {
	for _, client := range [][]string{{"curl", "-fsS"}, {"wget", "-qO-"}} {
		if _, err := exec.LookPath(client[0]); err != nil {
			continue
		}
		w, server := newWorld(t), plain(t, func(rw http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(rw, r.UserAgent()) })
		w.write(".curlrc", "noproxy = \"*\"\nuser-agent = mine\n")
		w.write(".wgetrc", "use_proxy = off\nno_proxy = 127.0.0.1\nuser_agent = mine\npassword = hunter2")
		wrapper := w.wrap(impatient(t, "1/1h", server))
		for _, want := range []string{"mine", ""} {
			cmd := exec.CommandContext(t.Context(), client[0], client[1], server)
			cmd.Env = wrapper.Env
			out, _ := cmd.Output()
			assert.Equal(t, want, string(out), client[0])
		}
		if runtime.GOOS == "linux" {
			assert.Error(t, exec.Command("grep", "-r", "hunter2", wrapper.dir).Run(), "a password is in the temporary folder")
		}
	}
}
