package cmd

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
)

// A value is a flag that parses itself into target.
type value[T any] struct {
	target *T
	parse  func(string) (T, error)
	text   string
}

func (v *value[T]) String() string { return v.text }
func (v *value[T]) Type() string   { return "value" }

func (v *value[T]) Set(text string) (err error) {
	v.text = text
	*v.target, err = v.parse(text)
	return err
}

// parsed returns a flag's value. initial, if any, is the default that help shows.
func parsed[T any](target *T, parse func(string) (T, error), initial string) pflag.Value {
	v := &value[T]{target: target, parse: parse}
	if initial != "" {
		if err := v.Set(initial); err != nil {
			panic(err)
		}
	}
	return v
}

// repeated returns the value of a flag that may be given many times.
func repeated[T any](target *[]T, parse func(string) (T, error)) pflag.Value {
	return parsed(target, func(text string) ([]T, error) {
		one, err := parse(text)
		return append(*target, one), err
	}, "")
}

// optional returns the value of a flag whose absence differs from any value.
func optional[T any](target **T, parse func(string) (T, error)) pflag.Value {
	return parsed(target, func(text string) (*T, error) {
		one, err := parse(text)
		return &one, err
	}, "")
}

// between returns a parser of whole numbers in a range.
func between(least, most int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(strings.ReplaceAll(strings.TrimSpace(text), "_", ""))
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, least, most)
		}
		return n, nil
	}
}

// A choice is the values that a flag may have, which print as their names.
type choice[T comparable] struct {
	what   string
	values []T
}

func (c choice[T]) names() (names []string) {
	for _, v := range c.values {
		names = append(names, fmt.Sprint(v))
	}
	return names
}

// parse reads a name in any letter case.
func (c choice[T]) parse(name string) (v T, err error) {
	names := c.names()
	i := slices.Index(names, strings.ToLower(strings.TrimSpace(name)))
	if i < 0 {
		return v, fmt.Errorf("unknown %s %q; use %s", c.what, name, strings.Join(names, ", "))
	}
	return c.values[i], nil
}

func positiveDuration(text string) (time.Duration, error) {
	d, err := spec.ParseDuration(text)
	if err == nil && d == 0 {
		return 0, errors.New("the time must be above zero")
	}
	return d, err
}

// maxName bounds a budget's name and a given key, in bytes.
const maxName = 1024

// parseName refuses an empty name, which is usually a variable that was not set.
func parseName(text string) (string, error) {
	if text == "" || len(text) > maxName {
		return "", fmt.Errorf("it must be from 1 to %d bytes long", maxName)
	}
	return text, nil
}

// fromEnv gives flags that were left out the value of THR_<FLAG>.
func fromEnv(flags *pflag.FlagSet, names ...string) error {
	for _, name := range names {
		variable := "THR_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		if text := os.Getenv(variable); text != "" && !flags.Changed(name) {
			if err := flags.Lookup(name).Value.Set(text); err != nil {
				return fmt.Errorf("%s: %w", variable, err)
			}
		}
	}
	return nil
}

// exclusive refuses more than one of the named flags.
func exclusive(flags *pflag.FlagSet, names ...string) error {
	var given []string
	for _, name := range names {
		if flags.Changed(name) {
			given = append(given, "--"+name)
		}
	}
	if len(given) > 1 {
		return fmt.Errorf("%s cannot be used together", strings.Join(given, " and "))
	}
	return nil
}

// onlyWith refuses the named flags, which would do nothing without what.
func onlyWith(flags *pflag.FlagSet, what string, names ...string) error {
	for _, name := range names {
		if flags.Changed(name) {
			return fmt.Errorf("--%s needs %s", name, what)
		}
	}
	return nil
}

// needs checks the number of a command's arguments, which are described by what.
func needs(least, most int, what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return text.WithHint(fmt.Errorf("%s takes %s", cmd.Name(), what), "see "+cmd.CommandPath()+" --help")
		}
		return nil
	}
}
