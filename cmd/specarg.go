package cmd

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
)

func looksLikeSpec(arg string) bool {
	arg = strings.ToLower(strings.TrimSpace(arg))
	number := strings.TrimPrefix(strings.TrimPrefix(arg, "'"), ".")
	return strings.HasPrefix(arg, "unlimited") || strings.IndexAny(number, "0123456789") == 0
}

// parseSpec reads SPEC from several words, so that "100 per day" needs no quotes.
// It may be left out for a named budget, and is then zero.
func parseSpec(words []string, named bool) (s spec.Spec, err error) {
	if len(words) == 0 {
		if !named {
			err = text.WithHint(errors.New("missing SPEC"), "give a limit such as 60/1m, or the --name of a budget that has one")
		}
		return s, err
	}
	s, err = spec.Parse(strings.Join(words, " "))
	switch {
	case err == nil:
	case strings.HasPrefix(words[0], "'"):
		err = text.WithHint(err, `cmd.exe keeps single quotes; write "1 at once" in double ones`)
	case slices.Contains(words, "vs"):
		err = text.WithHint(err, flagHints["simulate compare"])
	case !looksLikeSpec(words[0]) && !strings.Contains(words[0], "/"):
		err = text.WithHint(err, "a spec looks like 60/1m; a budget's name goes after --name")
	}
	return s, err
}

// cutSpec splits the arguments SPEC [FILE...], where a named budget needs no SPEC.
func (c *spender) cutSpec(args []string) (words, paths []string) {
	if len(args) == 0 {
		return nil, nil
	}
	_, notSpec := spec.Parse(args[0])
	_, notFile := os.Stat(args[0])
	if notSpec != nil && c.isNamed() && (notFile == nil || !looksLikeSpec(args[0])) {
		return nil, args
	}
	return args[:1], args[1:]
}
