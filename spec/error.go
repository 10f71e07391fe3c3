package spec

import (
	"fmt"
	"strings"
)

// An Error says what is wrong with a spec and how to put it right.
type Error struct {
	Spec  string
	Part  string // the offending window, if the spec holds more
	Cause string
	Fix   string
}

func (e *Error) Error() string {
	if e.Part != "" && e.Part != strings.TrimSpace(e.Spec) {
		return fmt.Sprintf("invalid spec %q at %q: %s", e.Spec, e.Part, e.Cause)
	}
	return fmt.Sprintf("invalid spec %q: %s", e.Spec, e.Cause)
}

// Hint suggests a fix.
func (e *Error) Hint() string { return e.Fix }

const (
	countTooLarge = "the count is too large\nthe most is 10^15; write 'unlimited' for no limit"
	periodTooLong = "the period is too long\nthe most is 3660d, or 120 months"
)

// refuse ends the reading, and makes catch return an Error. The first line of the message is
// its Cause, and the second its Fix. As in package text/template, the panic never leaves the package.
func refuse(format string, args ...any) {
	cause, fix, _ := strings.Cut(fmt.Sprintf(format, args...), "\n")
	panic(&Error{Cause: cause, Fix: fix})
}

// catch calls read, and returns what it refused with, or nil.
func catch(read func()) (err *Error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case *Error:
			err = cause
		default:
			panic(cause)
		}
	}()
	read()
	return nil
}
