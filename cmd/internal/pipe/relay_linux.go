package pipe

import (
	"cmp"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// A relay reads a copy of what is in one pipe, and leaves the bytes themselves
// there. Writing them then only moves their pages to the other pipe.
type relay struct {
	in, out *os.File
	// copies is a pipe of its own, through which it looks into in.
	copies, copiesEnd *os.File
	// Of the bytes that were read and not yet written, the first taken have left
	// in, and the inPipe after them have not.
	taken, inPipe int
	discard       []byte
}

// Relay returns a reader of in and a writer to out that spare the kernel one
// copy of the data, or nil unless both are pipes. What is written must be what
// was read, in order and without a gap. Closing it leaves in and out open.
func Relay(in, out *os.File) io.ReadWriteCloser {
	var ends [2]int
	if !blocks(in) || !blocks(out) || unix.Pipe2(ends[:], unix.O_CLOEXEC) != nil {
		return nil
	}
	(&Pipe{fd: ends[0]}).Widen()
	return &relay{in: in, out: out, copies: os.NewFile(uintptr(ends[0]), in.Name()), copiesEnd: os.NewFile(uintptr(ends[1]), in.Name())}
}

// blocks reports whether f is a pipe on which a call waits until it can proceed.
func blocks(f *os.File) bool {
	p := Of(f)
	if p == nil {
		return false
	}
	flags, err := unix.FcntlInt(uintptr(p.fd), unix.F_GETFL, 0)
	return err == nil && flags&unix.O_NONBLOCK == 0
}

func (r *relay) Read(p []byte) (int, error) {
	// What was left unwritten, such as an unfinished line, would be seen again.
	if len(r.discard) < r.inPipe {
		r.discard = make([]byte, r.inPipe)
	}
	if _, err := io.ReadFull(r.in, r.discard[:r.inPipe]); err != nil {
		return 0, err
	}
	r.taken, r.inPipe = r.taken+r.inPipe, 0
	n, err := retry(func() (int64, error) { return unix.Tee(int(r.in.Fd()), int(r.copiesEnd.Fd()), len(p), 0) })
	if n == 0 || err != nil {
		return 0, cmp.Or(err, io.EOF)
	}
	r.inPipe = n
	return io.ReadFull(r.copies, p[:n])
}

func (r *relay) Write(p []byte) (written int, err error) {
	if r.taken > 0 {
		written, err = r.out.Write(p[:min(len(p), r.taken)])
		r.taken -= written
	}
	for err == nil && written < len(p) {
		var n int
		n, err = retry(func() (int64, error) {
			n, err := unix.Splice(int(r.in.Fd()), nil, int(r.out.Fd()), nil, len(p)-written, 0)
			return int64(n), err //nolint:unconvert // it is an int on 32-bit systems
		})
		written, r.inPipe = written+n, r.inPipe-n
		if n == 0 && err == nil {
			err = io.ErrUnexpectedEOF
		}
	}
	return written, err
}

func (r *relay) Close() error { return errors.Join(r.copies.Close(), r.copiesEnd.Close()) }

// retry repeats a call that a signal interrupted.
func retry(call func() (int64, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return int(max(n, 0)), err
		}
	}
}
