// Package spool holds output until its turn, in memory while it is small and
// in temporary files after that.
package spool

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
)

const (
	bufferMemory = 256 << 10 // for one buffer
	totalMemory  = 8 << 20   // for all
	segmentSize  = 256 << 20
)

// A Spool is the space that a run's buffers share. The zero value is ready,
// and safe for concurrent use.
type Spool struct {
	memory  atomic.Int64
	mu      sync.Mutex
	current *segment
}

// A segment is a file that buffers append to, so that any number of them need
// few descriptors. It goes when the last of them is closed.
type segment struct {
	file  *os.File
	size  int64
	users int
}

type extent struct {
	segment        *segment
	offset, length int64
}

// A Buffer is one piece of output. Write it, read it, then close it.
type Buffer struct {
	spool   *Spool
	head    []byte
	extents []extent
}

// NewBuffer returns an empty buffer. That of a nil Spool shares no space.
func (s *Spool) NewBuffer() *Buffer {
	if s == nil {
		s = &Spool{}
	}
	return &Buffer{spool: s}
}

// An Output is what one step of work has to write. Either buffer may be nil.
type Output struct{ Stdout, Stderr *Buffer }

// WriteOut writes both buffers.
func (o Output) WriteOut(stdout, stderr io.Writer) error {
	return errors.Join(o.Stdout.CopyTo(stdout), o.Stderr.CopyTo(stderr))
}

// Close closes both buffers.
func (o Output) Close() {
	o.Stdout.Close()
	o.Stderr.Close()
}

func (b *Buffer) Write(p []byte) (int, error) {
	s := b.spool
	if len(b.extents) == 0 && len(b.head)+len(p) <= bufferMemory && s.memory.Load()+int64(len(p)) <= totalMemory {
		s.memory.Add(int64(len(p)))
		b.head = append(b.head, p...)
		return len(p), nil
	}
	place, err := b.reserve(int64(len(p)))
	if err == nil {
		_, err = place.segment.file.WriteAt(p, place.offset)
	}
	if err != nil {
		return 0, &Error{err}
	}
	return len(p), nil
}

var copyBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// ReadFrom lets io.Copy fill the buffer without allocating.
func (b *Buffer) ReadFrom(r io.Reader) (int64, error) {
	scratch := copyBuffers.Get().(*[64 << 10]byte)
	defer copyBuffers.Put(scratch)
	return io.CopyBuffer(struct{ io.Writer }{b}, struct{ io.Reader }{r}, scratch[:])
}

func (b *Buffer) reserve(length int64) (extent, error) {
	s := b.spool
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil || s.current.size >= segmentSize {
		file, err := os.CreateTemp("", "thr-output-")
		if err != nil {
			return extent{}, err
		}
		// Unlinked, it leaves nothing behind even after kill -9. Windows
		// refuses this, and it is removed on Close instead.
		_ = os.Remove(file.Name())
		s.current = &segment{file: file}
	}
	place := extent{s.current, s.current.size, length}
	s.current.size += length
	if n := len(b.extents) - 1; n >= 0 && b.extents[n].segment == s.current && b.extents[n].offset+b.extents[n].length == place.offset {
		b.extents[n].length += length
	} else {
		b.extents = append(b.extents, place)
		s.current.users++
	}
	return place, nil
}

// Reader reads the buffer from its start.
func (b *Buffer) Reader() io.Reader {
	if len(b.extents) == 0 {
		return bytes.NewReader(b.head)
	}
	parts := []io.Reader{bytes.NewReader(b.head)}
	for _, e := range b.extents {
		parts = append(parts, io.NewSectionReader(e.segment.file, e.offset, e.length))
	}
	return io.MultiReader(parts...)
}

// CopyTo writes the buffer to w. A nil buffer is empty.
func (b *Buffer) CopyTo(w io.Writer) (err error) {
	if b != nil {
		_, err = io.Copy(w, b.Reader())
	}
	return err
}

// Close frees the buffer's space. It may be called on nil.
func (b *Buffer) Close() {
	if b == nil {
		return
	}
	s := b.spool
	s.memory.Add(-int64(len(b.head)))
	for _, e := range b.extents {
		s.release(e.segment)
	}
	b.head, b.extents = nil, nil
}

func (s *Spool) release(g *segment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g.users--; g.users > 0 {
		return
	}
	if s.current == g {
		s.current = nil
	}
	// Nothing in it is needed any more.
	_ = g.file.Close()
	_ = os.Remove(g.file.Name())
}

// An Error is a failure to hold output, which no retry would mend.
type Error struct{ err error }

func (e *Error) Error() string { return "hold output: " + e.err.Error() }
func (e *Error) Unwrap() error { return e.err }

// Hint suggests a fix.
func (e *Error) Hint() string { return "set TMPDIR to a folder with room" }
