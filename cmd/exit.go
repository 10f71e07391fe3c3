package cmd

import (
	"cmp"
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
	hint := "see " + cmd.CommandPath() + " --help"
	if unknown != nil {
		name := unknown.GetSpecifiedName()
		hint = cmp.Or(flagHints[cmd.Name()+" "+name], flagHints[name], hint)
	}
	return text.WithHint(err, hint)
}

// flagHints give the way round a flag that people expect and thr lacks, in one command or in all.
var flagHints = map[string]string{
	"urls L":              "redirects are followed by default",
	"urls o":              "use --output-dir, where thr names the files; --json says which file each item got",
	"urls O":              "use --output-dir",
	"urls output":         "use --output-dir, where thr names the files; --json says which file each item got",
	"urls s":              "use -q",
	"urls k":              "write --insecure",
	"proxy k":             "write --insecure",
	"wait skip":           "it would exit 0 without a slot; use thr exec --skip -- COMMAND, or thr wait --no-wait -q",
	"exec P":              "use -j",
	"simulate json":       "use --format json",
	"simulate compare":    "-m sliding,bucket compares modes; to compare specs, run thr simulate --summary for each",
	"set name":            "write thr set NAME SPEC",
	"set total":           "SPEC covers all keys; give each its own with --per-key",
	"name":                "write the name as an argument, as in thr status NAME",
	"priority":            "there are no priorities; give the less urgent callers --reserve 20% or --yield-at warning",
	"token-command":       refreshHint,
	"refresh":             refreshHint,
	"refresh-token":       refreshHint,
	"encoding":            "convert the input to UTF-8 first, as with iconv -f WINDOWS-1252 -t UTF-8",
	"pressure-thresholds": "it changes the budget for every caller, so give it to thr set NAME SPEC",
	"pressure-sample":     "it changes the budget for every caller, so give it to thr set NAME SPEC",
}

const refreshHint = "thr renews no tokens; keep the header in a file, and thr urls -H @FILE reads it again when it changes"

// conclude is the one place that turns an error into a message and a status.
func conclude(c *console.Console, err error) int {
	var chosen *exit
	var unstarted *process.StartError
	status := statusError
	switch {
	case err == nil:
		return 0
	case pipe.IsBroken(err):
		return statusBrokenPipe
	case errors.As(err, &chosen):
		if chosen.signal != 0 {
			process.Raise(chosen.signal)
		}
		status = chosen.status
		if chosen.cause == nil {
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
	case errors.Is(err, filestore.ErrDenied):
		return "users share a store through a setgid folder that is open to their group, as made by install -d -m 2770 -g GROUP DIR"
	case errors.Is(err, throttle.ErrNoHolder):
		return "thr cannot tell when this work ends; run it under thr exec, urls or proxy"
	}
	return ""
}
