//go:build linux

// Package rig builds thr and starts the loopback servers that the benchmark
// and the stress tool run it against.
package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const module = "github.com/thr/thr"

// A MissingError names a program that is not installed.
type MissingError struct{ Program string }

func (e *MissingError) Error() string { return e.Program + " is not installed" }

// Find returns the path of a program. Debian keeps servers off a user's PATH.
func Find(program string) (string, error) {
	for _, name := range []string{program, filepath.Join("/usr/sbin", program)} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", &MissingError{program}
}

// Command returns a command that ends with ctx or with this process. Its home
// is dir, and it inherits no THR_ or proxy settings.
func Command(ctx context.Context, dir string, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir, "LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// Checkout returns the folder of thr's source.
func Checkout(ctx context.Context) (string, error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", fmt.Errorf("find thr's source (run this with go -C cmd/thrbench): %w", err)
	}
	return strings.TrimSpace(string(root)), nil
}

// Build compiles packages, given relative to the folder from, into dir, as a
// release would: static, with paths trimmed, and stripped.
func Build(ctx context.Context, dir, from, packages string) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s -w", "-o", dir+"/", packages)
	cmd.Dir = from
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", packages, err, out)
	}
	return nil
}

// Thr returns the path of the thr to run: given, or else one built into dir.
func Thr(ctx context.Context, dir, given string) (string, error) {
	if given != "" {
		return filepath.Abs(given)
	}
	checkout, err := Checkout(ctx)
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "thr"), Build(ctx, dir, checkout, ".")
}

// Sleep waits for d, and reports whether ctx is still alive.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Interruptible returns a context that a signal ends, so that there is time to clean up.
func Interruptible() (context.Context, context.CancelFunc) {
	// A closed output must not kill us first. Children would inherit signal.Ignore.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}
