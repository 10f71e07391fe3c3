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
	"maps"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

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
// It holds how often each has occurred, by its first key.
type Counter map[Key]uint32

// Next returns the key of the next occurrence of an item.
func (c Counter) Next(first Key) Key {
	key := first
	binary.BigEndian.PutUint32(key[12:], binary.BigEndian.Uint32(key[12:])^c[first])
	c[first]++
	return key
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
	spool.Output
	Failed bool
	// Unkept means that Keep could not record it. Write tries again, after the output.
	Unkept bool

	kept    bool  // the journal says where its output lies
	at      int64 // where its writing began in the output file
	written bool
}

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
//
// One that was not opened knows and records nothing, and only writes output to its Sink.
type Journal struct {
	// Spool is where the output of steps must be held.
	Spool spool.Spool
	// Sink must be set before CheckOutput and Begin.
	Sink *spool.Sink
	past
	path string
	lock *flock.Flock
	// output identifies the Sink's file.
	output  Key
	closing chan struct{}
	syncer  errgroup.Group

	mu       sync.Mutex
	file     *os.File
	unsynced []spool.Output
	// stopped, once set, is why no more output may be written.
	stopped atomic.Pointer[error]
}

// Open creates or reads a journal. If another run has it, Open calls waiting
// and waits for that run to end.
func (j *Journal) Open(ctx context.Context, path string, waiting func()) (err error) {
	j.file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return fmt.Errorf("journal: %w", err)
	}
	j.path, j.lock, j.closing = path, flock.New(path), make(chan struct{})
	if runtime.GOOS == "windows" {
		j.lock = flock.New(path + ".lock") // there a lock would also stop our own reads
	}
	locked, err := j.lock.TryLock()
	if err == nil && !locked && ctx.Err() == nil {
		waiting()
		locked, err = j.lock.TryLockContext(ctx, 100*time.Millisecond)
	}
	switch {
	case locked:
		return j.Read(path)
	case ctx.Err() != nil:
		err = ErrBusy
	}
	return j.named(err)
}

// Read finds what a journal says, and changes no file. Without Open, it serves only
// for CheckJob and Take. A journal that does not exist is empty.
func (j *Journal) Read(path string) error {
	j.path, j.Spool.Dir = path, path+".waiting"
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = errors.Join(j.load(file), file.Close())
	}
	return j.named(err)
}

// named puts the journal's name before an error, if there is one.
func (j *Journal) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("journal %s: %w", j.path, err)
}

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
	for _, s := range h.Waiting {
		h.Position = s.Position
	}
	return *h, true
}

// Untaken returns the waiting output of the items that have not been taken.
func (j *Journal) Untaken() (waiting []*Step) {
	for _, key := range slices.SortedFunc(maps.Keys(j.items), func(a, b Key) int { return slices.Compare(a[:], b[:]) }) {
		waiting = append(waiting, j.items[key].Waiting...)
	}
	return waiting
}

// HasPassed reports whether an item may have passed on a host in an earlier run.
func (j *Journal) HasPassed(host string) bool { return j.HasOldItems || j.passed[KeyOf(host)] }

// Passed records that an item has passed on a host.
func (j *Journal) Passed(host string) error { return j.log(line(passed, KeyOf(host), "")) }

// Dropped records that an item is not to be done.
func (j *Journal) Dropped(key Key) error { return j.log(line(dropped, key, "")) }

// Close saves the journal and lets the next run have it. It must follow Open, even one that failed.
func (j *Journal) Close() error {
	if j.lock == nil {
		return nil
	}
	close(j.closing)
	return errors.Join(j.syncer.Wait(), j.file.Close(), j.lock.Unlock())
}
