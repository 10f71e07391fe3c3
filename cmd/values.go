package cmd

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/thr/thr/spec"
)

// into returns the setter of a flag whose last value counts.
func into[T any](target *T, parse func(string) (T, error)) func(string) error {
	return func(value string) (err error) {
		*target, err = parse(value)
		return err
	}
}

// repeated returns the setter of a flag whose values add up.
func repeated[T any](target *[]T, parse func(string) (T, error)) func(string) error {
	return func(value string) error {
		one, err := parse(value)
		*target = append(*target, one)
		return err
	}
}

// optional returns the setter of a flag whose absence differs from any value.
func optional[T any](target **T, parse func(string) (T, error)) func(string) error {
	return func(value string) error {
		*target = new(T)
		return into(*target, parse)(value)
	}
}

func anyText(value string) (string, error) { return value, nil }

// between returns a parser of whole numbers in a range.
func between[T int | int64](least, most T) func(string) (T, error) {
	return func(value string) (T, error) {
		n, err := strconv.ParseInt(strings.ReplaceAll(strings.TrimSpace(value), "_", ""), 10, 64)
		if err != nil || n < int64(least) || n > int64(most) {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", value, least, most)
		}
		return T(n), nil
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
