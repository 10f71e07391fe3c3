package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/filestore"
	"github.com/thr/thr/throttle/redisstore"
)

// namedKeep is how long an unused named budget remembers its limit.
const namedKeep = 90 * spec.Day

// storeFlag says where budgets live.
type storeFlag struct{ location string }

func (f *storeFlag) bind(cmd *cobra.Command) {
	cmd.Flags().Var(parsed(&f.location, parseName, ""), "store", "where budgets live: a `DIR` or a redis:// URL (THR_STORE; default ~/.local/state/thr)")
}

// mistypedServer matches "redis:/host", "host:6379" and "user:password@host". Taken
// for a folder, each would give every machine a full quota of its own.
const mistypedServer = `(?i)^(?:(?:redis|valkey)s?(?://|[:;])|[^@]*:[^@]*@|(?:[^@]*@)?[^/\\]*:\d+(?:/|$))`

// open returns the store at a folder or a URL. The default is THR_STORE, or else the user's state folder.
func (f *storeFlag) open() (throttle.Store, error) {
	location := cmp.Or(f.location, os.Getenv("THR_STORE"))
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

// onBudget makes cmd call use with the budget that its first argument names.
func onBudget(cmd *cobra.Command, c *console.Console, use func(context.Context, *throttle.Budget) error) *cobra.Command {
	var flag storeFlag
	flag.bind(cmd)
	cmd.ValidArgsFunction = flag.completeName
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name, err := parseName(args[0])
		if err != nil {
			return fmt.Errorf("NAME: %w", err)
		}
		store, err := flag.open()
		if err != nil {
			return err
		}
		b := newBudget(store, name, c)
		return errors.Join(explainBudget(b, use(cmd.Context(), b)), store.Close())
	}
	return cmd
}

func newBudget(store throttle.Store, name string, c *console.Console) *throttle.Budget {
	return &throttle.Budget{Store: store, Name: name, Label: text.Label, Warn: c.Note}
}

// riskOf says how a store's settings can lose spending, if they can.
func riskOf(ctx context.Context, store throttle.Store) string {
	if server, isServer := store.(*redisstore.Store); isServer {
		if risk := server.Risk(ctx); risk != "" {
			return "the store can lose spending: " + risk
		}
	}
	return ""
}

// explainBudget names the budget in an error that says it is missing or has no limit.
func explainBudget(b *throttle.Budget, err error) error {
	switch {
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
