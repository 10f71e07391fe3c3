package process

import (
	"cmp"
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
	// written is the command as it was given.
	written []string
}

// ParseTemplate finds the marks in argv. With none, the item is added as a
// last argument, if appendItem is set.
func ParseTemplate(argv []string, marks item.Marks, appendItem bool) (*Template, error) {
	if marks.Whole == "" {
		return nil, errors.New("the mark of -I must not be empty")
	}
	t := &Template{written: argv}
	for _, arg := range argv {
		parsed, err := item.ParseTemplate(arg, item.Argument, marks)
		if err != nil {
			return nil, err
		}
		t.args = append(t.args, parsed)
	}
	if appendItem && !slices.ContainsFunc(t.args, (*item.Template).Marked) {
		// No argument can hold a NUL, so this mark is in none of the others.
		return ParseTemplate(append(slices.Clip(argv), "\x00"), item.Marks{Whole: "\x00", Names: marks.Names}, false)
	}
	return t, t.checkCode()
}

// FixedProgram reports whether every item runs the same program.
func (t *Template) FixedProgram() bool { return !t.args[0].Marked() }

// Selectors lists what the marks pick from an item.
func (t *Template) Selectors() (selectors []*item.Selector) {
	for _, arg := range t.args {
		selectors = append(selectors, arg.Selectors()...)
	}
	return selectors
}

// checkCode looks for an interpreter anywhere, since env, sudo or docker may come first.
func (t *Template) checkCode() error {
	argv := t.written
	for i, program := range argv {
		in := interpreterOf(program)
		if in == nil || i > 0 && argv[i-1] == "--name" {
			continue
		}
		for _, place := range in.codeIn(argv[i+1:]) {
			// cmd.exe puts %THR_ITEM% into its script before it reads that.
			if t.args[i+1+place].Marked() || strings.Contains(strings.ToUpper(argv[i+1+place]), "%THR_ITEM%") {
				return text.WithHint(fmt.Errorf("an item inside the script of %q would be run as code", program),
					cmp.Or(in.safely, `read it from the environment, as in sh -c 'curl "$THR_ITEM"'`)+"; if the braces belong to the script, put a space inside them")
			}
		}
	}
	return nil
}

// maxArgument is just under what Linux allows in one argument or variable.
const maxArgument = 128<<10 - 16

// Fill returns the command for an item.
func (t *Template) Fill(it *item.Item) ([]string, error) {
	argv := make([]string, len(t.args))
	for i, arg := range t.args {
		filled, err := arg.Fill(it)
		if err := cmp.Or(err, checkArgument(filled)); err != nil {
			return nil, err
		}
		argv[i] = filled
	}
	return argv, t.checkSyntax(argv)
}

// The characters that sh and cmd.exe act on.
const (
	shSyntax  = "\n;&|<>()$`\\\"'*?"
	cmdSyntax = "\n\r;&|<>()%!^\",="
)

// checkSyntax refuses an item that brings a shell's syntax to a program which hands its arguments to one.
func (t *Template) checkSyntax(filled []string) error {
	program, syntax := "", ""
	for i, arg := range filled {
		written := t.written[i]
		switch {
		case i == 0 && isBatchFile(arg):
			program, syntax = arg, cmdSyntax
		case syntax == "" && (i == 0 || isOneOf(filled[0], launchers)) && isOneOf(arg, "ssh watch"):
			program, syntax = arg, shSyntax
		}
		special := syntax
		if syntax == shSyntax && !strings.ContainsAny(written, `"'`) {
			special += " \t"
		}
		for _, r := range special {
			if strings.Count(arg, string(r)) > strings.Count(written, string(r)) {
				return fmt.Errorf("%s hands its arguments to a shell, which would run part of this item as code; pass it with --stdin", text.Brief(program))
			}
		}
	}
	return nil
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
