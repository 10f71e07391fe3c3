package cmd

import (
	"errors"
	"os"
	"strings"

	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
)

func looksLikeSpec(arg string) bool {
	arg = strings.ToLower(strings.TrimSpace(arg))
	number := strings.TrimPrefix(arg, ".")
	return strings.HasPrefix(arg, "unlimited") || number != "" && '0' <= number[0] && number[0] <= '9'
}

var errNoSpec = text.WithHint(errors.New("missing SPEC"), "give a limit such as 60/1m, or the --name of a budget that has one")

// takeSpec splits SPEC from the arguments after it. For a named budget it may
// be left out, and is then zero.
func takeSpec(args []string, named bool) (spec.Spec, []string, error) {
	if len(args) == 0 {
		if named {
			return spec.Spec{}, nil, nil
		}
		return spec.Spec{}, nil, errNoSpec
	}
	s, err := spec.Parse(args[0])
	if err != nil && named {
		if _, statErr := os.Stat(args[0]); statErr == nil || !looksLikeSpec(args[0]) {
			return spec.Spec{}, args, nil
		}
	}
	return s, args[1:], err
}

// onlySpec reads arguments that are all SPEC, so that "100 per day" needs no quotes.
func onlySpec(args []string, named bool) (spec.Spec, error) {
	if len(args) == 0 {
		s, _, err := takeSpec(nil, named)
		return s, err
	}
	s, err := spec.Parse(strings.Join(args, " "))
	if err != nil && !looksLikeSpec(args[0]) && !strings.Contains(args[0], "/") {
		err = text.WithHint(err, "a spec looks like 60/1m; a budget's name goes after --name")
	}
	return s, err
}
