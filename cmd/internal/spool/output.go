package spool

import (
	"cmp"
	"io"
	"os"
)

// An Output is what one step of work has to write. Either buffer may be nil.
type Output struct{ Stdout, Stderr *Buffer }

// Seal seals both buffers.
func (o Output) Seal() (places [2]Place, err error) {
	places[0], err = o.Stdout.Seal()
	if err == nil {
		places[1], err = o.Stderr.Seal()
	}
	return places, err
}

// Intact reports whether reopened output is as it was sealed.
func (o Output) Intact() bool { return o.Stdout.intact() && o.Stderr.intact() }

// WriteOut writes both buffers.
func (o Output) WriteOut(stdout, stderr io.Writer) error {
	return (&Sink{Stdout: stdout, Stderr: stderr}).Write(o)
}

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

// Write writes o. If it fails, it takes back from the File what it has written.
func (s *Sink) Write(o Output) error {
	var final error // a write that left a fragment is not tried again
	err := AwaitRoom(0, func() error {
		n, err := io.Copy(s.Stdout, o.Stdout.Reader())
		if err != nil && n > 0 && !s.TakeBack(n) {
			final = err
			return nil
		}
		return err
	})
	if err != nil || final != nil {
		return cmp.Or(err, final)
	}
	return o.Stderr.CopyTo(s.Stderr)
}

// TakeBack removes the n bytes that were last written to the File, and reports whether it
// could. It leaves them if another process has appended since.
func (s *Sink) TakeBack(n int64) bool {
	at, err := s.File.Seek(0, io.SeekCurrent)
	if err != nil || at != s.End() || s.File.Truncate(at-n) != nil {
		return false
	}
	return s.End() == at-n
}

// End moves to the end of the File, and returns its size, or 0 if there is no File.
func (s *Sink) End() int64 {
	size, _ := s.File.Seek(0, io.SeekEnd)
	return size
}
