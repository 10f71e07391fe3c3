package cmd

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/pipe"
	"github.com/thr/thr/cmd/internal/process"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/filestore"
)

// Exit statuses, beside 0 and a single command's own.
const (
	statusWorkLeft   = 75
	statusSomeFailed = 123
	statusError      = 125
	statusCannotRun  = 126
	statusNotFound   = 127
	statusBrokenPipe = 128 + int(syscall.SIGPIPE)
)

// An exit is an error that chooses the status. It is silent without a cause.
type exit struct {
	status int
	signal syscall.Signal // if set, thr dies by it
	cause  error
}

func (e *exit) Error() string { return fmt.Sprint(e.cause) }
func (e *exit) Unwrap() error { return e.cause }

func quietStatus(status int) error { return &exit{status: status} }

func bySignal(sig syscall.Signal) error { return &exit{status: 128 + int(sig), signal: sig} }

func flagError(cmd *cobra.Command, err error) error {
	var invalid *pflag.InvalidValueError
	var unknown *pflag.NotExistError
	switch {
	case errors.As(err, &invalid):
		// pflag would quote the value, which may be a credential.
		return fmt.Errorf("--%s: %w", invalid.GetFlag().Name, invalid.Unwrap())
	case errors.As(err, &unknown) && strings.Contains(unknown.GetSpecifiedShortnames(), "/"):
		_, err := spec.Parse("-" + unknown.GetSpecifiedShortnames())
		return err
	}
	if unknown != nil {
		if hint := habits()[cmd.Name()+" "+unknown.GetSpecifiedName()]; hint != "" {
			return text.WithHint(err, hint)
		}
	}
	return text.WithHint(err, "see "+cmd.CommandPath()+" --help")
}

// habits maps flags that people bring from elsewhere to thr's own.
func habits() map[string]string {
	return map[string]string{
		"urls L": "redirects are followed by default", "urls o": "use --output-dir", "urls s": "use -q", "exec P": "use -j",
		"simulate json": "use --format json", "status name": "write thr status NAME", "reset name": "write thr reset NAME",
		"set name": "write thr set NAME SPEC", "rm name": "write thr rm NAME", "set total": "SPEC covers all keys; give each its own with --per-key",
	}
}

// conclude is the one place that turns an error into a message and a status.
func conclude(c *console.Console, err error) int {
	var chosen *exit
	var unstarted *process.StartError
	status := statusError
	switch {
	case err == nil:
		return 0
	case errors.Is(err, pipe.ErrBroken), errors.Is(err, syscall.EPIPE):
		return statusBrokenPipe
	case errors.As(err, &chosen):
		if chosen.signal != 0 {
			process.Raise(chosen.signal)
		}
		if status = chosen.status; chosen.cause == nil {
			return status
		}
	case errors.As(err, &unstarted) && unstarted.NotFound:
		status = statusNotFound
	case unstarted != nil:
		status = statusCannotRun
	}
	if status != statusWorkLeft || !c.Quiet {
		report(c, err)
	}
	return status
}

func report(c *console.Console, err error) {
	c.Say(strings.ReplaceAll(err.Error(), "\n", "; "))
	if hint := hintFor(err); hint != "" {
		c.Say("hint: " + hint)
	}
}

func hintFor(err error) string {
	switch h, hinted := errors.AsType[text.Hinter](err); {
	case hinted:
		return h.Hint()
	case errors.Is(err, filestore.ErrCreate):
		return "set THR_STORE to a folder that can be written"
	case errors.Is(err, throttle.ErrNoHolder):
		return "thr cannot tell when this work ends; run it under thr exec, urls or proxy"
	}
	return ""
}
