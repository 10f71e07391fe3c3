//go:build !windows

package pipe

import (
	"errors"
	"syscall"
)

// IsBroken reports whether err means that a pipe has lost its reader.
func IsBroken(err error) bool { return errors.Is(err, ErrBroken) || errors.Is(err, syscall.EPIPE) }
