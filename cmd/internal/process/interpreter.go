package process

import (
	"cmp"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// An interpreter is a program that can run an argument as code. One rule covers them all:
// an option that brings code is code, and so is the next operand. Any other operand
// is a script, and the arguments after it are data.
type interpreter struct {
	names string
	// code matches the options that bring code, and valued those whose value may be the next argument.
	code, valued string
	// data has the options that pass data to the code, with the number of arguments that each takes.
	data map[string]int
	// inline means that the first operand is code, if no option brought any.
	inline bool
	// joins means that every argument after the option is code.
	joins bool
	// operands is how many may come before the option, such as the user of su.
	operands int
	// safely says how else to pass an item.
	safely string
}

// longOption is taken to have a value, which can only make more count as code.
const longOption = `|^--[^=]+$`

var interpreters = []interpreter{
	{names: "sh bash dash ash zsh ksh mksh yash csh tcsh", code: `^-\w*c`, valued: `^[-+]\w*[oO]$` + longOption},
	{names: "fish nu python pypy", code: `^-\w*c|^--command`, valued: `^-\w*[WX]$` + longOption},
	{names: "su runuser flock script", code: `^-\w*c|^--command`, valued: `^-\w*[sgGuwE]$` + longOption, operands: 1},
	{names: "env", code: `^-\w*S|^--split`, valued: `^-\w*[uC]$` + longOption},
	{names: "perl ruby lua rscript osascript", code: `^-\w*[eE]`, valued: `^-\w*[Irl]$` + longOption},
	{names: "node nodejs bun deno", code: `^-\w*[ep]|^--eval|^--print|^eval$`, valued: `^-\w*r$` + longOption},
	{names: "php", code: `^-\w*r`, valued: `^-\w*[dc]$` + longOption},
	{
		names: "pwsh powershell", code: `(?i)^[-/]c(o|om|omm|omma|omman|ommand)?$`, valued: `(?i)^-[^f]`, joins: true,
		safely: "add --stdin, and read $env:THR_ITEM",
	},
	{
		names: "cmd", code: `(?i)^/[ck]`, valued: `^-`, joins: true, operands: math.MaxInt,
		safely: `add --stdin, and read it as in cmd /v:on /c "echo !THR_ITEM!"`,
	},
	{
		names: "awk gawk mawk nawk goawk original-awk", code: `^-[efE]|^--(file|exec)|^(--|-W)?source`, valued: `^-[^-efE]$` + longOption, inline: true,
		data:   map[string]int{"-F": 1, "-v": 1, "--field-separator": 1, "--assign": 1},
		safely: "pass it with -v name={}",
	},
	{
		names: "jq gojq jaq", code: `^-[a-zA-Z]*f$|^--from-file`, valued: `^-L$`, inline: true,
		data:   map[string]int{"--arg": 2, "--argjson": 2, "--slurpfile": 2, "--rawfile": 2, "--indent": 1},
		safely: "pass it with --arg name {}",
	},
}

// kindOf reduces "/usr/bin/python3.12" to "python".
func kindOf(program string) string {
	return strings.TrimRight(strings.TrimSuffix(strings.ToLower(filepath.Base(program)), ".exe"), "0123456789.")
}

func isOneOf(program, names string) bool {
	return slices.Contains(strings.Fields(names), kindOf(program))
}

// interpreterOf returns nil for any other program.
func interpreterOf(program string) *interpreter {
	for i, in := range interpreters {
		if isOneOf(program, in.names) {
			return &interpreters[i]
		}
	}
	return nil
}

func matches(pattern, arg string) bool { return regexp.MustCompile(pattern).MatchString(arg) }

func isOption(arg string) bool { return matches(`^[-+]`, arg) }

// codeIn returns the places of code among the interpreter's arguments. In doubt, an argument is code.
func (in *interpreter) codeIn(args []string) (places []int) {
	expected, operands := in.inline, in.operands
	mayBeValue := false
	for i := 0; i < len(args); i++ {
		arg := args[i]
		isCode := expected
		switch {
		case in.joins && expected:
		case in.data[arg] > 0:
			i += in.data[arg]
			continue
		case matches(in.code, arg):
			isCode = true
			expected = !matches(`^--.*=`, arg) || expected && !in.inline
			mayBeValue = !strings.HasPrefix(arg, "--") && matches(in.valued, arg) // as in bash -co pipefail
		case isOption(arg):
			isCode = expected && strings.ContainsAny(arg, " ;(") // a script may start with a dash
			mayBeValue = matches(in.valued, arg)
		case mayBeValue:
			mayBeValue = false
		case expected:
			expected = false
		case operands == 0:
			return places
		default:
			operands--
		}
		if isCode {
			places = append(places, i)
		}
	}
	return places
}

// launchers run another program that their arguments name.
const launchers = "env timeout nice ionice nohup time stdbuf sudo flock"

// Name returns what a default budget is named after: the program, or for an
// interpreter its script. Launchers are passed over.
func Name(argv []string) string {
	if isOneOf(argv[0], launchers) {
		for i, arg := range argv[1:] {
			if _, err := exec.LookPath(arg); err == nil {
				return Name(argv[1+i:])
			}
		}
	}
	if in := interpreterOf(argv[0]); in != nil {
		return filepath.Base(cmp.Or(in.script(argv), argv[0]))
	}
	return filepath.Base(argv[0])
}

// script returns the file or module that an interpreter runs, or nothing in doubt. Only the
// first operand can be that: a later file is data, and a budget for each would limit nothing.
func (in *interpreter) script(argv []string) string {
	for i := 1; i < len(argv); i++ {
		arg, previous := argv[i], argv[i-1]
		info, err := os.Stat(arg)
		isFile := err == nil && info.Mode().IsRegular()
		switch {
		case isOneOf(argv[0], "python pypy") && matches(`^-[bBdEiIOPqsSuvx]*m`, arg):
			_, module, _ := strings.Cut(arg, "m")
			return cmp.Or(module, argv[min(i+1, len(argv)-1)])
		case in.inline:
			if isFile && matches(in.code, previous) {
				return arg
			}
		case matches(in.code, arg), arg == "-", arg == "-s" && strings.HasSuffix(kindOf(argv[0]), "sh"):
			return ""
		case isFile && (!matches(in.valued, previous) || strings.HasPrefix(previous, "--")):
			return arg
		case !isOption(arg) && arg != "run" && !matches(in.valued, previous):
			return ""
		}
	}
	return ""
}
