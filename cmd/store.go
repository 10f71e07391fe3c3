package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9/logging"

	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/filestore"
	"github.com/thr/thr/throttle/redisstore"
)

// namedKeep is how long an unused named budget remembers its limit.
const namedKeep = 90 * spec.Day

// mistypedServer matches "redis:/host", "host:6379" and "user:password@host". Taken
// for a folder, each would give every machine a full quota of its own.
const mistypedServer = `(?i)^(?:(?:redis|valkey)s?(?://|[:;])|[^@]*:[^@]*@|(?:[^@]*@)?[^/\\]*:\d+(?:/|$))`

// openStore returns the store at a folder or a URL. The default is THR_STORE, or else the user's state folder.
// It stays open until thr exits.
func (c *command) openStore() (throttle.Store, error) {
	location := cmp.Or(c.location, os.Getenv("THR_STORE"))
	scheme, _, hasScheme := strings.Cut(location, "://")
	var err error
	switch {
	case hasScheme && !strings.ContainsAny(scheme, `/\`):
		logging.Disable() // the client returns its errors too
		return redisstore.Open(location)
	case location == "":
		location, err = stateFolder()
	case strings.HasPrefix(location, "~/"):
		location, err = atHome(location[2:]) // neither cron nor --store=~/x expands it
	case location[0] != '.' && !filepath.IsAbs(location) && regexp.MustCompile(mistypedServer).MatchString(location):
		return nil, text.WithHint(errors.New("--store: it looks like a server, but is no URL"), "write redis://HOST:PORT, or for a folder start with ./")
	}
	if err != nil {
		return nil, text.WithHint(fmt.Errorf("find the store: %w", err), "set THR_STORE to a folder")
	}
	return filestore.New(location), nil
}

// openBudget puts the named budget in use.
func (c *command) openBudget(name string) error {
	store, err := c.openStore()
	c.useBudget(store, name)
	return err
}

func (c *command) useBudget(store throttle.Store, name string) {
	c.budget = &throttle.Budget{Store: store, Name: name, Label: text.Label, Warn: c.Note}
}

// onBudget returns what runs a command whose first argument names its budget.
func (c *command) onBudget(run func() error) func([]string) error {
	return func(args []string) error {
		if _, err := parseName(args[0]); err != nil {
			return fmt.Errorf("NAME: %w", err)
		}
		if err := c.openBudget(args[0]); err != nil {
			return err
		}
		return run()
	}
}

// noteIfNew keeps a mistyped name from passing unseen, in a command that may come before first use.
func (c *command) noteIfNew() {
	if _, err := c.budget.Policy(c.Context()); errors.Is(err, throttle.ErrNoBudget) {
		c.Note(fmt.Sprintf("budget %q is new in %s", c.budget.Name, c.budget.Store))
	}
}

// riskOf says how a store's settings can lose spending, if they can.
func (c *command) riskOf(store throttle.Store) string {
	if server, isServer := store.(*redisstore.Store); isServer {
		if risk := server.Risk(c.Context()); risk != "" {
			return "the store can lose spending: " + risk
		}
	}
	return ""
}

// explainBudget names the budget in an error that says it is missing or has no limit.
func (c *command) explainBudget(err error) error {
	switch b := c.budget; {
	case b == nil:
	case errors.Is(err, throttle.ErrNoBudget):
		return text.WithHint(fmt.Errorf("no budget %q in %s", b.Name, b.Store), "thr status lists the budgets; thr set NAME SPEC makes one")
	case errors.Is(err, throttle.ErrNoKey):
		return text.WithHint(fmt.Errorf("budget %q has nothing on record for that key", b.Name), "thr status shows its busiest keys")
	case errors.Is(err, throttle.ErrNoLimit):
		return text.WithHint(fmt.Errorf("budget %q has no spec on record", b.Name), "give one, such as 60/1m")
	}
	return err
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
