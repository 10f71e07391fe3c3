package spool

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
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

// ErrNotHeld is wrapped by every failure to hold output.
var ErrNotHeld = errors.New("hold output")

// A Place says where a buffer lies in its spool's folder.
type Place struct{ Segment, Offset, Size, Sum int64 }

// Checksum returns the Sum of as much as can be read from r.
func Checksum(r io.Reader) int64 {
	sum := crc32.NewIEEE()
	_, _ = io.Copy(sum, r) // what cannot be read gives another sum
	return int64(sum.Sum32())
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
func (s *Spool) NewBuffer() *Buffer { return &Buffer{spool: cmp.Or(s, &Spool{})} }

// SealedAt returns a buffer of an earlier run. It can be read after Reopen.
func SealedAt(p Place) *Buffer { return &Buffer{place: p} }

// Write gives all of the buffer's space back if it fails, and then fails from there on.
func (b *Buffer) Write(p []byte) (int, error) {
	size := b.place.Size + int64(len(p))
	switch {
	case b.err != nil:
	case b.segment == nil && size <= bufferMemory && b.spool.memory.Load() < totalMemory:
		b.spool.memory.Add(int64(len(p)))
		b.data = append(b.data, p...)
	default:
		b.err = b.spill()
		if b.err == nil {
			b.freeMemory()
			b.err = b.segment.writeAt(p, b.place.Size)
		}
	}
	if b.err != nil {
		b.Close()
		return 0, notHeld(b.err)
	}
	b.place.Size, b.place.Sum = size, int64(crc32.Update(uint32(b.place.Sum), crc32.IEEETable, p))
	return len(p), nil
}

func notHeld(err error) error { return fmt.Errorf("%w: %w", ErrNotHeld, err) }

// writeAt writes at an offset within the buffer that has borrowed the segment.
func (g *segment) writeAt(p []byte, offset int64) error {
	return AwaitRoom(offset, func() error {
		_, err := g.WriteAt(p, g.size+offset)
		return err
	})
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
	if b.segment != nil {
		return nil
	}
	g, err := b.spool.borrow()
	if err != nil {
		return err
	}
	if err := g.writeAt(b.data, 0); err != nil {
		b.spool.release(g)
		if g.size > 0 {
			return b.spill() // where files are limited in size, another may still have room
		}
		return err
	}
	b.segment, b.appending = g, true
	b.place.Segment, b.place.Offset = g.number, g.size
	return nil
}

// Seal ends the writing. In a spool with a Dir, the buffer is then at its Place.
// After an error it can still be read.
func (b *Buffer) Seal() error {
	if b.Size() == 0 {
		return nil
	}
	if b.spool.Dir != "" {
		if err := b.spill(); err != nil {
			return notHeld(err)
		}
	}
	if b.appending {
		b.appending = false
		b.segment.size += b.place.Size
		b.segment.idle.Store(b.segment.size < segmentSize)
	}
	return nil
}

// Place says where the buffer lies, once it is sealed.
func (b *Buffer) Place() Place {
	if b == nil {
		return Place{}
	}
	return b.place
}

// Size returns the number of bytes.
func (b *Buffer) Size() int64 { return b.Place().Size }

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

func (b *Buffer) intact() bool { return Checksum(b.Reader()) == b.Place().Sum }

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
	if b.data != nil {
		b.spool.memory.Add(-int64(len(b.data)))
		b.data = nil
	}
}

// Close frees the buffer's space, and leaves it empty.
func (b *Buffer) Close() {
	if b == nil {
		return
	}
	b.freeMemory()
	if b.appending {
		_ = b.segment.Truncate(b.place.Offset) // otherwise the space goes with the segment
		b.segment.idle.Store(true)
	}
	if b.segment != nil {
		b.spool.release(b.segment)
	}
	*b = Buffer{spool: b.spool, err: b.err}
}
