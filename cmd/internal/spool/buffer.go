package spool

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"sync"
	"syscall"
	"time"
)

const (
	bufferMemory = 256 << 10 // for one buffer
	totalMemory  = 16 << 20  // for all
)

// An Error is a failure to hold output.
type Error struct{ err error }

func (e *Error) Error() string { return "hold output: " + e.err.Error() }
func (e *Error) Unwrap() error { return e.err }

// A Place says where a buffer lies in its spool's folder.
type Place struct {
	Segment      int
	Offset, Size int64
	Sum          uint32
}

// Checksum returns the Sum of as much as can be read from r.
func Checksum(r io.Reader) uint32 {
	sum := crc32.NewIEEE()
	_, _ = io.Copy(sum, r) // what cannot be read gives another sum
	return sum.Sum32()
}

// A Buffer is one piece of output. Write it, seal it if it has to wait, read it, and
// close it. A nil Buffer is empty.
type Buffer struct {
	spool     *Spool
	data      []byte // all of the content, or nil
	segment   *segment
	appending bool // it has borrowed the segment
	place     Place
	err       error
}

// NewBuffer returns an empty buffer. A nil Spool gives each buffer a spool of its own.
func (s *Spool) NewBuffer() *Buffer {
	if s == nil {
		s = &Spool{}
	}
	return &Buffer{spool: s}
}

// Write gives all of the buffer's space back if it fails, and then fails from there on.
func (b *Buffer) Write(p []byte) (int, error) {
	s, size := b.spool, b.place.Size
	switch {
	case b.err != nil:
		return 0, b.err
	case b.segment == nil && size+int64(len(p)) <= bufferMemory && s.memory.Load() < totalMemory:
		s.memory.Add(int64(len(p)))
		b.data = append(b.data, p...)
	default:
		err := b.spill()
		if err == nil {
			b.freeMemory()
			err = AwaitRoom(size, func() error {
				_, err := b.segment.WriteAt(p, b.place.Offset+size)
				return err
			})
		}
		if err != nil {
			b.Close()
			b.err = &Error{err}
			return 0, b.err
		}
	}
	b.place.Size += int64(len(p))
	b.place.Sum = crc32.Update(b.place.Sum, crc32.IEEETable, p)
	return len(p), nil
}

// AwaitRoom calls write again while the disk is full, for up to a second. A writer that
// holds more bytes gives up sooner, so the one that filled the disk is the one that fails.
func AwaitRoom(holding int64, write func() error) error {
	err := write()
	for tries := 100 / (1 + holding/bufferMemory); tries > 0 && errors.Is(err, syscall.ENOSPC); tries-- {
		time.Sleep(10 * time.Millisecond)
		err = write()
	}
	return err
}

// spill copies the buffer from memory to a segment, unless it has one.
func (b *Buffer) spill() error {
	for b.segment == nil {
		g, err := b.spool.borrow()
		if err != nil {
			return err
		}
		err = AwaitRoom(0, func() error {
			_, err := g.WriteAt(b.data, g.size)
			return err
		})
		if err == nil {
			b.segment, b.appending = g, true
			b.place.Segment, b.place.Offset = g.number, g.size
			break
		}
		// Where files are limited in size, another segment may still have room.
		wasEmpty := g.size == 0
		b.spool.release(g)
		if wasEmpty {
			return err
		}
	}
	return nil
}

// Seal ends the writing. In a spool with a Dir, the buffer is then at the place that
// Seal returns. After an error it can still be read.
func (b *Buffer) Seal() (Place, error) {
	if b.Size() == 0 {
		return Place{}, nil
	}
	if b.spool.Dir != "" {
		err := b.spill()
		if err != nil {
			return Place{}, &Error{err}
		}
	}
	if b.appending {
		b.appending = false
		b.segment.size += b.place.Size
		b.spool.giveBack(b.segment)
	}
	return b.place, nil
}

// Size returns the number of bytes.
func (b *Buffer) Size() int64 {
	if b == nil {
		return 0
	}
	return b.place.Size
}

// Reader reads the buffer from its start.
func (b *Buffer) Reader() io.ReadSeeker {
	switch {
	case b.Size() == 0:
		return bytes.NewReader(nil)
	case b.data != nil:
		return bytes.NewReader(b.data)
	}
	return io.NewSectionReader(b.segment, b.place.Offset, b.place.Size)
}

func (b *Buffer) intact() bool { return b == nil || Checksum(b.Reader()) == b.place.Sum }

// CopyTo writes the buffer to w.
func (b *Buffer) CopyTo(w io.Writer) error {
	_, err := io.Copy(w, b.Reader())
	return err
}

var copyBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// ReadFrom lets io.Copy fill the buffer without allocating.
func (b *Buffer) ReadFrom(r io.Reader) (int64, error) {
	scratch := copyBuffers.Get().(*[64 << 10]byte)
	defer copyBuffers.Put(scratch)
	return io.CopyBuffer(struct{ io.Writer }{b}, struct{ io.Reader }{r}, scratch[:])
}

func (b *Buffer) freeMemory() {
	b.spool.memory.Add(-int64(len(b.data)))
	b.data = nil
}

// Close frees the buffer's space, and leaves it empty.
func (b *Buffer) Close() {
	if b == nil {
		return
	}
	b.freeMemory()
	if b.appending {
		_ = b.segment.Truncate(b.place.Offset) // otherwise the space goes with the segment
		b.spool.giveBack(b.segment)
	}
	if b.segment != nil {
		b.spool.release(b.segment)
	}
	b.segment, b.appending, b.place = nil, false, Place{}
}
