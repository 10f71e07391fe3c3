package spool

import (
	"cmp"
	"io"
	"os"
)

// An Output is what one step of work has to write. Either buffer may be nil.
type Output struct{ Stdout, Stderr *Buffer }

// Seal seals both buffers.
func (o Output) Seal() error { return cmp.Or(o.Stdout.Seal(), o.Stderr.Seal()) }

// Empty reports whether there is nothing to write.
func (o Output) Empty() bool { return o.Stdout.Size()+o.Stderr.Size() == 0 }

// Intact reports whether reopened output is as it was sealed.
func (o Output) Intact() bool { return o.Stdout.intact() && o.Stderr.intact() }

// Close closes both buffers.
func (o Output) Close() {
	o.Stdout.Close()
	o.Stderr.Close()
}

// A Sink is where a run's output goes. It is for one goroutine at a time.
type Sink struct {
	Stdout, Stderr io.Writer
	// File is what Stdout writes to, if that is a regular file.
	File *os.File
}

// Write writes o, except so many bytes at the start of its Stdout. If it fails, it
// takes back from the File what it has written.
func (s *Sink) Write(o Output, skip int64) error {
	rest, written := o.Stdout.Reader(), int64(0)
	err := AwaitRoom(0, func() error {
		_, _ = rest.Seek(skip+written, io.SeekStart) // it is within the buffer
		n, err := io.Copy(s.Stdout, rest)
		written += n
		return err
	})
	if err != nil {
		s.TakeBack(written)
		return err
	}
	return o.Stderr.CopyTo(s.Stderr)
}

// TakeBack removes the n bytes that were last written to the File, if there is one.
// It leaves them if another process has appended since.
func (s *Sink) TakeBack(n int64) {
	if at, err := s.File.Seek(0, io.SeekCurrent); err == nil && at == s.End() {
		_ = s.File.Truncate(at - n) // the failed write is what gets reported
		s.End()
	}
}

// End moves to the end of the File, and returns its size, or 0 if there is no File.
func (s *Sink) End() int64 {
	size, _ := s.File.Seek(0, io.SeekEnd)
	return size
}
