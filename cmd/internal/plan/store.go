package plan

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9/logging"

	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/filestore"
	"github.com/thr/thr/throttle/redisstore"
)

// OpenStore returns the store at a folder or a URL. The default is THR_STORE,
// or else the user's state folder.
func OpenStore(location string) (throttle.Store, error) {
	if location == "" {
		location = os.Getenv("THR_STORE")
	}
	var err error
	switch {
	case looksLikeServer(location):
		return nil, text.WithHint(errors.New("--store: it looks like a server, but is no URL"), "write redis://HOST:PORT, or for a folder start with ./")
	case isURL(location):
		logging.Disable() // its errors come back to us
		return redisstore.Open(location)
	case strings.HasPrefix(location, "~/"):
		location, err = atHome(location[2:]) // neither cron nor --store=~/x expands it
	case location == "":
		location, err = stateFolder()
	}
	if err != nil {
		return nil, text.WithHint(fmt.Errorf("find the store: %w", err), "set THR_STORE to a folder")
	}
	return filestore.New(location), nil
}

func isURL(location string) bool {
	scheme, _, found := strings.Cut(location, "://")
	return found && !strings.ContainsAny(scheme, `/\`)
}

// looksLikeServer catches a mistyped URL, which would give each machine a full
// quota of its own, in a folder named after the password.
func looksLikeServer(location string) bool {
	if isURL(location) || strings.HasPrefix(location, ".") || filepath.IsAbs(location) {
		return false
	}
	afterScheme := strings.ToLower(location)
	for _, scheme := range [...]string{"rediss", "redis", "valkeys", "valkey"} {
		if rest, found := strings.CutPrefix(afterScheme, scheme); found && (strings.HasPrefix(rest, "//") || strings.IndexAny(rest, ":;") == 0) {
			return true
		}
	}
	user, address, hasUser := strings.Cut(location, "@")
	if !hasUser {
		address = location
	}
	host, port, err := net.SplitHostPort(address)
	_, portErr := strconv.Atoi(strings.Split(port, "/")[0])
	return hasUser && strings.Contains(user, ":") || err == nil && portErr == nil && !strings.ContainsAny(host, `/\`)
}

// stateFolder falls back on the folder that systemd gives a service, where the usual one cannot be written.
func stateFolder() (dir string, err error) {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		dir = filepath.Join(state, "thr")
	} else {
		dir, err = atHome(".local/state/thr")
	}
	if service := filepath.SplitList(os.Getenv("STATE_DIRECTORY")); len(service) > 0 && (err != nil || !writable(dir)) {
		dir, err = filepath.Join(service[0], "thr"), nil
	}
	return dir, err
}

func atHome(dir string) (string, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		account, lookupErr := user.Current()
		if lookupErr != nil || account.HomeDir == "" {
			return "", err
		}
		home = account.HomeDir
	}
	return filepath.Join(home, dir), nil
}

// writable reports whether files can be made in dir, or in its nearest parent that exists.
func writable(dir string) bool {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		probe, err := os.CreateTemp(dir, ".thr-")
		if err == nil {
			return errors.Join(probe.Close(), os.Remove(probe.Name())) == nil
		}
		if !errors.Is(err, os.ErrNotExist) {
			break
		}
	}
	return false
}
