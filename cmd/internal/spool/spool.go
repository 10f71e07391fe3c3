// Package spool holds output until its turn, in memory while it is small and in
// files after that, and then writes it whole.
package spool

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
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
	segments map[int]*segment
	idle     []*segment // those that no buffer is appending to
	last     int        // the highest number of a segment
}

// A segment is a file that buffers append to, one at a time. So many buffers need
// few descriptors, and a buffer that fails can give its space back at once.
// A segment goes when its last buffer is closed.
type segment struct {
	*os.File
	number int
	size   int64 // of its sealed buffers
	users  int
}

// borrow returns a segment that is the caller's to append to, until giveBack.
func (s *Spool) borrow() (*segment, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := len(s.idle) - 1; n >= 0 {
		g := s.idle[n]
		s.idle = s.idle[:n]
		g.users++
		return g, nil
	}
	return s.openLocked(s.last+1, os.O_CREATE|os.O_TRUNC)
}

func (s *Spool) giveBack(g *segment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g.size < segmentSize {
		s.idle = append(s.idle, g)
	}
}

func (s *Spool) openLocked(number, flags int) (g *segment, err error) {
	g = &segment{number: number, users: 1}
	if s.Dir != "" {
		g.File, err = os.OpenFile(filepath.Join(s.Dir, fmt.Sprintf(segmentName, number)), os.O_RDWR|flags, 0o600)
	} else {
		g.File, err = os.CreateTemp("", "thr-output-")
	}
	if err != nil {
		return nil, err
	}
	if s.Dir == "" {
		// Unlinked, it leaves nothing behind even after kill -9. Windows refuses
		// this, and release removes it instead.
		_ = os.Remove(g.Name())
	}
	if s.segments == nil {
		s.segments = map[int]*segment{}
	}
	s.segments[number], s.last = g, max(s.last, number)
	return g, nil
}

func (s *Spool) release(g *segment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g.users--
	if g.users == 0 {
		s.idle = slices.DeleteFunc(s.idle, func(other *segment) bool { return other == g })
		delete(s.segments, g.number)
		_ = errors.Join(g.Close(), os.Remove(g.Name())) // nothing in it is needed
	}
}

// Reopen returns the output that an earlier run sealed. It may not be Intact.
func (s *Spool) Reopen(places [2]Place) (Output, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var buffers [2]*Buffer
	for i, p := range places {
		if p.Size == 0 {
			continue
		}
		g := s.segments[p.Segment]
		if g == nil {
			var err error
			g, err = s.openLocked(p.Segment, os.O_CREATE)
			if err != nil {
				return Output{}, err
			}
		} else {
			g.users++
		}
		buffers[i] = &Buffer{spool: s, segment: g, place: p}
	}
	return Output{buffers[0], buffers[1]}, nil
}

// Files returns the paths of the segments in Dir, by their numbers.
func (s *Spool) Files() map[int]string {
	paths := map[int]string{}
	entries, _ := os.ReadDir(s.Dir) // there may be no folder
	for _, entry := range entries {
		var number int
		_, err := fmt.Sscanf(entry.Name()+"\n", segmentName+"\n", &number)
		if err == nil {
			paths[number] = filepath.Join(s.Dir, entry.Name())
		}
	}
	return paths
}

// Sweep removes the segments of earlier runs that have not been reopened.
func (s *Spool) Sweep() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for number, path := range s.Files() {
		if s.segments[number] == nil {
			err = cmp.Or(err, os.Remove(path))
		}
	}
	return err
}
