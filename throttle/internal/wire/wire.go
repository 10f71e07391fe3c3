// Package wire reads and writes the fields of stored records.
package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"iter"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// ErrDamaged marks a record that fails its checksum, or does not parse.
var ErrDamaged = errors.New("damaged record")

// A Wire reads or writes a record. One function lists a record's fields for
// both directions, so the two cannot drift apart.
type Wire struct {
	// Version is that of the record.
	Version byte
	Reading bool

	data    []byte
	damaged bool
}

// NewWriter starts a record.
func NewWriter(version byte) Wire {
	return Wire{Version: version, data: append(make([]byte, 0, 512), version)}
}

// Grow makes room for n more bytes.
func (w *Wire) Grow(n int) { w.data = slices.Grow(w.data, n) }

// Sealed returns the record that was written, with its checksum.
func (w *Wire) Sealed() []byte {
	return binary.LittleEndian.AppendUint64(w.data, xxhash.Sum64(w.data))
}

// NewReader tests the checksum first, so that damage never passes for a newer version.
func NewReader(record []byte) (Wire, error) {
	end := len(record) - 8
	if end < 1 || xxhash.Sum64(record[:end]) != binary.LittleEndian.Uint64(record[end:]) {
		return Wire{}, ErrDamaged
	}
	return Wire{Version: record[0], Reading: true, data: record[1:end]}, nil
}

// Over reads fields that have no version or checksum around them.
func Over(data []byte) Wire { return Wire{Reading: true, data: data} }

// Written returns the fields so far. The zero Wire writes them bare.
func (w *Wire) Written() []byte { return w.data }

// More reports whether anything is left to read.
func (w *Wire) More() bool { return len(w.data) > 0 }

// Finish returns ErrDamaged unless all was read, and made sense.
func (w *Wire) Finish() error {
	if w.damaged || w.More() {
		return ErrDamaged
	}
	return nil
}

// Fail marks the record as damaged.
func (w *Wire) Fail() { w.data, w.damaged = nil, true }

// Ints encodes or decodes each field, depending on w.Reading. So do the methods below.
func (w *Wire) Ints(fields ...*int64) {
	for _, field := range fields {
		if !w.Reading {
			w.data = binary.AppendVarint(w.data, *field)
			continue
		}
		var n int
		*field, n = binary.Varint(w.data)
		if n <= 0 {
			w.Fail()
			continue
		}
		w.data = w.data[n:]
	}
}

// Small writes n, or returns the number that it reads, which must be from 0 to most.
func (w *Wire) Small(n, most int) int {
	wide := int64(n)
	w.Ints(&wide)
	if w.Reading && (wide < 0 || wide > int64(most)) {
		w.Fail()
		return 0
	}
	return int(wide)
}

// set keeps what has been read. Writing leaves a field alone, since other goroutines may be reading it.
func set[T any](w *Wire, field *T, read T) {
	if w.Reading {
		*field = read
	}
}

// Enum encodes or decodes one of the constants from 0 to last.
func Enum[E ~uint8](w *Wire, field *E, last E) { set(w, field, E(w.Small(int(*field), int(last)))) }

// Flag encodes or decodes a boolean.
func (w *Wire) Flag(field *bool) {
	n := 0
	if *field {
		n = 1
	}
	set(w, field, w.Small(n, 1) == 1)
}

// ID encodes or decodes 64 bits.
func (w *Wire) ID(field *uint64) {
	wide := int64(*field)
	w.Ints(&wide)
	set(w, field, uint64(wide))
}

// Float encodes or decodes a float by its bits.
func (w *Wire) Float(field *float64) {
	bits := math.Float64bits(*field)
	w.ID(&bits)
	set(w, field, math.Float64frombits(bits))
}

// Bytes writes a byte string, or returns the one that it reads. That is part of the record, not a copy.
func (w *Wire) Bytes(field []byte) []byte {
	n := w.Small(len(field), len(w.data))
	if w.Reading {
		return w.next(n)
	}
	w.Append(field)
	return field
}

// next reads n bytes.
func (w *Wire) next(n int) (data []byte) {
	if n < 0 || n > len(w.data) {
		w.Fail()
		return nil
	}
	data, w.data = w.data[:n], w.data[n:]
	return data
}

// Text encodes or decodes strings.
func (w *Wire) Text(fields ...*string) {
	for _, field := range fields {
		set(w, field, string(w.Bytes([]byte(*field))))
	}
}

// List encodes or decodes a slice's length, and returns the slice, whose elements come next.
func List[S ~[]E, E any](w *Wire, field *S) S {
	n := w.Small(len(*field), len(w.data))
	if w.Reading {
		*field = slices.Grow(S(nil), n)[:n]
	}
	return *field
}

// Each is List, and gives each element's address.
func Each[E any](w *Wire, field *[]E) iter.Seq[*E] {
	return func(yield func(*E) bool) {
		for i := range List(w, field) {
			if !yield(&(*field)[i]) {
				return
			}
		}
	}
}

// Append writes bytes as they are.
func (w *Wire) Append(data []byte) { w.data = append(w.data, data...) }

// Rest reads all that is left.
func (w *Wire) Rest() []byte { return w.next(len(w.data)) }

// WriteSection writes a tag, a length in four bytes, and the fields that write adds.
// It leaves the section out if they are all zero, as a reader then takes them to be.
func (w *Wire) WriteSection(tag int, write func()) {
	before := len(w.data)
	w.data = append(binary.AppendVarint(w.data, int64(tag)), 0, 0, 0, 0)
	start := len(w.data)
	write()
	binary.LittleEndian.PutUint32(w.data[start-4:], uint32(len(w.data)-start))
	if len(bytes.TrimLeft(w.data[start:], "\x00")) == 0 {
		w.data = w.data[:before]
	}
}

// ReadSection returns a section's tag, and a reader of its fields.
func (w *Wire) ReadSection() (tag int, fields Wire) {
	tag = w.Small(0, math.MaxInt32)
	var length [4]byte
	copy(length[:], w.next(4))
	return tag, Wire{Version: w.Version, Reading: true, data: w.next(int(binary.LittleEndian.Uint32(length[:])))}
}
