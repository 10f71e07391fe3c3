// Package pipe asks the system about the far end of a pipe.
package pipe

import (
	"context"
	"errors"
	"math"
	"os"
	"runtime"
	"slices"
	"syscall"
	"time"
)

// Capacity is the most that a pipe is taken to hold, in bytes.
const Capacity = 1 << 20

const forever = math.MaxInt32 * time.Second

const watchEvery = 100 * time.Millisecond

// ErrBroken means that nobody reads standard output any more.
const ErrBroken = syscall.EPIPE

// windowsBroken holds ERROR_BROKEN_PIPE, ERROR_NO_DATA and ERROR_PIPE_NOT_CONNECTED.
var windowsBroken = []syscall.Errno{109, 232, 233}

// IsBroken reports whether err means that a pipe has lost its reader.
func IsBroken(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return errors.Is(err, ErrBroken) || runtime.GOOS == "windows" && slices.Contains(windowsBroken, errno)
}

// A Pipe is one end of a pipe.
type Pipe struct{ fd int }

// Broken reports whether out is a pipe that has lost its reader.
func Broken(out *os.File) bool {
	p := Of(out)
	return p != nil && p.AwaitBreak(0)
}

// Watch returns a context that ends, with ErrBroken, if out is a pipe and its
// reader goes. A run that is only waiting would otherwise not notice.
func Watch(ctx context.Context, out *os.File) context.Context {
	p := Of(out)
	if p == nil {
		return ctx
	}
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		// A poll that blocked would be woken by every splice, and slow the copy.
		for !p.AwaitBreak(0) {
			time.Sleep(watchEvery)
		}
		cancel(ErrBroken)
	}()
	return ctx
}
