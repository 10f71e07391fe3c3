package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// configureCurl writes settings into dir that load the user's own, and then undo
// their exemptions from the proxy. They also keep the answer to CONNECT out of
// curl -i and -D, where a script would take it for the server's.
func (e *environment) configureCurl(dir string) error {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	settings := "suppress-connect-headers\n"
	places := [...][2]string{
		{"CURL_HOME", ".curlrc"}, {"XDG_CONFIG_HOME", "curlrc"}, {"XDG_CONFIG_HOME", ".curlrc"},
		{"HOME", ".curlrc"}, {"HOME", ".config/curlrc"}, {"APPDATA", "_curlrc"},
	}
	for _, place := range places {
		own := filepath.Join(e.get(place[0]), place[1])
		if _, err := os.Stat(own); err == nil && e.get(place[0]) != "" {
			settings += `config = "` + quote(own) + "\"\n" + `noproxy = "` + quote(e.either("no_proxy")) + "\"\n"
			break
		}
	}
	e.set("CURL_HOME", dir)
	return os.WriteFile(filepath.Join(dir, ".curlrc"), []byte(settings), 0o600)
}

// A wgetrc is the user's settings for wget.
type wgetrc []byte

func readWgetrc(env environment) wgetrc {
	settings, _ := os.ReadFile(cmp.Or(env.get("WGETRC"), filepath.Join(env.get("HOME"), ".wgetrc"))) // most users have none
	return settings
}

// roots returns the file of roots that the settings add to the system's.
func (rc wgetrc) roots(home string) (path string) {
	for line := range strings.Lines(string(rc)) {
		name, value, _ := strings.Cut(line, "=")
		if strings.EqualFold(strings.NewReplacer("_", "", "-", "").Replace(strings.TrimSpace(name)), "cacertificate") {
			if path = strings.TrimSpace(value); strings.HasPrefix(path, "~/") {
				path = home + path[1:]
			}
		}
	}
	return path
}

// configureWget gives wget the user's settings and then thr's, since the last
// setting counts and one file cannot load another. The file must stay open while
// the command runs: it may hold passwords, so where the system allows it has no
// name, and goes with thr even after kill -9.
func (e *environment) configureWget(dir string, own wgetrc, bundle string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "wgetrc-")
	if err != nil {
		return nil, err
	}
	path, open := file.Name(), fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd())
	if target, _ := os.Readlink(open); filepath.Base(target) == filepath.Base(path) {
		path, err = open, os.Remove(path)
	}
	e.set("WGETRC", path)
	// An empty no_proxy clears the list, and another adds to it.
	_, failed := fmt.Fprintf(file, "%s\nuse_proxy = on\nno_proxy =\nno_proxy = %s\nca_certificate = %s\n", own, e.get("no_proxy"), bundle)
	return file, errors.Join(err, failed)
}
