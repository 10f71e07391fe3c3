//go:build unix

package proxy

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// run returns what a client prints under the wrapper.
func run(t *testing.T, w *Wrapper, argv ...string) string {
	if _, err := exec.LookPath(argv[0]); err != nil {
		t.Skip(argv[0], "is not installed")
	}
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Env = w.Env
	out, _ := cmd.Output()
	return string(out)
}

func TestAnSDKsBaseURLPointsAtTheProxy(t *testing.T) {
	w := newWorld(t)
	w.serve("https://api.test", echoURI)
	w.serve("https://other.test", func(rw http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(rw, "other "+r.RequestURI) })
	outer := w.wrap(impatient(t, "4/1h", "https://api.test", "https://other.test"),
		"OPENAI_BASE_URL=https://OTHER.test/v1/", "ANTHROPIC_BASE_URL=https://api.test", "GOOGLE_GEMINI_BASE_URL=https://third.test", "API_URL=https://api.test")
	env := environment(outer.Env)
	assert.Equal(t, "other /v1/models", get(nil, env.get("OPENAI_BASE_URL")+"/models").body)
	assert.Equal(t, "/v1/models", get(nil, env.get("ANTHROPIC_BASE_URL")+"/v1/models").body)
	assert.Equal(t, []string{"https://third.test", "https://api.test"}, []string{env.get("GOOGLE_GEMINI_BASE_URL"), env.get("API_URL")})

	inner := must(Wrap(t.Context(), impatient(t, "1/1h", "https://other.test"), outer.Env))
	defer func() { assert.NoError(t, inner.Close()) }()
	nested := environment(inner.Env).get("OPENAI_BASE_URL")
	assert.Equal(t, []int{200, 429}, statuses(nil, nested, nested), "the inner limit holds")
	assert.Equal(t, []int{200, 429}, statuses(nil, env.get("THR_URL"), env.get("THR_URL")), "the outer one counted it too")
}

// This test sends nothing.
func TestOnlyTheNamedProvidersDefaultIsReplaced(t *testing.T) {
	wrapper := newWorld(t).wrap(impatient(t, "1/s", "https://api.openai.com"))
	env := environment(wrapper.Env)
	assert.Equal(t, env.get("THR_URL")+"/v1", env.get("OPENAI_BASE_URL"))
	assert.Empty(t, env.get("ANTHROPIC_BASE_URL")+env.get("GOOGLE_GEMINI_BASE_URL"))
}

func TestAProxyInAClientsSettingsComesAfterThr(t *testing.T) {
	for file, client := range map[string]struct {
		settings string
		argv     []string
	}{
		".curlrc": {"# mine\r\n--proxy \"HOST\"\r\nproxy-user = me:secret\r\n", []string{"curl", "-fsS", "https://api.test/a"}},
		".wgetrc": {"https_proxy = http://HOST/\nproxy-user=me\nProxy_Password = secret", []string{"wget", "-qO-", "https://api.test/a"}},
	} {
		t.Run(file, func(t *testing.T) {
			w := newWorld(t)
			reached := w.serve("https://api.test", echoURI)
			w.write(file, strings.Replace(client.settings, "HOST", w.proxy.Listener.Addr().String(), 1))
			wrapper := must(Wrap(t.Context(), impatient(t, "1/1h", "https://api.test"), []string{"HOME=" + w.dir, "CURL_CA_BUNDLE=" + w.roots}))
			defer func() { assert.NoError(t, wrapper.Close()) }()
			require.NotNil(t, must(wrapper.upstream(must(url.Parse("https://api.test")))))
			assert.Equal(t, []string{"/a", ""}, []string{run(t, wrapper, client.argv...), run(t, wrapper, client.argv...)})
			assert.EqualValues(t, 1, reached.Load())
		})
	}
}

func TestAFolderOfRootsStillVouchesForOtherHosts(t *testing.T) {
	w := newWorld(t)
	w.serve("https://other.test", echoURI)
	wrapper := w.wrap(impatient(t, "1/s", "https://api.test"), "CURL_CA_BUNDLE=", "SSL_CERT_DIR=/no/such:"+w.dir)
	assert.Equal(t, "/a", run(t, wrapper, "curl", "-fsS", "https://other.test/a"))
}

func TestAnotherUserCanReadTheBundlesAndNoPassword(t *testing.T) {
	wrapper := newWorld(t).wrap(impatient(t, "1/s", "https://api.test"))
	env := environment(wrapper.Env)
	othersMay := func(path string) os.FileMode { return must(os.Stat(path)).Mode().Perm() & 0o007 }
	assert.EqualValues(t, 1, othersMay(wrapper.dir))
	for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "WGETRC"} {
		assert.EqualValues(t, 4, othersMay(env.get(name)), name)
		assert.NotContains(t, string(must(os.ReadFile(env.get(name)))), must(url.Parse(env.get("https_proxy"))).User.String())
	}
	assert.Zero(t, othersMay(filepath.Join(env.get("CURL_HOME"), ".curlrc")))
}

func TestCookiesComeBackThroughTheProxy(t *testing.T) {
	handle := func(rw http.ResponseWriter, r *http.Request) {
		for _, cookie := range []string{"a=1; Path=/api", "b=2; Domain=api.test; Secure; path=/", "c=3; Path=/api/deep", "d=4; Path=/apiary"} {
			rw.Header().Add("Set-Cookie", cookie)
		}
		_, _ = io.WriteString(rw, r.Header.Get("Cookie"))
	}
	w := newWorld(t)
	w.serve("https://api.test", handle)
	wrapped := environment(w.wrap(impatient(t, "9/1h", "https://api.test/api")).Env).get("THR_URL")
	for _, base := range []string{wrapped, standIn(t, impatient(t, "9/1h", plain(t, handle)+"/api"), false)} {
		c := &http.Client{Jar: must(cookiejar.New(nil))}
		get(c, base+"/login")
		assert.Equal(t, "a=1; b=2", get(c, base+"/items").body)
		assert.Equal(t, "c=3; a=1; b=2", get(c, base+"/deep/er").body)
	}
}
