package filter

import (
	"bufio"
	"sync"
	"time"
)

const (
	// maxBuffered is the longest that a line with a slot waits for others to be written with.
	maxBuffered = time.Millisecond
	// outputSize is below bufferSize, so that a whole buffer is written without a copy.
	outputSize = 64 << 10
)

// An output gathers lines into larger writes, and counts them. An error in writing
// sticks, and comes out of every later flush. It is safe for concurrent use.
type output struct {
	*Config
	// reordered means that a last line without a terminator may be overtaken, and so must not join the next.
	reordered bool

	mu     sync.Mutex
	buffer *bufio.Writer
	// unfinished means that the last text had no terminator.
	unfinished bool
	flushedAt  time.Time
}

// write writes text, which is not empty and makes so many lines.
func (o *output) write(text []byte, lines int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.unfinished && o.reordered {
		_ = o.buffer.WriteByte(o.Terminator)
	}
	_, _ = o.buffer.Write(text)
	o.unfinished = text[len(text)-1] != o.Terminator
	o.Progress.Done.Add(lines)
	o.Progress.Bytes.Add(int64(len(text)))
}

func (o *output) flush() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.buffer.Buffered() > 0 {
		o.flushedAt = time.Now()
	}
	return o.buffer.Flush()
}

// flushOld flushes unless that was done a moment ago.
func (o *output) flushOld() error {
	if o.quietFor() < maxBuffered {
		return nil
	}
	return o.flush()
}

// quietFor returns the time since anything was flushed.
func (o *output) quietFor() time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	return time.Since(o.flushedAt)
}
