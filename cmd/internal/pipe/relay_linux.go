package pipe

import (
	"cmp"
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
}

// Relay returns a reader of in and a writer to out that spare the kernel one
// copy of the data, or nil unless both are pipes. What is written must be what
// was read, in order and without a gap.
func Relay(in, out *os.File) io.ReadWriter {
	copies, copiesEnd, err := os.Pipe()
	if err != nil || !blocks(in) || !blocks(out) {
		return nil
	}
	Of(copies).Widen()
	return &relay{in: in, out: out, copies: copies, copiesEnd: copiesEnd}
}

// blocks reports whether f is a pipe on which a call waits until it can proceed.
func blocks(f *os.File) bool {
	flags, err := unix.FcntlInt(f.Fd(), unix.F_GETFL, 0)
	return err == nil && flags&unix.O_NONBLOCK == 0 && Of(f) != nil
}

func (r *relay) Read(p []byte) (int, error) {
	// What was left unwritten, such as an unfinished line, would be seen again.
	if _, err := io.CopyN(io.Discard, r.in, int64(r.inPipe)); err != nil {
		return 0, err
	}
	r.taken, r.inPipe = r.taken+r.inPipe, 0
	n, err := unix.Tee(int(r.in.Fd()), int(r.copiesEnd.Fd()), len(p), 0)
	if n <= 0 {
		return 0, cmp.Or(err, io.EOF)
	}
	r.inPipe = int(n)
	return io.ReadFull(r.copies, p[:n])
}

func (r *relay) Write(p []byte) (written int, err error) {
	if r.taken > 0 {
		written, err = r.out.Write(p[:min(len(p), r.taken)])
		r.taken -= written
	}
	if err != nil {
		return written, err
	}
	r.inPipe -= len(p) - written
	return len(p), Move(r.in, r.out, len(p)-written)
}

// Move passes n bytes from one pipe to another without copying them.
func Move(in, out *os.File, n int) error {
	for n > 0 {
		moved, err := unix.Splice(int(in.Fd()), nil, int(out.Fd()), nil, n, 0)
		if moved <= 0 {
			return cmp.Or(err, io.ErrUnexpectedEOF)
		}
		n -= int(moved)
	}
	return nil
}
