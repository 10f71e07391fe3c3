// Package journal remembers which items of a job are finished, and keeps their
// output from when it is whole until it is safely in the output file.
//
// A step's output is sealed in the folder FILE.waiting, and then the journal says in
// turn: where it lies, that it is being written, that it is written, and that it is
// synced. A rerun can take over after any of these.
package journal

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/thr/thr/cmd/internal/spool"
)

// ErrBusy means that another run still had the journal when ctx ended.
var ErrBusy = errors.New("in use by another run")

// A Key stands for an item, so that the journal holds no credentials. The zero Key
// stands for the output's header.
type Key [16]byte

// KeyOf returns the key of the first item that has this text.
func KeyOf(text string) Key {
	sum := sha256.Sum256([]byte(text))
	return Key(sum[:16])
}

// A Counter tells equal items apart, so that one that is listed twice is done twice.
type Counter map[Key]uint32

// Next returns the key of the next occurrence of an item, and its number from 1.
func (c Counter) Next(first Key) (key Key, occurrence uint32) {
	key = first
	binary.BigEndian.PutUint32(key[12:], binary.BigEndian.Uint32(key[12:])^c[first])
	c[first]++
	return key, c[first]
}

// A Position is how far an item has come.
type Position struct {
	// Pages counts the requests or jobs that have given it a result.
	Pages int32
	// Next says where it goes on.
	Next string
}

// Finished reports whether nothing more is to be run.
func (p Position) Finished() bool { return p.Pages > 0 && p.Next == "" }

// A Step is the end of one request or job, with the position that it leads to.
type Step struct {
	Key Key
	Position
	Failed bool
	Output spool.Output

	places  [2]spool.Place // of Output
	at      int64          // where its writing began in the output file
	written bool
	unkept  bool // Keep could not record it
}

func (s *Step) hasOutput() bool { return s.places[0].Size+s.places[1].Size > 0 }

// A History is what earlier runs did for an item.
type History struct {
	Position
	// Waiting holds the steps whose output is still to be written, in order.
	Waiting  []*Step
	Failures int32
	Dropped  bool
}

// A Journal is held by one run at a time. Take, Untaken and Write are each for one
// goroutine at a time. The rest is safe for concurrent use.
type Journal struct {
	// Spool is where the output of steps must be held.
	Spool spool.Spool
	past
	lock *flock.Flock
	sink *spool.Sink
	// output identifies the sink's file.
	output  Key
	closing chan struct{}
	syncer  sync.WaitGroup

	mu       sync.Mutex
	file     *os.File
	size     int64
	unsynced []spool.Output
	// stopped, once set, is why no more output may be written.
	stopped atomic.Pointer[error]
}

func newJournal(path string, file *os.File) *Journal {
	return &Journal{Spool: spool.Spool{Dir: path + ".waiting"}, past: newPast(), file: file, closing: make(chan struct{})}
}

// Open creates or reads a journal. If another run has it, Open calls waiting
// and waits for that run to end.
func Open(ctx context.Context, path string, waiting func()) (*Journal, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("journal: %w", err)
	}
	j := newJournal(path, file)
	j.lock = flock.New(path)
	if runtime.GOOS == "windows" {
		j.lock = flock.New(path + ".lock") // there a lock would also stop our own reads
	}
	locked, err := j.lock.TryLock()
	if err == nil && !locked {
		if ctx.Err() == nil {
			waiting()
		}
		_, err = j.lock.TryLockContext(ctx, 100*time.Millisecond)
		if err != nil && ctx.Err() != nil {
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

// Read returns what a journal says, and changes nothing. The result serves only
// for CheckJob and Take. A journal that does not exist is empty.
func Read(path string) (*Journal, error) {
	file, err := os.Open(path)
	j := newJournal(path, file)
	if err == nil {
		err = errors.Join(j.load(), file.Close())
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("journal %s: %w", path, err)
	}
	return j, nil
}

// HasOldItems reports whether versions 1 and 2 have recorded items, which go by their text.
func (j *Journal) HasOldItems() bool { return j.oldItems }

// Take returns what earlier runs did for an item, and whether they knew it.
func (j *Journal) Take(key Key) (History, bool) {
	if j.finished[key] {
		return History{Position: Position{Pages: 1}}, true
	}
	h := j.items[key]
	if h == nil {
		return History{}, false
	}
	delete(j.items, key)
	return History{h.last(), h.Waiting, h.Failures, h.Dropped}, true
}

// Untaken returns the waiting output of items that are no longer in the input.
func (j *Journal) Untaken() (waiting []*Step) {
	for _, key := range slices.SortedFunc(maps.Keys(j.items), func(a, b Key) int { return slices.Compare(a[:], b[:]) }) {
		waiting = append(waiting, j.items[key].Waiting...)
	}
	return waiting
}

// HasPassed reports whether an item may have passed on a host in an earlier run.
func (j *Journal) HasPassed(host string) bool { return j.oldItems || j.passed[KeyOf(host)] }

// Passed records that an item has passed on a host.
func (j *Journal) Passed(host string) error { return j.log(line(passed, KeyOf(host), "")) }

// Dropped records that an item is not to be done.
func (j *Journal) Dropped(key Key) error { return j.log(line(dropped, key, "")) }

// Close saves the journal and lets the next run have it.
func (j *Journal) Close() error {
	close(j.closing)
	j.syncer.Wait()
	_ = os.Remove(j.reservePath())
	err := j.sync()
	_ = os.Remove(j.Spool.Dir) // only if it is empty
	return errors.Join(err, j.file.Close(), j.lock.Unlock())
}
