// Package ahead reads the start of a body before its user does.
package ahead

import (
	"io"
	"slices"
	"time"
)

// pieceSize is how much room is made for each read.
const pieceSize = 2 << 10

// A Reader gives all that Source holds, whether or not Fill has read it first. It is for one goroutine at a time.
type Reader struct {
	Source io.Reader
	// Held is what Fill has read and Read has not given. Err, if set, follows it, and is io.EOF at the end.
	Held []byte
	Err  error
	// pending, if set, delivers the read that Fill stopped waiting for.
	pending chan piece
}

// A piece is one read into the room behind Held.
type piece struct {
	size int
	err  error
}

// Fill reads until it holds limit bytes or Source ends. With patience, it gives up
// after so long and reports false. A read of Source is then still under way.
func (r *Reader) Fill(limit int, patience time.Duration) (inTime bool) {
	var timeUp <-chan time.Time
	if patience > 0 {
		timeUp = time.After(patience)
	}
	for len(r.Held) < limit && r.Err == nil {
		r.Held = slices.Grow(r.Held, min(limit-len(r.Held), pieceSize))
		room, pending := r.Held[len(r.Held):min(cap(r.Held), limit)], make(chan piece, 1)
		read := func() {
			size, err := r.Source.Read(room)
			pending <- piece{size, err}
		}
		r.pending = pending
		if timeUp == nil {
			read()
		} else {
			go read()
		}
		if !r.receive(timeUp) {
			return false
		}
	}
	return true
}

func (r *Reader) receive(timeUp <-chan time.Time) (inTime bool) {
	select {
	case p := <-r.pending:
		r.Held, r.Err, r.pending = r.Held[:len(r.Held)+p.size], p.err, nil
		return true
	case <-timeUp:
		return false
	}
}

// Read gives Err along with the last of what is held.
func (r *Reader) Read(p []byte) (n int, err error) {
	if len(r.Held) == 0 && r.Err == nil {
		if r.pending == nil {
			n, r.Err = r.Source.Read(p)
			return n, r.Err
		}
		r.receive(nil)
	}
	n = copy(p, r.Held)
	r.Held = r.Held[n:]
	if len(r.Held) > 0 {
		return n, nil
	}
	return n, r.Err
}
