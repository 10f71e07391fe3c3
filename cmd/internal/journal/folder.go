package journal

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"
)

const (
	waitingSuffix = ".waiting"
	segmentSuffix = ".output"
	segmentSize   = 32 << 20
	flushSize     = 256 << 10
)

// A folder holds kept output in segments. Each is appended to by one run, and
// goes once all of its output is written.
type folder struct {
	path string
	// started is the output that an earlier run began to write.
	started []*Kept

	mu       sync.Mutex
	segments map[int]*segment
	current  *segment
	last     int // the highest number in use
	buffer   []byte
}

type segment struct {
	file   *os.File
	number int
	size   int64
	users  int
}

// A header starts each piece of output. The step's Next follows it, then standard
// output, then standard error. Its fields, by offset:
//
//	0  where it began in the output file, plus 1, or 0 before that
//	8  checksum of what follows the header, and then of the rest of the header
//	16 digest, 32 id, 40 length of standard output, 48 of standard error
//	56 page, 60 length of Next, 64 failed
type header [65]byte

var byteOrder = binary.LittleEndian

func (k *Kept) header(content *xxhash.Digest) (h header) {
	copy(h[16:], k.Digest[:])
	byteOrder.PutUint64(h[32:], k.ID)
	byteOrder.PutUint64(h[40:], uint64(k.stdout))
	byteOrder.PutUint64(h[48:], uint64(k.stderr))
	byteOrder.PutUint32(h[56:], uint32(k.Page))
	byteOrder.PutUint32(h[60:], uint32(len(k.Next)))
	if k.failed {
		h[64] = 1
	}
	_, _ = content.Write(h[16:])
	byteOrder.PutUint64(h[8:], content.Sum64())
	return h
}

// intact tests the checksum.
func (k *Kept) intact() bool {
	var stored header
	sum, in := xxhash.New(), io.NewSectionReader(k.segment.file, k.offset, k.end()-k.offset)
	_, err := io.ReadFull(in, stored[:])
	if err == nil {
		_, err = io.Copy(sum, in)
	}
	made := k.header(sum)
	return err == nil && [8]byte(made[8:]) == [8]byte(stored[8:])
}

// files returns the numbers of the segments on disk. Other files are not thr's.
func (f *folder) files() (numbers []int, err error) {
	entries, err := os.ReadDir(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		if digits, ok := strings.CutSuffix(e.Name(), segmentSuffix); ok {
			if number, err := strconv.Atoi(digits); err == nil {
				numbers = append(numbers, number)
			}
		}
	}
	return numbers, err
}

func (f *folder) name(number int) string {
	return filepath.Join(f.path, strconv.Itoa(number)+segmentSuffix)
}

func (f *folder) clear() error {
	numbers, err := f.files()
	for _, number := range numbers {
		err = errors.Join(err, os.Remove(f.name(number)))
	}
	return err
}

func (f *folder) open(number, flags int) (*segment, error) {
	file, err := os.OpenFile(f.name(number), os.O_RDWR|flags, 0o600)
	if err != nil {
		return nil, err
	}
	if f.segments == nil {
		f.segments = map[int]*segment{}
	}
	f.segments[number], f.last = &segment{file: file, number: number}, max(f.last, number)
	return f.segments[number], nil
}

