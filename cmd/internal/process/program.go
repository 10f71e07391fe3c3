// Package process runs commands: one in thr's place, or many as jobs.
package process

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// A StartError means that a command cannot be run.
type StartError struct {
	Name     string
	Err      error
	NotFound bool
}

func (e *StartError) Error() string { return fmt.Sprintf("run %s: %v", e.Name, e.Err) }
func (e *StartError) Unwrap() error { return e.Err }

func startError(name string, err error) *StartError {
	var failed *fs.PathError
	if errors.As(err, &failed) {
		err = failed.Err
	}
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return &StartError{name, errors.New("command not found"), true}
	}
	var lookup *exec.Error
	if errors.As(err, &lookup) {
		err = lookup.Err
	}
	return &StartError{Name: name, Err: err}
}

// Find returns the path of a command that can be run, so that a bad one is
// known before a slot is spent on it.
func Find(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", startError(name, err)
	}
	if err := checkScript(path); err != nil {
		return "", &StartError{Name: name, Err: err}
	}
	return path, nil
}

// checkScript finds the faults of a script that only running it would show.
func checkScript(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return nil //nolint:nilerr // a program may be executable without being readable
	}
	start := make([]byte, 256)
	n, _ := f.Read(start)
	if err := f.Close(); err != nil || runtime.GOOS == "windows" || bytes.IndexByte(start[:n], 0) >= 0 && !bytes.HasPrefix(start, []byte("#!")) {
		return err
	}
	line, _, _ := strings.Cut(string(start[:n]), "\n")
	interpreter, isScript := strings.CutPrefix(line, "#!")
	words := strings.Fields(interpreter)
	if !isScript || len(words) == 0 {
		return errors.New("the script does not start with a #! line")
	}
	if len(words) == 1 && strings.HasSuffix(line, "\r") {
		return errors.New("the script has Windows line endings")
	}
	if _, err := os.Stat(words[0]); err != nil {
		return fmt.Errorf("its interpreter %s is missing", words[0])
	}
	return nil
}

// kindOf reduces "/usr/bin/python3.12" to "python".
func kindOf(program string) string {
	return strings.TrimRight(strings.TrimSuffix(strings.ToLower(filepath.Base(program)), ".exe"), "0123456789.")
}

// takesCode reports whether option makes the interpreter run an argument as
// code. known is false if program is no interpreter.
func takesCode(program, option string) (code, known bool) {
	short := func(letters string) bool {
		return len(option) > 1 && option[0] == '-' && option[1] != '-' && strings.ContainsAny(option, letters) && len(option) <= 6
	}
	switch kindOf(program) {
	case "sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "yash", "csh", "tcsh", "fish", "nu", "su", "runuser", "python", "pypy":
		return short("c") || option == "--command", true
	case "perl", "ruby", "lua", "rscript", "osascript":
		return short("eE"), true
	case "node", "nodejs", "bun", "deno":
		return short("ep") || option == "--eval" || option == "--print" || option == "eval", true
	case "php":
		return short("r"), true
	case "pwsh", "powershell", "cmd":
		return slices.Contains([]string{"-c", "-command", "/c", "/k"}, strings.ToLower(option)), true
	}
	return false, false
}

// Name returns what a default budget is named after: the program, or for an
// interpreter its script.
func Name(argv []string) string {
	script := ""
	if _, interprets := takesCode(argv[0], ""); interprets {
		for _, arg := range argv[1:] {
			if code, _ := takesCode(argv[0], arg); code && script == "" {
				break
			}
			if strings.HasPrefix(arg, "-") {
				continue
			}
			if info, err := os.Stat(arg); err == nil && !info.IsDir() {
				return filepath.Base(arg)
			}
			if script == "" {
				script = arg
			}
			// A module stands in for a script, and its arguments must not.
			if slices.Contains(argv, "-m") {
				break
			}
		}
	}
	if script == "" || strings.ContainsAny(script, " :=@") {
		script = argv[0]
	}
	return filepath.Base(script)
}
