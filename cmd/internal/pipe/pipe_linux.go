package pipe

import (
	"errors"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Of returns f as a pipe, or nil if it is not one.
func Of(f *os.File) *Pipe {
	if info, err := f.Stat(); err != nil || info.Mode()&os.ModeNamedPipe == 0 {
		return nil
	}
	return &Pipe{fd: int(f.Fd())}
}

// Widen asks for a larger buffer, so that fewer switches move the same data.
func (p *Pipe) Widen() { _, _ = unix.FcntlInt(uintptr(p.fd), unix.F_SETPIPE_SZ, Capacity) }

// Unread returns how many bytes the reader has yet to take.
func (p *Pipe) Unread() int {
	n, _ := unix.IoctlGetInt(p.fd, unix.TIOCINQ)
	return n
}

// WatchReads returns a function that reports whether anyone has read from the pipe since.
func (p *Pipe) WatchReads() (wasRead func() bool) {
	unread := p.Unread()
	// The count alone misses a read when the writer refills the pipe. If the
	// watch cannot be set, reading its events fails, and the count is all there is.
	events, _ := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	_, _ = unix.InotifyAddWatch(events, "/proc/self/fd/"+strconv.Itoa(p.fd), unix.IN_ACCESS)
	return func() bool {
		n, _ := unix.Read(events, make([]byte, 256))
		return n > 0 || p.Unread() < unread
	}
}

// AwaitBreak reports whether the pipe loses its reader within d, which may be microseconds.
func (p *Pipe) AwaitBreak(d time.Duration) bool { return p.poll(0, d) }

// AwaitData returns how many bytes there are to read, or 0 once the writers have gone.
func (p *Pipe) AwaitData() int {
	p.poll(unix.POLLIN, forever)
	return p.Unread()
}

// poll reports whether one of the events, or the loss of the other end, comes within d.
func (p *Pipe) poll(events int16, d time.Duration) bool {
	for span := unix.NsecToTimespec(int64(d)); ; {
		if n, err := unix.Ppoll([]unix.PollFd{{Fd: int32(p.fd), Events: events}}, &span, nil); !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}