// load returns all that the segments hold, whether or not it has been written.
func (f *folder) load() (map[stepID]*Kept, error) {
	numbers, err := f.files()
	if err != nil {
		return nil, err
	}
	slices.Sort(numbers) // a step that was kept twice ends up with its later output
	all := map[stepID]*Kept{}
	for _, number := range numbers {
		g, err := f.open(number, 0)
		if err != nil {
			return nil, err
		}
		if err := g.scan(func(k *Kept) { all[k.id()] = k }); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// scan stops at the first piece that a crash cut short.
func (g *segment) scan(found func(*Kept)) error {
	info, err := g.file.Stat()
	if err != nil {
		return err
	}
	in := bufio.NewReaderSize(g.file, 64<<10)
	for size := uint64(info.Size()); size-uint64(g.size) >= uint64(len(header{})); {
		var h header
		if _, err := io.ReadFull(in, h[:]); err != nil {
			return err
		}
		stdout, stderr, next := byteOrder.Uint64(h[40:]), byteOrder.Uint64(h[48:]), uint64(byteOrder.Uint32(h[60:]))
		if h == (header{}) || max(stdout, stderr) > size || uint64(g.size)+uint64(len(h))+next+stdout+stderr > size {
			break
		}
		text := make([]byte, next)
		if _, err := io.ReadFull(in, text); err != nil {
			return err
		}
		if _, err := in.Discard(int(stdout + stderr)); err != nil {
			return err
		}
		k := &Kept{
			Step:    Step{Digest(h[16:]), byteOrder.Uint64(h[32:]), int32(byteOrder.Uint32(h[56:])), string(text)},
			segment: g, offset: g.size, stdout: int64(stdout), stderr: int64(stderr),
			at: int64(byteOrder.Uint64(h[:])) - 1, failed: h[64] == 1,
		}
		g.size = k.end()
		found(k)
	}
	return nil
}

// An appender adds one piece of output to the folder, whose mutex is held. A
// small piece takes one write. A large one gets its header last.
type appender struct {
	*folder
	kept    *Kept
	sum     xxhash.Digest
	flushed int64
	length  int64
}

func (a *appender) Write(p []byte) (int, error) {
	_, _ = a.sum.Write(p)
	a.length += int64(len(p))
	if a.buffer = append(a.buffer, p...); len(a.buffer) < flushSize {
		return len(p), nil
	}
	return len(p), a.flush()
}

func (a *appender) flush() error {
	if a.kept.segment == nil {
		g, err := a.currentLocked()
		if err != nil {
			return err
		}
		a.kept.segment, a.kept.offset = g, g.size
	}
	n, err := a.kept.segment.file.WriteAt(a.buffer, a.kept.offset+a.flushed)
	a.flushed, a.buffer = a.flushed+int64(n), a.buffer[:0]
	return err
}

func (a *appender) finish() (err error) {
	h, small := a.kept.header(&a.sum), a.flushed == 0
	if small {
		copy(a.buffer, h[:])
	}
	if err = a.flush(); err == nil && !small {
		_, err = a.kept.segment.file.WriteAt(h[:], a.kept.offset)
	}
	if err == nil {
		a.kept.segment.size = a.kept.end()
		a.kept.segment.users++
	}
	return err
}

func (f *folder) currentLocked() (g *segment, err error) {
	if f.current != nil && f.current.size < segmentSize {
		return f.current, nil
	}
	f.retireLocked()
	if err := os.MkdirAll(f.path, 0o700); err != nil {
		return nil, err
	}
	f.current, err = f.open(f.last+1, os.O_CREATE|os.O_EXCL)
	return f.current, err
}

// retireLocked appends no more to the current segment.
func (f *folder) retireLocked() {
	if g := f.current; g != nil {
		f.current = nil
		f.sweepLocked(g)
	}
}

func (f *folder) release(g *segment) {
	f.mu.Lock()
	defer f.mu.Unlock()
	g.users--
	f.sweepLocked(g)
}

// sweepLocked removes a segment that is not needed. One that stays does no harm,
// since the journal says that its output was written.
func (f *folder) sweepLocked(g *segment) {
	if g.users == 0 && g != f.current {
		delete(f.segments, g.number)
		_ = errors.Join(g.file.Close(), os.Remove(g.file.Name()))
	}
}

func (f *folder) sweep() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.retireLocked()
	for _, g := range f.segments {
		f.sweepLocked(g)
	}
}

func (f *folder) closeFiles() (err error) {
	for _, g := range f.segments {
		err = errors.Join(err, g.file.Close())
	}
	return err
}

func (f *folder) close() error {
	if f.sweep(); len(f.segments) == 0 && f.last > 0 {
		_ = os.Remove(f.path) // only if it is empty
	}
	return f.closeFiles()
}
