package process

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/thr/thr/cmd/internal/item"
)

// A Template is a command with marks for an item or its parts.
type Template struct {
	args   [][]piece
	append bool
}

// A piece is literal text, or a mark.
type piece struct {
	text     string
	mark     bool
	selector *item.Selector // nil for the whole item
}

// A CodeError means that a mark would put items into a script.
type CodeError struct{ Program string }

func (e *CodeError) Error() string {
	return fmt.Sprintf("an item inside the script of %q would be run as code", e.Program)
}

// Hint shows the safe form.
func (e *CodeError) Hint() string {
	return `read it from the environment, as in sh -c 'curl "$THR_ITEM"'; if {} belongs to the script, pick another mark with -I`
}

// ParseTemplate finds the marks in argv. With none, the item is added as a
// last argument, if appendItem is set.
func ParseTemplate(argv []string, mark string, appendItem bool) (*Template, error) {
	if mark == "" {
		return nil, errors.New("the mark of -I must not be empty")
	}
	t := &Template{append: appendItem}
	for _, arg := range argv {
		pieces, err := parseArgument(arg, mark)
		if err != nil {
			return nil, err
		}
		t.args = append(t.args, pieces)
		t.append = t.append && !t.marked(len(t.args)-1)
	}
	return t, t.checkCode(argv)
}

func parseArgument(arg, mark string) (pieces []piece, err error) {
	for literal := 0; literal < len(arg); {
		rest, found := arg[literal:], piece{mark: true}
		end := len(mark)
		if !strings.HasPrefix(rest, mark) {
			end = strings.IndexByte(rest, '}') + 1
			if end == 0 || !strings.HasPrefix(rest, "{field:") && !strings.HasPrefix(rest, "{json:") {
				literal++
				continue
			}
			if found.selector, err = item.ParseSelector(rest[1 : end-1]); err != nil {
				return nil, err
			}
		}
		pieces = append(pieces, piece{text: arg[:literal]}, found)
		arg, literal = rest[end:], 0
	}
	return append(pieces, piece{text: arg}), nil
}

// marked reports whether argument i holds a mark. The appended item does.
func (t *Template) marked(i int) bool {
	if i >= len(t.args) {
		return t.append
	}
	return len(t.args[i]) > 1
}

// FixedProgram reports whether every item runs the same program.
func (t *Template) FixedProgram() bool { return !t.marked(0) }

// checkCode looks for an interpreter anywhere, since env, sudo or docker may come first.
func (t *Template) checkCode(argv []string) error {
	for i, program := range argv {
		if in, known := interpreterOf(program); known && mayRun(argv, i) && slices.ContainsFunc(in.code(argv, i), t.marked) {
			return &CodeError{program}
		}
	}
	return nil
}

// maxArgument is just under what Linux allows in one argument or variable.
const maxArgument = 128<<10 - 16

// Expand returns the command for an item.
func (t *Template) Expand(text string) ([]string, error) {
	argv := make([]string, 0, len(t.args)+1)
	for _, pieces := range t.args {
		var arg string
		for _, p := range pieces {
			value, found := p.text, true
			if p.selector != nil {
				value, found = p.selector.Pick(text)
			} else if p.mark {
				value = text
			}
			if !found {
				return nil, fmt.Errorf("nothing at {%s}", p.selector)
			}
			arg += value
		}
		argv = append(argv, arg)
	}
	if t.append {
		argv = append(argv, text)
	}
	for _, arg := range argv {
		if err := checkArgument(arg); err != nil {
			return nil, err
		}
	}
	return argv, nil
}

func checkArgument(arg string) error {
	switch {
	case len(arg) > maxArgument:
		return errors.New("too large for an argument; use --stdin")
	case strings.IndexByte(arg, 0) >= 0:
		return errors.New("an argument cannot hold a NUL byte; use -0 if NUL separates the items")
	}
	return nil
}
