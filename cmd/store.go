package cmd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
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

// namedKeep is how long an unused named budget remembers its spec.
const namedKeep = 90 * spec.Day

// storeFlag says where budgets live.
type storeFlag struct{ location string }

func (f *storeFlag) bind(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.location, "store", "",
		"where budgets live: a `DIR` or a redis:// URL (THR_STORE; default $XDG_STATE_HOME/thr, else ~/.local/state/thr)")
}

func (f *storeFlag) open(cmd *cobra.Command) (throttle.Store, error) {
	if err := fromEnv(cmd.Flags(), "store"); err != nil {
		return nil, err
	}
	switch state := os.Getenv("XDG_STATE_HOME"); {
	case redisstore.IsURL(f.location):
		logging.Disable() // its errors come back to us
		return redisstore.Open(f.location)
	case looksLikeServer(f.location):
		return nil, withHint(errors.New("--store: it looks like a server, but is no URL"), "write redis://HOST:PORT, or for a folder start with ./")
	case strings.HasPrefix(f.location, "~/"):
		return storeAtHome(f.location[2:]) // neither cron nor --store=~/x expands it
	case f.location != "":
		return filestore.New(f.location), nil
	case cmd.Flags().Changed("store"):
		return nil, errors.New("--store: it is empty")
	case filepath.IsAbs(state):
		return filestore.New(filepath.Join(state, "thr")), nil
	}
	return storeAtHome(".local/state/thr")
}

// looksLikeServer catches a slip that would give each machine a full quota of its own.
func looksLikeServer(location string) bool {
	host, port, err := net.SplitHostPort(location)
	_, portErr := strconv.Atoi(strings.Split(port, "/")[0])
	return strings.HasPrefix(location, "redis:") || strings.HasPrefix(location, "rediss:") ||
		err == nil && portErr == nil && !strings.ContainsAny(host, `/\`)
}

func storeAtHome(dir string) (throttle.Store, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, withHint(fmt.Errorf("find the store: %w", err), "set THR_STORE to a folder")
	}
	return filestore.New(filepath.Join(home, dir)), nil
}

func storedBudget(c *console.Console, store throttle.Store, name string) *throttle.Budget {
	return &throttle.Budget{Store: store, Name: name, Label: text.Redact, Warn: c.Note}
}

// withBudget runs a command that is about one named budget.
func (f *storeFlag) withBudget(cmd *cobra.Command, c *console.Console, name string, use func(context.Context, *throttle.Budget) error) error {
	if _, err := parseName(name); err != nil {
		return fmt.Errorf("NAME: %w", err)
	}
	store, err := f.open(cmd)
	if err != nil {
		return err
	}
	b := storedBudget(c, store, name)
	return errors.Join(explainMissing(b, use(cmd.Context(), b)), store.Close())
}

func explainMissing(b *throttle.Budget, err error) error {
	if errors.Is(err, throttle.ErrNoBudget) {
		return withHint(fmt.Errorf("no budget %q in %s", b.Name, b.Store), "thr status lists the budgets; a new one starts when it is first given a SPEC")
	}
	return err
}
