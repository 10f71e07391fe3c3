// Package spool holds output until its turn, in memory while it is small and in
// files after that, and then writes it whole.
package spool

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
)

const (
	segmentSize = 32 << 20 // a segment that has passed it takes no new buffer
	segmentName = "%d.output"
)

// A Spool is the space that a run's buffers share. The zero value uses temporary
// files. It is safe for concurrent use.
type Spool struct {
	// Dir, if set, is a folder where sealed buffers outlive the process.
	Dir string

	memory atomic.Int64

	mu       sync.Mutex
	segments map[int64]*segment
	last     int64 // the highest number of a segment
}

// A segment is a file that buffers append to, one at a time. So many buffers need
// few descriptors, and a buffer that fails can give its space back at once.
// A segment goes when its last buffer is closed.
type segment struct {
	*os.File
	number int64
	size   int64 // of its sealed buffers
	users  int
	idle   atomic.Bool // the next buffer may append to it
}

// borrow returns a segment that is the caller's to append to, until it is set idle.
func (s *Spool) borrow() (*segment, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for number, g := range s.segments {
		if g.idle.Load() {
			g.idle.Store(false)
			return s.useLocked(number)
		}
	}
	return s.useLocked(s.last + 1)
}

// useLocked adds a user to a segment, which it opens or creates for the first.
func (s *Spool) useLocked(number int64) (*segment, error) {
	if s.segments == nil {
		s.segments = map[int64]*segment{}
	}
	if s.segments[number] == nil {
		file, err := s.open(number)
		if err != nil {
			return nil, err
		}
		s.segments[number], s.last = &segment{File: file, number: number}, max(s.last, number)
	}
	s.segments[number].users++
	return s.segments[number], nil
}

func (s *Spool) open(number int64) (*os.File, error) {
	if s.Dir != "" {
		return os.OpenFile(filepath.Join(s.Dir, fmt.Sprintf(segmentName, number)), os.O_RDWR|os.O_CREATE, 0o600)
	}
	file, err := os.CreateTemp("", "thr-output-")
	if err == nil {
		// Unlinked, it leaves nothing behind even after kill -9. Windows refuses
		// this, and release removes it instead.
		_ = os.Remove(file.Name())
	}
	return file, err
}

func (s *Spool) release(g *segment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g.users--
	if g.users == 0 {
		delete(s.segments, g.number)
		_ = errors.Join(g.Close(), os.Remove(g.Name())) // nothing in it is needed
	}
}

// Files returns the paths of the segments in Dir, by their numbers.
func (s *Spool) Files() map[int64]string {
	paths := map[int64]string{}
	entries, _ := os.ReadDir(s.Dir) // there may be no folder
	for _, entry := range entries {
		var number int64
		if _, err := fmt.Sscanf(entry.Name(), segmentName+"\n", &number); err == nil {
			paths[number] = filepath.Join(s.Dir, entry.Name())
		}
	}
	return paths
}

// Reopen gives the outputs that earlier runs sealed their files, and removes all other
// segments. It must come before any other use. The outputs may not be Intact.
func (s *Spool) Reopen(outputs []Output) (err error) {
	for _, o := range outputs {
		for _, b := range []*Buffer{o.Stdout, o.Stderr} {
			if err == nil && b.Size() > 0 {
				b.spool = s
				b.segment, err = s.useLocked(b.place.Segment)
			}
		}
	}
	for number, path := range s.Files() {
		if err == nil && s.segments[number] == nil {
			err = os.Remove(path)
		}
	}
	return err
}
