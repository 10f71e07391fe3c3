package pipe

import (
	"errors"
	"slices"
	"syscall"

	"golang.org/x/sys/windows"
)

// IsBroken reports whether err means that a pipe has lost its reader.
func IsBroken(err error) bool {
	causes := []error{ErrBroken, syscall.EPIPE, windows.ERROR_BROKEN_PIPE, windows.ERROR_NO_DATA, windows.ERROR_PIPE_NOT_CONNECTED}
	return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}
