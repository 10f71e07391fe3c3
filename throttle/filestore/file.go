package filestore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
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
	handle  *os.File // nil if the file does not exist
	buffer  []byte
	frame   []byte
	size    int
	body    []byte // nil if there is no whole frame
	expires int64
	lostAt  time.Time // set if the file exists without a whole frame
}

func (f *file) open(path string, flag int) (err error) {
	f.path = path
	f.handle, err = openFile(path, flag)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (f *file) close() error {
	handle := f.handle
	f.handle, f.body, f.lostAt = nil, nil, time.Time{}
	if handle == nil {
		return nil
	}
	return handle.Close()
}

// peek reads a file without the lock.
func (f *file) peek(path string) error {
	if err := f.open(path, os.O_RDONLY); err != nil {
		return err
	}
	err := f.read()
	body := f.body
	err = errors.Join(err, f.close())
	f.body = body
	return err
}

func (f *file) read() error {
	err := f.readOnce()
	if err == nil && !f.lostAt.IsZero() {
		err = f.readOnce() // without the lock, a write may have overtaken the read in both copies
	}
	return err
}

func (f *file) readOnce() error {
	f.body, f.lostAt, f.size = nil, time.Time{}, 0
	if f.handle == nil {
		return nil
	}
	if f.buffer == nil {
		f.buffer = make([]byte, 16<<10)
	}
	for {
		n, err := readAt(f.handle, f.buffer)
		if err != nil && !errors.Is(err, io.EOF) {
			return &fs.PathError{Op: "read", Path: f.path, Err: err}
		}
		f.size = n
		if n < len(f.buffer) || n >= maxFileSize {
			break
		}
		f.buffer = make([]byte, 4*n)
	}
	data := f.buffer[:f.size]
	frame := wholeFrame(data)
	if frame == nil {
		frame = wholeFrame(data[f.size/2:])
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
		f.expires, f.body = int64(byteOrder.Uint64(frame[8:])), frame[headerSize:]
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

// write leaves f as read would.
func (f *file) write(body []byte, expires int64) error {
	frame := append(append(f.frame[:0], magic...), frameVersion)
	frame = byteOrder.AppendUint64(byteOrder.AppendUint32(frame, uint32(len(body))), uint64(expires))
	frame = append(frame, body...)
	frame = byteOrder.AppendUint64(frame, xxhash.Sum64(frame))
	half, roomy := f.size/2, len(frame)+len(frame)/8+64
	f.frame, f.body, f.size = frame, frame[headerSize:headerSize+len(body)], 2*roomy
	switch {
	case 2*roomy >= maxFileSize:
		return fmt.Errorf("write %s: the record is over %d MB", f.path, maxFileSize>>21)
	case f.handle == nil:
		return f.create(bytes.Repeat(padded(frame, roomy), 2))
	case len(frame) > half:
		// Growing spoils the old second copy, so the first is written last.
		if err := f.writeAt(padded(frame, roomy), roomy); err != nil {
			return err
		}
		return f.writeAt(frame, 0)
	case half > 2*roomy+512:
		if err := f.writeAt(append(padded(frame, roomy), frame...), 0); err != nil {
			return err
		}
		return f.handle.Truncate(int64(2 * roomy))
	}
	// A write goes from front to back, so one call puts the copies in sequence.
	f.frame, f.size = append(padded(frame, half), frame...), 2*half
	return f.writeAt(f.frame, 0)
}

func padded(frame []byte, size int) []byte { return append(frame, make([]byte, size-len(frame))...) }

func (f *file) writeAt(data []byte, offset int) error {
	_, err := f.handle.WriteAt(data, int64(offset))
	return err
}

// create makes the file appear whole, since an empty one would count as damaged.
func (f *file) create(content []byte) error {
	temporary := f.path + ".new"
	_ = os.Remove(temporary) // left by a crash, perhaps another user's
	handle, err := createFile(temporary)
	if err != nil {
		return err
	}
	_, err = handle.Write(content)
	if err := errors.Join(err, handle.Close()); err != nil {
		_ = os.Remove(temporary)
		return err
	}
	if err := os.Rename(temporary, f.path); err != nil {
		return err
	}
	return f.open(f.path, os.O_RDWR)
}

func (f *file) sync() error {
	if f.handle == nil {
		return nil
	}
	return f.handle.Sync()
}
