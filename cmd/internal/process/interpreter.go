package process

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// An interpreter is a program that can run an argument as code.
type interpreter struct {
	// letters are the short options that bring code, and words the others.
	letters string
	words   []string
	// attached means that code may follow its letter in the same argument.
	attached bool
	// repeats means that more code options may follow the first.
	repeats bool
	// joins means that all that follows the option is code.
	joins bool
	// wraps means that other arguments may come before the option.
	wraps bool
	// bare means that the first argument is code, unless -f names a file.
	bare bool
}

// kindOf reduces "/usr/bin/python3.12" to "python".
func kindOf(program string) string {
	return strings.TrimRight(strings.TrimSuffix(strings.ToLower(filepath.Base(program)), ".exe"), "0123456789.")
}

func interpreterOf(program string) (in interpreter, known bool) {
	switch kindOf(program) {
	case "sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "yash", "csh", "tcsh":
		return interpreter{letters: "c"}, true
	case "fish", "nu", "python", "pypy":
		return interpreter{letters: "c", words: []string{"--command"}, attached: true}, true
	case "su", "runuser", "flock", "script":
		return interpreter{letters: "c", words: []string{"--command"}, attached: true, wraps: true}, true
	case "env":
		return interpreter{letters: "S", words: []string{"--split-string"}, attached: true}, true
	case "perl", "ruby", "lua", "rscript", "osascript":
		return interpreter{letters: "eE", attached: true, repeats: true}, true
	case "node", "nodejs", "bun", "deno":
		return interpreter{letters: "ep", words: []string{"--eval", "--print", "eval"}, repeats: true}, true
	case "php":
		return interpreter{letters: "r", attached: true}, true
	case "pwsh", "powershell", "cmd":
		return interpreter{words: []string{"-c", "-command", "/c", "/k"}, joins: true}, true
	case "awk", "gawk", "mawk":
		return interpreter{bare: true}, true
	}
	return interpreter{}, false
}

// option reports whether arg holds code, or says that a later argument does.
func (in interpreter) option(arg string) (holds, announces bool) {
	if word, _, joined := strings.Cut(arg, "="); slices.Contains(in.words, strings.ToLower(word)) {
		return joined, !joined
	}
	cluster, isOption := strings.CutPrefix(arg, "-")
	rest := strings.TrimLeft(cluster, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789")
	if !isOption || !strings.ContainsAny(cluster[:len(cluster)-len(rest)], in.letters) {
		return false, false
	}
	if !in.attached || rest == "" && strings.ContainsAny(cluster[len(cluster)-1:], in.letters) {
		return false, true
	}
	return true, false
}

// code returns the arguments after argv[at] that the interpreter runs as code.
// An index past the end stands for an argument that is appended.
func (in interpreter) code(argv []string, at int) (indexes []int) {
	expected := in.bare
	for i := at + 1; i < len(argv); i++ {
		arg, previous := argv[i], argv[i-1]
		afterOption := i > at+1 && strings.HasPrefix(previous, "-") && previous != "--"
		holds, announces := in.option(arg)
		switch {
		case in.joins && expected:
			indexes = append(indexes, i)
		case holds:
			indexes = append(indexes, i)
		case announces:
			expected = true
		case in.bare && arg == "-f", !expected && arg == "-m":
			return indexes
		case strings.HasPrefix(arg, "-") && (!expected || !strings.ContainsAny(arg, " ;({")) || strings.HasPrefix(arg, "+"):
		case expected && afterOption && (strings.HasSuffix(strings.ToLower(previous), "o") || in.bare && len(previous) == 2):
			// an option's value, as in bash -co pipefail
		case expected:
			if indexes, expected = append(indexes, i), false; !in.repeats {
				return indexes
			}
		case !in.wraps && (!afterOption || isFile(arg) && !strings.Contains(previous, "file") && previous != "-r"):
			return indexes // a script, whose arguments are data
		}
	}
	if expected {
		indexes = append(indexes, len(argv))
	}
	return indexes
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// Name returns what a default budget is named after: the program, or for an
// interpreter its script. Wrappers such as env and timeout are passed over.
func Name(argv []string) string {
	if slices.Contains([]string{"env", "timeout", "nice", "ionice", "nohup", "time", "stdbuf", "sudo", "flock"}, kindOf(argv[0])) {
		for i, arg := range argv[1:] {
			if _, err := exec.LookPath(arg); err == nil {
				return Name(argv[1+i:])
			}
		}
	}
	name := argv[0]
	if in, known := interpreterOf(name); known && len(in.code(argv, 0)) == 0 {
		// A module stands in for a script, and its arguments must not.
		if i := slices.IndexFunc(argv[1:], func(arg string) bool { return isFile(arg) || arg == "-m" }) + 1; i > 0 {
			name = argv[i]
			if name == "-m" {
				name = argv[min(i+1, len(argv)-1)]
			}
		}
	}
	return filepath.Base(name)
}
