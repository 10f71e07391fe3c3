package filter

import (
	"bufio"
	"errors"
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
// sticks. It is safe for concurrent use.
type output struct {
	config *Config
	// reordered means that a last line without a terminator may be overtaken, and so must not join the next.
	reordered bool

	mu     sync.Mutex
	buffer *bufio.Writer
	// unfinished means that the last text had no terminator.
	unfinished bool
	flushedAt  time.Time
}

func newOutput(c *Config) *output {
	stdout, _ := c.Console.Writers(c.ShowProgress)
	return &output{config: c, buffer: bufio.NewWriterSize(stdout, outputSize)}
}

// write writes texts, which make so many lines, and returns their length.
func (o *output) write(lines int64, texts ...[]byte) (size int, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, text := range texts {
		if o.unfinished && o.reordered {
			_ = o.buffer.WriteByte(o.config.Terminator)
		}
		_, err = o.buffer.Write(text)
		o.unfinished = len(text) > 0 && text[len(text)-1] != o.config.Terminator
		size += len(text)
	}
	o.config.Progress.Done.Add(lines)
	o.config.Progress.Bytes.Add(int64(size))
	return size, err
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

// send writes lines that have their slots, and adds their weight to the backlog.
// It flushes them, except under byLine with no backlog, where lines gather into larger writes.
func (f *filter) send(lines, weight int64, texts ...[]byte) error {
	size, err := f.out.write(lines, texts...)
	if f.method == byLine && f.backlog == nil {
		return err
	}
	err = errors.Join(err, f.out.flush())
	f.backlog.wrote(size, weight)
	f.watchRead()
	return err
}
