package meter

import (
	"encoding/binary"
	"iter"
	"slices"
)

// A log holds a sliding window's entries but the newest, oldest first. They
// stay in their stored form, so loading and saving a log is one copy.
//
// An entry holds every event that is later than the entry before it, and not
// later than its own date.
type log struct {
	// packed holds, from offset on, two varints an entry: the time since the
	// entry before, and the amount less the rule's grain.
	packed []byte
	offset int
	start  int64 // the date the first entry counts from
	end    int64 // the date of the last entry
	// oldest is not after the first entry's date, and spares reading it. It is not stored.
	oldest int64
}

func (l *log) size() int { return len(l.packed) - l.offset }

// first returns the oldest entry and its length, which is 0 if there is none.
func (l *log) first(grain int64) (at, amount int64, length int) {
	rest := l.packed[l.offset:]
	gap, n := binary.Uvarint(rest)
	if n <= 0 {
		return 0, 0, 0
	}
	extra, m := binary.Varint(rest[n:])
	if m <= 0 {
		return 0, 0, 0
	}
	return l.start + int64(gap), grain + extra, n + m
}

func (l *log) drop(at int64, length int) {
	l.start = at
	l.offset += length
}

func appendEntry(packed []byte, gap, extra int64) []byte {
	return binary.AppendVarint(binary.AppendUvarint(packed, uint64(gap)), extra)
}

func (l *log) push(at, extra int64) {
	if l.offset > 0 && l.offset >= l.size() {
		l.packed, l.offset = l.packed[:copy(l.packed, l.packed[l.offset:])], 0
	}
	if len(l.packed) == 0 {
		l.start, l.end = at, at
	}
	l.packed, l.end = appendEntry(l.packed, at-l.end, extra), at
}

// add changes the entry that holds the events of a date, and returns by how much.
func (l *log) add(date, delta, grain int64) int64 {
	for cursor := *l; ; {
		at, amount, length := cursor.first(grain)
		switch {
		case length == 0:
			return 0
		case at >= date:
			delta = max(delta, -amount)
			var entry [2 * binary.MaxVarintLen64]byte
			l.packed = slices.Replace(l.packed, cursor.offset, cursor.offset+length, appendEntry(entry[:0], at-cursor.start, amount+delta-grain)...)
			return delta
		}
		cursor.drop(at, length)
	}
}

func (l *log) entries(grain int64) iter.Seq2[int64, int64] {
	return func(yield func(at, amount int64) bool) {
		for cursor := *l; ; {
			at, amount, length := cursor.first(grain)
			if length == 0 || !yield(at, amount) {
				return
			}
			cursor.drop(at, length)
		}
	}
}
