// Package journal remembers which items are finished, by their content, and
// keeps their output from when it is whole until it has been written.
package journal

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

const syncEvery = 5 * time.Second

// ErrBusy means that another run still had the journal when ctx ended.
var ErrBusy = errors.New("in use by another run")

// A Digest stands for an item, so that the journal holds no credentials.
type Digest [16]byte

// DigestOf returns an item's digest.
func DigestOf(item string) Digest {
	sum := sha256.Sum256([]byte(item))
	return Digest(sum[:16])
}

// A Step is one finished request or job: a whole item, or one page of it.
type Step struct {
	Digest Digest
	// ID tells apart equal items. All steps of an item share it.
	ID uint64
	// Page counts from 1.
	Page int32
	// Next says where the next page is. It is empty if the item is finished.
	Next string
}

// A History is what earlier runs did for one occurrence of an item.
type History struct {
	// Last is its latest step, or the zero Step if there was none.
	Last Step
	// Waiting is the output that is still to be written, in order.
	Waiting []*Kept
	// Denials counts how often a server turned the item's credentials down.
	Denials int32
}

// Finished reports whether nothing more is to be run.
func (h *History) Finished() bool { return h.Last.Page > 0 && h.Last.Next == "" }

// A Journal is held by one run at a time. Take and Untaken are for one
// goroutine. The rest is safe for concurrent use.
type Journal struct {
	finished finished
	denials  map[Digest]int32
	begun    map[Digest][]*History

	waiting folder
	lock    *flock.Flock

	mu       sync.Mutex
	file     *os.File
	line     []byte
	syncedAt time.Time
}

// Open creates or reads a journal. If another run has it, Open calls waiting
// and waits for that run to end.
func Open(ctx context.Context, path string, waiting func()) (*Journal, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("journal: %w", err)
	}
	j := &Journal{file: file, waiting: folder{path: path + waitingSuffix}, lock: flock.New(lockPath(path)), syncedAt: time.Now()}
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
		err = j.load(true)
	}
	if err != nil {
		_ = errors.Join(j.lock.Unlock(), file.Close()) // nothing was recorded
		return nil, fmt.Errorf("journal %s: %w", path, err)
	}
	return j, nil
}

// Read returns what a journal says, and changes nothing. The result serves only
// for Take. A journal that does not exist is empty.
func Read(path string) (*Journal, error) {
	file, err := os.Open(path)
	j := &Journal{file: file, waiting: folder{path: path + waitingSuffix}}
	if err == nil {
		err = errors.Join(j.load(false), j.waiting.closeFiles(), file.Close())
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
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

// Take returns what earlier runs did for an item. Each record answers for one
// occurrence, so an item that is listed twice is done twice.
func (j *Journal) Take(d Digest) History {
	if j.finished.take(d) {
		return History{Last: Step{Digest: d, Page: 1}}
	}
	var h History
	if begun := j.begun[d]; len(begun) > 0 {
		h, j.begun[d] = *begun[0], begun[1:]
	}
	h.Denials = j.denials[d]
	return h
}

// Untaken returns the waiting output of items that are no longer in the input.
func (j *Journal) Untaken() (waiting []*Kept) {
	for _, begun := range j.begun {
		for _, h := range begun {
			waiting = append(waiting, h.Waiting...)
		}
	}
	j.begun = nil
	sortByAge(waiting)
	return waiting
}

// Record notes that a step is finished, and has no output left to write.
func (j *Journal) Record(s Step) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.line = appendStep(j.line[:0], s)
	return j.writeLocked()
}

// RecordDenial notes that a server turned the item's credentials down.
func (j *Journal) RecordDenial(d Digest) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.line = appendDigest(append(j.line[:0], denied+" "...), d)
	return j.writeLocked()
}

func (j *Journal) writeLocked() error {
	_, err := j.file.Write(j.line)
	if err != nil {
		_, _ = j.file.WriteString("\n") // what follows must not join a line that was cut short
	} else if time.Since(j.syncedAt) > syncEvery {
		j.syncedAt, err = time.Now(), j.file.Sync()
	}
	return err
}

// Close saves the journal and lets the next run have it.
func (j *Journal) Close() error {
	return errors.Join(j.file.Sync(), j.waiting.close(), j.file.Close(), j.lock.Unlock())
}
