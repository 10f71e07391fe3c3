package journal

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/thr/thr/cmd/internal/spool"
)

// A Kept is a step's output, which outlives a crash until it has been written.
type Kept struct {
	Step
	// failed marks the output of an item that will be done again.
	failed         bool
	segment        *segment
	offset         int64 // of its header
	stdout, stderr int64 // lengths
	// at is where its writing began in the output file, or -1.
	at      int64
	written bool
	// small is a copy of the output, if that is too short to be worth reading back.
	small []byte
}

const smallOutput = 128

func (k *Kept) start() int64 { return k.offset + int64(len(header{})+len(k.Next)) }
func (k *Kept) end() int64   { return k.start() + k.stdout + k.stderr }

func sortByAge(kept []*Kept) {
	slices.SortFunc(kept, func(a, b *Kept) int {
		return cmp.Or(cmp.Compare(a.segment.number, b.segment.number), cmp.Compare(a.offset, b.offset))
	})
}

// Keep stores what write gives. A step that failed is not recorded: its output is
// kept only so that a rerun can finish writing it. If an item ends with no output
// at all, it is recorded at once and Keep returns nil.
func (j *Journal) Keep(s Step, failed bool, write func(stdout, stderr io.Writer) error) (*Kept, error) {
	f := &j.waiting
	f.mu.Lock()
	defer f.mu.Unlock()
	k := &Kept{Step: s, failed: failed, at: -1}
	a := &appender{folder: f, kept: k}
	a.sum.Reset()
	f.buffer = append(f.buffer[:0], make([]byte, len(header{}))...)
	errorText := new(spool.Spool).NewBuffer()
	defer errorText.Close()
	_, err := io.WriteString(a, s.Next)
	err = cmp.Or(err, write(a, errorText))
	k.stdout = a.length - int64(len(s.Next))
	err = cmp.Or(err, errorText.CopyTo(a))
	k.stderr = a.length - int64(len(s.Next)) - k.stdout
	switch {
	case err == nil && a.length == 0 && failed:
		return nil, nil //nolint:nilnil // nothing to keep
	case err == nil && a.length == 0 && s.Page == 1:
		return nil, j.Record(s)
	case err == nil:
		if a.length <= smallOutput && k.stdout > 0 {
			k.small = slices.Clone(f.buffer[len(header{})+len(s.Next):])
		}
		err = a.finish()
	}
	if err != nil {
		f.retireLocked() // nothing may follow a piece that was cut short
		return nil, fmt.Errorf("keep output: %w", err)
	}
	return k, nil
}

// A Writer writes kept output. It is for one goroutine at a time.
type Writer struct {
	journal        *Journal
	stdout, stderr io.Writer
	file           *os.File // nil unless standard output is a regular file
}

// Writer returns the Writer for a run whose stdout goes to file. It first finishes
// whatever an earlier run left half written there.
func (j *Journal) Writer(file *os.File, stdout, stderr io.Writer) (*Writer, error) {
	w := &Writer{journal: j, stdout: stdout, stderr: stderr}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		w.file = file
	}
	for _, k := range j.waiting.started {
		if err := w.mend(k); err != nil {
			return nil, err
		}
	}
	j.waiting.started = nil
	j.waiting.sweep()
	return w, nil
}

// Write writes the output and records its step, unless that has been done.
func (w *Writer) Write(k *Kept) error {
	if k.written {
		return nil
	}
	if w.file != nil && k.stdout > 0 {
		at, err := w.file.Seek(0, io.SeekEnd)
		if err == nil {
			_, err = k.segment.file.WriteAt(byteOrder.AppendUint64(nil, uint64(at+1)), k.offset)
		}
		if err != nil {
			return err
		}
	}
	return w.writeFrom(k, 0)
}

var copyBuffers = sync.Pool{New: func() any { return new([flushSize]byte) }}

func (k *Kept) copyTo(w io.Writer, from, length int64) error {
	if k.small != nil {
		_, err := w.Write(k.small[from : from+length])
		return err
	}
	buffer := copyBuffers.Get().(*[flushSize]byte)
	defer copyBuffers.Put(buffer)
	_, err := io.CopyBuffer(struct{ io.Writer }{w}, io.NewSectionReader(k.segment.file, k.start()+from, length), buffer[:])
	return err
}

func (w *Writer) writeFrom(k *Kept, from int64) error {
	err := k.copyTo(w.stdout, from, k.stdout-from)
	if err == nil && k.stderr > 0 {
		err = k.copyTo(w.stderr, k.stdout, k.stderr)
	}
	if err == nil && !k.failed {
		err = w.journal.Record(k.Step)
	}
	if k.written = err == nil; k.written {
		w.journal.waiting.release(k.segment)
	}
	return err
}

// mend finishes output that an earlier run began to write to this file. Output that
// is not found there is written whole in its turn, or dropped if its step failed.
func (w *Writer) mend(k *Kept) error {
	have, err := w.alreadyWritten(k)
	switch {
	case err != nil:
		return err
	case have > 0 && (!k.failed || have < k.stdout):
		return w.writeFrom(k, have)
	case k.failed:
		w.journal.waiting.release(k.segment)
	}
	return nil
}

// alreadyWritten returns how many bytes of the output are in the file. It returns 0
// if the file has other bytes in their place.
func (w *Writer) alreadyWritten(k *Kept) (int64, error) {
	if w.file == nil {
		return 0, nil
	}
	size, err := w.file.Seek(0, io.SeekEnd)
	have := min(size-k.at, k.stdout)
	if err != nil || have <= 0 {
		return 0, err
	}
	// A shell opens the file only for writing, so it is opened again to be read.
	readable, err := os.Open(fmt.Sprint("/proc/self/fd/", w.file.Fd()))
	if err != nil {
		if size-k.at > k.stdout {
			return 0, nil
		}
		return have, nil // the length is all there is to go by
	}
	defer func() { _ = readable.Close() }()
	want, got := sha256.New(), sha256.New()
	if err := k.copyTo(want, 0, have); err != nil {
		return 0, err
	}
	_, _ = io.Copy(got, io.NewSectionReader(readable, k.at, have)) // what cannot be read differs
	if !bytes.Equal(want.Sum(nil), got.Sum(nil)) {
		return 0, nil
	}
	return have, nil
}
