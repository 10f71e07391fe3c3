package process

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/text"
)

// A Template is a command with marks for an item or its parts.
type Template struct {
	args []*item.Template
	// append means that there are no marks, so the item is the last argument.
	append bool
	// written is the command as it was given, and shellFrom the first of its arguments
	// that ssh or watch may hand to a shell, or zero.
	written   []string
	shellFrom int
}

// ParseTemplate finds the marks in argv. With none, the item is added as a
// last argument, if appendItem is set.
func ParseTemplate(argv []string, marks item.Marks, appendItem bool) (*Template, error) {
	if marks.Whole == "" {
		return nil, errors.New("the mark of -I must not be empty")
	}
	t := &Template{append: appendItem, written: argv}
	for _, arg := range argv {
		parsed, err := item.ParseTemplate(arg, item.Argument, marks)
		if err != nil {
			return nil, err
		}
		t.args, t.append = append(t.args, parsed), t.append && !parsed.Marked()
	}
	for i, program := range argv {
		if kind := kindOf(program); (kind == "ssh" || kind == "watch") && (i == 0 || launches(argv[0])) {
			t.shellFrom = i + 1
			break
		}
	}
	return t, t.checkCode(argv, marks.Whole)
}

// marked reports whether argument i holds a mark. The appended item does.
func (t *Template) marked(i int) bool {
	if i >= len(t.args) {
		return t.append
	}
	return t.args[i].Marked()
}

// FixedProgram reports whether every item runs the same program.
func (t *Template) FixedProgram() bool { return !t.marked(0) }

// Columns lists the names in {name} marks.
func (t *Template) Columns() (names []string) {
	for _, arg := range t.args {
		names = append(names, arg.Columns()...)
	}
	return names
}

// checkCode looks for an interpreter anywhere, since env, sudo or docker may come first.
func (t *Template) checkCode(argv []string, whole string) error {
	// "grep awk {}" is no script, but a mark among other text may well be in one.
	amongText := func(i int) bool { return t.marked(i) && i < len(argv) && argv[i] != whole }
	for i, program := range argv {
		in, known := interpreterOf(program)
		if known && (mayRun(argv, i) && slices.ContainsFunc(in.code(argv, i), t.marked) || in.awk && slices.ContainsFunc(in.code(argv, i), amongText)) {
			return text.WithHint(fmt.Errorf("an item inside the script of %q would be run as code", program),
				`read it from the environment, as in sh -c 'curl "$THR_ITEM"'; if {} belongs to the script, pick another mark with -I`)
		}
	}
	return nil
}

// maxArgument is just under what Linux allows in one argument or variable.
const maxArgument = 128<<10 - 16

// Fill returns the command for an item.
func (t *Template) Fill(it *item.Item) ([]string, error) {
	argv := make([]string, len(t.args), len(t.args)+1)
	for i, arg := range t.args {
		var err error
		if argv[i], err = arg.Fill(it); err != nil {
			return nil, err
		}
	}
	if t.append {
		argv = append(argv, it.Text)
	}
	for i, arg := range argv {
		if err := checkArgument(arg); err != nil {
			return nil, err
		}
		if t.shellFrom > 0 && i >= t.shellFrom && t.marked(i) && t.addsSyntax(i, arg) {
			return nil, fmt.Errorf("%s hands its arguments to a shell, which would run part of this item as code; pass it with --stdin", t.written[t.shellFrom-1])
		}
	}
	return argv, nil
}

// addsSyntax reports whether filling argument i brought in characters that a shell acts on.
func (t *Template) addsSyntax(i int, filled string) bool {
	var written string
	if i < len(t.written) {
		written = t.written[i]
	}
	special := "\n;&|<>()$`\\\"'*?"
	if !strings.ContainsAny(written, `"'`) {
		special += " \t"
	}
	return strings.ContainsFunc(special, func(r rune) bool { return strings.Count(filled, string(r)) > strings.Count(written, string(r)) })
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
