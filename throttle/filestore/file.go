package filestore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/thr/thr/throttle"
)

// A frame is "thr", a version byte, the body's length, the expiry, the body
// and a checksum of all that. Every version keeps the length and the checksum.
const (
	magic        = "thr"
	frameVersion = 1
	headerSize   = 16
	checksumSize = 8
	maxFileSize  = 256 << 20
)

var byteOrder = binary.LittleEndian

// A file holds one frame twice: at its start and at its middle. They are
// written one after the other, so a crash can tear only one.
type file struct {
	path    string
	handle  *os.File // nil if the file is closed, or does not exist
	content []byte
	body    []byte // nil if there is no whole frame
	expires int64
	lostAt  time.Time // set if the file exists without a whole frame
}

// peek reads a file without the lock.
func peek(path string) (*file, error) {
	f := &file{path: path}
	err := f.read(os.O_RDONLY)
	return f, errors.Join(err, f.close())
}

func (f *file) close() error {
	handle := f.handle
	f.handle = nil
	if handle == nil {
		return nil
	}
	return handle.Close()
}

// read opens the file in the given way, unless it is open, and reads it. A file that does not exist has no body.
func (f *file) read(flag int) (err error) {
	if f.handle == nil {
		f.handle, err = openFile(f.path, flag)
	}
	// Without the lock, a write may overtake the read in both copies, so a file that seems lost is read twice.
	f.body, f.lostAt = nil, time.Time{}
	for tries := 0; tries < 2 && err == nil && f.body == nil; tries++ {
		err = f.readFrame()
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (f *file) readFrame() error {
	// Asking for the size first would take as long as the read does.
	for size := max(cap(f.content), 16<<10); ; size *= 4 {
		buffer := slices.Grow(f.content[:0], size)[:size]
		n, err := readAt(f.handle, buffer)
		if err != nil && !errors.Is(err, io.EOF) {
			return &fs.PathError{Op: "read", Path: f.path, Err: err}
		}
		f.content = buffer[:n]
		if n < size || n >= maxFileSize {
			break
		}
	}
	frame := wholeFrame(f.content)
	if frame == nil {
		frame = wholeFrame(f.content[len(f.content)/2:])
	}
	switch {
	case frame == nil:
		info, err := f.handle.Stat()
		if err != nil {
			return err
		}
		// File times come from a coarse clock that runs a little behind.
		f.lostAt = info.ModTime().Add(10 * time.Millisecond)
	case frame[len(magic)] != frameVersion:
		return fmt.Errorf("%s: %w", f.path, throttle.ErrNewerFormat)
	default:
		f.expires, f.body, f.lostAt = int64(byteOrder.Uint64(frame[8:])), frame[headerSize:], time.Time{}
	}
	return nil
}

// wholeFrame returns the frame at the start of data, less its checksum, or nil.
func wholeFrame(data []byte) []byte {
	if len(data) < headerSize+checksumSize || !bytes.HasPrefix(data, []byte(magic)) {
		return nil
	}
	end := headerSize + int64(byteOrder.Uint32(data[4:]))
	if end+checksumSize > int64(len(data)) || xxhash.Sum64(data[:end]) != byteOrder.Uint64(data[end:]) {
		return nil
	}
	return data[:end]
}

// write replaces the body. It reuses the memory of the one that was read.
func (f *file) write(body []byte, expires int64) (err error) {
	before := len(f.content)
	frame := append(append(f.content[:0], magic...), frameVersion)
	frame = byteOrder.AppendUint64(byteOrder.AppendUint32(frame, uint32(len(body))), uint64(expires))
	frame = append(frame, body...)
	frame = byteOrder.AppendUint64(frame, xxhash.Sum64(frame))
	half, roomy := before/2, len(frame)+len(frame)/8+64
	if len(frame) > half || half > 2*roomy+512 {
		half = roomy
	}
	frame = append(frame, make([]byte, half-len(frame))...)
	f.content, f.body = frame, body
	f.content = append(f.content, frame...)
	switch {
	case 2*half >= maxFileSize:
		return fmt.Errorf("write %s: the record is over %d MB", f.path, maxFileSize>>21)
	case f.handle == nil:
		return f.create()
	case 2*half > before:
		_, err = f.handle.WriteAt(frame, int64(half)) // growing spoils the old second copy, so the new one comes first
	}
	if err == nil {
		_, err = f.handle.WriteAt(f.content, 0) // a write goes from front to back, so one call puts the copies in sequence
	}
	if err == nil && 2*half < before {
		err = f.handle.Truncate(int64(2 * half))
	}
	return err
}

// create makes the file appear whole, since an empty one would count as damaged.
func (f *file) create() error {
	temporary := f.path + ".new"
	_ = os.Remove(temporary) // left by a crash, perhaps another user's
	handle, err := createFile(temporary)
	if err != nil {
		return err
	}
	_, err = handle.Write(f.content)
	if err := errors.Join(err, handle.Close()); err != nil {
		_ = os.Remove(temporary)
		return err
	}
	if err = os.Rename(temporary, f.path); err == nil {
		f.handle, err = openFile(f.path, os.O_RDWR)
	}
	return err
}
