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
	// operands is how many other arguments may come before the option.
	operands int
	// valued are the short options whose value is the next argument.
	valued string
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
		return interpreter{letters: "c", valued: "oO"}, true
	case "fish", "nu", "python", "pypy":
		return interpreter{letters: "c", words: []string{"--command"}, attached: true, valued: "WX"}, true
	case "su", "runuser", "flock", "script":
		return interpreter{letters: "c", words: []string{"--command"}, attached: true, operands: 1, valued: "sgGuwE"}, true
	case "env":
		return interpreter{letters: "S", words: []string{"--split-string"}, attached: true, valued: "uC"}, true
	case "perl", "ruby", "lua", "rscript", "osascript":
		return interpreter{letters: "eE", attached: true, repeats: true, valued: "Irl"}, true
	case "node", "nodejs", "bun", "deno":
		return interpreter{letters: "ep", words: []string{"--eval", "--print", "eval"}, repeats: true, valued: "r"}, true
	case "php":
		return interpreter{letters: "r", attached: true, valued: "dc"}, true
	case "pwsh", "powershell", "cmd":
		return interpreter{words: []string{"-c", "-command", "/c", "/k"}, joins: true}, true
	case "awk", "gawk", "mawk":
		return interpreter{bare: true, valued: "Fv"}, true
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

// takesValue reports whether the argument after option belongs to it. A long
// option is taken to, which can only make more count as code.
func (in interpreter) takesValue(option string) bool {
	if len(option) < 2 || option == "--" || !strings.ContainsAny(option[:1], "-+") {
		return false
	}
	return option[1] == '-' && !strings.Contains(option, "=") || in.joins || strings.ContainsAny(option[len(option)-1:], in.valued)
}

// namesScript reports whether option makes the interpreter run a file or a module.
func (in interpreter) namesScript(option string) bool {
	if in.bare {
		return strings.HasPrefix(option, "-f") || strings.HasPrefix(option, "--file")
	}
	return option == "-m" && in.attached && in.operands == 0 || in.joins && strings.EqualFold(option, "-file")
}

// code returns the arguments after argv[at] that the interpreter runs as code.
// An index past the end stands for an argument that is appended.
func (in interpreter) code(argv []string, at int) (indexes []int) {
	expected, operands := in.bare, 0
	for i := at + 1; i < len(argv); i++ {
		arg, previous := argv[i], argv[i-1]
		holds, announces := in.option(arg)
		_, announced := in.option(previous)
		switch {
		case holds, in.joins && expected:
			indexes = append(indexes, i)
		case announces:
			expected = true
		case in.namesScript(arg):
			return indexes
		case strings.HasPrefix(arg, "-") && (!expected || !strings.ContainsAny(arg, " ;({")) || strings.HasPrefix(arg, "+"):
		case !expected && in.takesValue(previous):
		case expected && in.takesValue(previous) && previous[1] != '-' && (!announced || !in.attached && !in.repeats):
			// a value before the code, as in bash -co pipefail
		case expected:
			if indexes, expected = append(indexes, i), false; !in.repeats {
				return indexes
			}
		case operands == in.operands:
			return indexes // a script or a command, whose arguments are data
		default:
			operands++
		}
	}
	if expected {
		indexes = append(indexes, len(argv))
	}
	return indexes
}

// launches reports whether program runs another that its arguments name.
func launches(program string) bool {
	return slices.Contains([]string{"env", "timeout", "nice", "ionice", "nohup", "time", "stdbuf", "sudo", "flock"}, kindOf(program))
}

// mayRun reports whether argv[i] may be a program. Names that are also common
// words count only first, or after a launcher.
func mayRun(argv []string, i int) bool {
	common := slices.Contains([]string{"awk", "cmd", "script", "env", "su", "nu"}, kindOf(argv[i]))
	return i == 0 || argv[i-1] != "--name" && (!common || launches(argv[0]))
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// Name returns what a default budget is named after: the program, or for an
// interpreter its script. Wrappers such as env and timeout are passed over.
func Name(argv []string) string {
	if launches(argv[0]) {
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
