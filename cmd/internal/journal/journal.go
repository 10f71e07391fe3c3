// Package journal remembers which items are finished, by their content.
package journal

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/thr/thr/throttle"
)

const (
	title  = "thr journal "
	header = title + "1"
)

// ErrBusy means that another run still had the journal when ctx ended.
var ErrBusy = errors.New("in use by another run")

// A Digest stands for an item, so that the journal holds no credentials.
type Digest [16]byte

// DigestOf returns an item's digest.
func DigestOf(item string) Digest {
	sum := sha256.Sum256([]byte(item))
	return Digest(sum[:16])
}

// A Journal is held by one run at a time. Claim and Record may be called
// together, but neither from two goroutines.
type Journal struct {
	file     *os.File
	lock     *flock.Flock
	finished map[Digest]int32
	syncedAt time.Time
}

// Open creates or reads a journal. If another run has it, Open calls waiting
// and waits for that run to end.
func Open(ctx context.Context, path string, waiting func()) (*Journal, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, fmt.Errorf("journal: %w", err)
	}
	j := &Journal{file: file, lock: flock.New(lockPath(path)), syncedAt: time.Now()}
	locked, err := j.lock.TryLock()
	if err == nil && !locked {
		if ctx.Err() == nil {
			waiting()
		}
		if _, err = j.lock.TryLockContext(ctx, 100*time.Millisecond); err != nil && ctx.Err() != nil {
			err = ErrBusy
		}
	}
	if err == nil {
		err = j.load()
	}
	if err != nil {
		_ = errors.Join(j.lock.Unlock(), file.Close()) // nothing was recorded
		return nil, fmt.Errorf("journal %s: %w", path, err)
	}
	return j, nil
}

func lockPath(path string) string {
	if runtime.GOOS == "windows" {
		return path + ".lock" // there a lock would also stop our own reads
	}
	return path
}

func (j *Journal) load() error {
	info, err := j.file.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("not a regular file")
	}
	missing, err := j.read(bufio.NewReaderSize(j.file, 64<<10), info.Size())
	if err == nil && missing != "" {
		_, err = j.file.WriteString(missing)
	}
	return err
}

// read returns what must be added for the next record to start a line.
func (j *Journal) read(r *bufio.Reader, size int64) (missing string, err error) {
	j.finished = make(map[Digest]int32, min(size/33, 1<<24))
	first, err := r.ReadSlice('\n')
	// An editor may have added a byte order mark. UTF-16 could not be appended to.
	switch version := strings.TrimSpace(strings.TrimPrefix(string(first), "\uFEFF")); {
	case errors.Is(err, io.EOF) && strings.HasPrefix(header, string(first)):
		return header[len(first):] + "\n", nil
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull):
		return "", err
	case !strings.HasPrefix(version, title):
		return "", errors.New("not a thr journal, so it is left alone; name a new file")
	case version != header:
		return "", throttle.ErrNewerFormat
	}
	for last := first[len(first)-1]; ; {
		line, err := r.ReadSlice('\n')
		var d Digest
		// A line that a crash cut short is passed over, and its item done again.
		if digits := bytes.TrimSpace(line); len(digits) == 2*len(d) {
			if _, err := hex.Decode(d[:], digits); err == nil {
				j.finished[d]++
			}
		}
		switch {
		case errors.Is(err, io.EOF) && len(line) == 0 && last == '\n':
			return "", nil
		case errors.Is(err, io.EOF):
			return "\n", nil
		case err != nil && !errors.Is(err, bufio.ErrBufferFull):
			return "", err
		}
		last = line[len(line)-1]
	}
}

// Claim reports whether an earlier run finished the item. Each record answers
// for one occurrence, so an item that is listed twice is done twice.
func (j *Journal) Claim(d Digest) bool {
	n := j.finished[d]
	if n > 0 {
		j.finished[d] = n - 1
	}
	return n > 0
}

// Record notes that an item is finished and its output written.
func (j *Journal) Record(d Digest) error {
	_, err := j.file.Write(append(hex.AppendEncode(nil, d[:]), '\n'))
	if err == nil && time.Since(j.syncedAt) > 5*time.Second {
		j.syncedAt, err = time.Now(), j.file.Sync()
	}
	return err
}

// Close saves the journal and lets the next run have it.
func (j *Journal) Close() error { return errors.Join(j.file.Sync(), j.file.Close(), j.lock.Unlock()) }
