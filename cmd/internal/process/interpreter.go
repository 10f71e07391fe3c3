package process

import (
	"cmp"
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
	// awk means that awkCode reads the arguments.
	awk bool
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
	case "awk", "gawk", "mawk", "nawk", "goawk", "original-awk":
		return interpreter{awk: true}, true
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
	return option == "-m" && in.attached && in.operands == 0 || in.joins && strings.EqualFold(option, "-file")
}

// code returns the arguments after argv[at] that the interpreter runs as code.
// An index past the end stands for an argument that is appended.
func (in interpreter) code(argv []string, at int) (indexes []int) {
	if in.awk {
		return awkCode(argv, at)
	}
	expected, operands := false, 0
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
	passesOn := slices.Contains([]string{"xargs", "parallel", "busybox", "setsid", "doas", "chroot", "watch", "docker", "podman", "kubectl", "thr"}, kindOf(argv[0]))
	return i == 0 || argv[i-1] != "--name" && (!common || launches(argv[0]) || passesOn)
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
	if in, known := interpreterOf(argv[0]); known && len(in.code(argv, 0)) == 0 {
		return filepath.Base(in.script(argv))
	}
	return filepath.Base(argv[0])
}

// script returns the file or module that an interpreter runs. Only the first
// operand can be that: a later file is data, and a budget for each would limit
// nothing. In doubt it is the interpreter itself.
func (in interpreter) script(argv []string) string {
	python := kindOf(argv[0]) == "python" || kindOf(argv[0]) == "pypy"
	for i := 1; i < len(argv); i++ {
		arg, previous := argv[i], argv[i-1]
		options, module, hasModule := strings.Cut(arg, "m")
		switch isOption := len(arg) > 1 && strings.ContainsAny(arg[:1], "-+"); {
		case python && hasModule && isOption && strings.Trim(options[1:], "bBdEiIOPqsSuvx") == "":
			return cmp.Or(module, argv[min(i+1, len(argv)-1)])
		case arg == "-s" && in.letters == "c" && !python:
			return argv[0] // a shell that reads its script from standard input
		case in.awk && (previous == "-f" || previous == "--file" || previous == "-E"):
			return arg
		case isOption, in.awk, i == 1 && arg == "run" && !isFile(arg):
		case isFile(arg) && (i == 1 || strings.HasPrefix(previous, "--") || in.joins || !in.takesValue(previous)):
			return arg
		case i == 1 || !in.takesValue(previous):
			return argv[0]
		}
	}
	return argv[0]
}
