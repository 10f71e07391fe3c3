// Package process runs commands: one in thr's place, or many as jobs.
package process

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/thr/thr/spec"
)

// A StartError means that a command cannot be run.
type StartError struct {
	Name     string
	Err      error
	NotFound bool
}

func (e *StartError) Error() string { return fmt.Sprintf("run %s: %v", e.Name, e.Err) }
func (e *StartError) Unwrap() error { return e.Err }

// Hint recognises the usual slips.
func (e *StartError) Hint() string {
	if _, err := spec.Parse(e.Name); err == nil && e.NotFound {
		return "join windows with a comma and no space, as in 60/1m,600/1h"
	}
	if strings.Contains(e.Name, " ") {
		return "no shell is involved: leave out the quotes, or use " + shellCommand
	}
	if _, err := os.Stat(e.Name); err == nil && e.NotFound || errors.Is(e.Err, exec.ErrDot) {
		return fmt.Sprintf("write .%[1]c%[2]s to run it; exec --each reads items from < %[2]s", os.PathSeparator, e.Name)
	}
	return ""
}

func startError(name string, err error) *StartError {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return &StartError{name, errors.New("command not found"), true}
	}
	// The wrappers would only repeat the name.
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return &StartError{Name: name, Err: err}
}

// Find returns the path of a command that can be run, so that a bad one is
// known before a slot is spent on it.
func Find(name string) (string, error) {
	path, err := exec.LookPath(name)
	if _, hasPath := os.LookupEnv("PATH"); !hasPath && !strings.Contains(name, "/") {
		// With no PATH, look where execvp does, as timeout and env do.
		for _, dir := range [...]string{"/bin/", "/usr/bin/"} {
			if err != nil {
				path, err = exec.LookPath(dir + name)
			}
		}
	}
	if err == nil && runtime.GOOS != "windows" {
		err = checkScript(path)
	}
	if err != nil {
		return "", startError(name, err)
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
	if err := f.Close(); err != nil || bytes.IndexByte(start[:n], 0) >= 0 && !bytes.HasPrefix(start, []byte("#!")) {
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
