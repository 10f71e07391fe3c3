package process

import "strings"

// awkCode is interpreter.code for awk, whose first operand is the program unless an
// option brings one. Where an option may or may not take a value, both readings count.
func awkCode(argv []string, at int) (indexes []int) {
	given, doubt := false, false
	for i := at + 1; i < len(argv); i++ {
		arg := argv[i]
		name, _, joined := strings.Cut(arg, "=")
		if !strings.HasPrefix(arg, "--") && len(arg) >= 2 {
			name, joined = arg[:2], len(arg) > 2
		}
		value := i + 1
		if joined {
			value = i
		}
		switch {
		case arg == "--":
			doubt = false
		case arg == "-" || !strings.HasPrefix(arg, "-"):
			if given {
				return indexes
			}
			if indexes = append(indexes, i); !doubt {
				return indexes
			}
			doubt = false
		case name == "-F" || name == "-v" || name == "--assign" || name == "--field-separator":
			i, doubt = value, false
		case name == "-f" || name == "-E" || name == "--file" || name == "--exec":
			i, given = value, true
		case name == "-e" || name == "--source":
			indexes, i, given = append(indexes, value), value, true
		default:
			doubt = !joined
		}
	}
	if !given {
		indexes = append(indexes, len(argv))
	}
	return indexes
}
