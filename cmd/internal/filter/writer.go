package filter

import (
	"bufio"
	"sync"
	"time"
)

// maxBuffered is the longest that a line with a slot waits for others to be written with.
const maxBuffered = time.Millisecond

// A lineWriter gathers single lines into larger writes. It is safe for concurrent use.
type lineWriter struct {
	filter *filter

	mu  sync.Mutex
	out *bufio.Writer
	// unfinished means that the last line had no terminator.
	unfinished bool
	flushedAt  time.Time
}

func (w *lineWriter) open(f *filter) { w.filter, w.out = f, bufio.NewWriterSize(f.out, bufferSize) }

func (w *lineWriter) write(lines ...line) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f, size := w.filter, 0
	for i := range lines {
		// In a queue, a last line without a terminator may be overtaken, and must not join the next.
		if w.unfinished && f.queue != nil {
			_ = w.out.WriteByte(f.Terminator) // an error sticks
		}
		text := lines[i].text
		_, err = w.out.Write(text)
		w.unfinished, size = text[len(text)-1] != f.Terminator, size+len(text)
	}
	f.Progress.Done.Add(int64(len(lines)))
	f.Progress.Bytes.Add(int64(size))
	return err
}

func (w *lineWriter) flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.out.Buffered() > 0 {
		w.flushedAt = time.Now()
	}
	return w.out.Flush()
}

// flushOld flushes unless that was done a moment ago.
func (w *lineWriter) flushOld() error {
	if w.quietFor() < maxBuffered {
		return nil
	}
	return w.flush()
}

// quietFor returns the time since anything was flushed.
func (w *lineWriter) quietFor() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Since(w.flushedAt)
}
