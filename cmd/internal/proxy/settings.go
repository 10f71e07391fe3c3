package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

// settings are the user's own for curl or wget.
type settings struct {
	path, text string
	// values holds them by name, in lower case and without dashes or underscores.
	values map[string]string
}

var settingLine = regexp.MustCompile(`(?m)^[ \t]*([\w-]+)[ \t=:]+"?(.*?)"?\s*$`)

// Where curl and wget look for settings. Each path starts with the name of a variable.
const (
	curlPaths = "CURL_HOME/.curlrc XDG_CONFIG_HOME/curlrc XDG_CONFIG_HOME/.curlrc HOME/.curlrc HOME/.config/curlrc APPDATA/_curlrc"
	wgetPaths = "WGETRC HOME/.wgetrc"
)

// readSettings reads the first of the files that exists. Most users have none.
func (e environment) readSettings(paths string) settings {
	for path := range strings.FieldsSeq(paths) {
		variable, rest, _ := strings.Cut(path, "/")
		path = filepath.Join(e.get(variable), rest)
		text, err := os.ReadFile(path)
		if err != nil || e.get(variable) == "" {
			continue
		}
		s := settings{path, string(text), map[string]string{}}
		for _, line := range settingLine.FindAllStringSubmatch(s.text, -1) {
			s.values[strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(line[1]))] = line[2]
		}
		return s
	}
	return settings{}
}

// proxy returns the proxy that the settings name, in curl's words or wget's.
func (s settings) proxy() httpproxy.Config {
	v := s.values
	address := func(own string) string {
		own = cmp.Or(own, v["proxy"], v["x"])
		if !strings.Contains(own, "://") {
			own = "http://" + own
		}
		u, err := url.Parse(own)
		if err != nil || u.Host == "" || v["useproxy"] == "off" {
			return ""
		}
		if user, password, _ := strings.Cut(v["proxyuser"], ":"); user != "" {
			u.User = url.UserPassword(user, cmp.Or(password, v["proxypassword"]))
		}
		return u.String()
	}
	return httpproxy.Config{HTTPProxy: address(v["httpproxy"]), HTTPSProxy: address(v["httpsproxy"]), NoProxy: v["noproxy"]}
}

// roots returns the file of roots that wget's settings add to the system's.
func (s settings) roots(home string) string {
	if inHome, ok := strings.CutPrefix(s.values["cacertificate"], "~/"); ok {
		return filepath.Join(home, inHome)
	}
	return s.values["cacertificate"]
}

// configureCurl writes settings into dir that load the user's own, and then put thr in
// place of their proxy. They also keep the answer to CONNECT out of curl -i and -D,
// where a script would take it for the server's.
func (e *environment) configureCurl(dir string, own settings, proxy *url.URL) error {
	e.set("CURL_HOME", dir)
	text := "suppress-connect-headers\n"
	if own.path != "" {
		text += fmt.Sprintf("config = %q\nproxy = %q\nproxy-user = %q\nnoproxy = %q\n", own.path, proxy, proxy.User, e.either("no_proxy"))
	}
	return os.WriteFile(filepath.Join(dir, ".curlrc"), []byte(text), 0o600)
}

// configureWget gives wget the user's settings and then thr's, since the last
// setting counts and one file cannot load another. A file that it returns must stay
// open while the command runs: it holds passwords, so where the system allows it has no
// name, and goes with thr even after kill -9.
func (e *environment) configureWget(dir string, own settings, proxy *url.URL, bundle string) (*os.File, error) {
	// An empty no_proxy clears the list, and another adds to it.
	text := fmt.Sprintf("use_proxy = on\nno_proxy =\nno_proxy = %s\nca_certificate = %s\n", e.get("no_proxy"), bundle)
	path := filepath.Join(dir, "wgetrc")
	e.set("WGETRC", path)
	if own.path == "" {
		return nil, writePublic(path, []byte(text))
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	open := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd())
	if target, _ := os.Readlink(open); filepath.Base(target) == "wgetrc" {
		e.set("WGETRC", open)
		err = os.Remove(path)
	}
	password, _ := proxy.User.Password()
	_, failed := fmt.Fprintf(file, "%s\n%shttp_proxy = %s\nhttps_proxy = %[3]s\nproxy_user = thr\nproxy_password = %s\n", own.text, text, proxy, password)
	return file, errors.Join(err, failed)
}
