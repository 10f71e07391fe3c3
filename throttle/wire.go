package throttle

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/cespare/xxhash/v2"
)

// recordVersion is the format that docs/formats.md describes.
const recordVersion = 1

var (
	byteOrder  = binary.LittleEndian
	errDamaged = errors.New("damaged record")
)

// A wire reads or writes a record. One function lists a record's fields for
// both directions, so the two cannot drift apart.
type wire struct {
	data    []byte
	reading bool
	damaged bool
}

func newWriter(size int) wire { return wire{data: append(make([]byte, 0, size), recordVersion)} }

func (w *wire) sealed() []byte { return byteOrder.AppendUint64(w.data, xxhash.Sum64(w.data)) }

// newReader checks the checksum first, so that damage never passes for a newer version.
func newReader(record []byte) (wire, error) {
	end := len(record) - 8
	switch {
	case end < 1 || xxhash.Sum64(record[:end]) != byteOrder.Uint64(record[end:]):
		return wire{}, errDamaged
	case record[0] != recordVersion:
		return wire{}, ErrNewerFormat
	}
	return wire{data: record[1:end], reading: true}, nil
}

func (w *wire) finish() error {
	if w.damaged || len(w.data) > 0 {
		return errDamaged
	}
	return nil
}

func (w *wire) fail() { w.data, w.damaged = nil, true }

func (w *wire) ints(fields ...*int64) {
	for _, field := range fields {
		if !w.reading {
			w.data = binary.AppendVarint(w.data, *field)
			continue
		}
		var n int
		if *field, n = binary.Varint(w.data); n <= 0 {
			w.fail()
			continue
		}
		w.data = w.data[n:]
	}
}

// small passes a number from 0 to most.
func (w *wire) small(n, most int) int {
	wide := int64(n)
	if w.ints(&wide); wide < 0 || w.reading && wide > int64(most) {
		w.fail()
		return 0
	}
	return int(wide)
}

func (w *wire) flag(field *bool) {
	n := 0
	if *field {
		n = 1
	}
	*field = w.small(n, 1) == 1
}

func (w *wire) id(id uint64) uint64 {
	wide := int64(id)
	w.ints(&wide)
	return uint64(wide)
}

func (w *wire) float(field *float64) { *field = math.Float64frombits(w.id(math.Float64bits(*field))) }

// bytes passes a byte string. What it reads is part of the record, not a copy.
func (w *wire) bytes(field []byte) []byte {
	n := w.small(len(field), len(w.data)-1)
	if !w.reading {
		w.data = append(w.data, field...)
		return field
	}
	if n > len(w.data) {
		w.fail()
		return nil
	}
	field, w.data = w.data[:n], w.data[n:]
	return field
}

func (w *wire) text(fields ...*string) {
	for _, field := range fields {
		if !w.reading {
			w.data = appendText(w.data, *field)
		} else if read := w.bytes(nil); string(read) != *field {
			*field = string(read)
		}
	}
}

func appendText(data []byte, text string) []byte {
	return append(binary.AppendVarint(data, int64(len(text))), text...)
}

// list passes a slice's length and returns the slice, for its elements to be
// passed next. Reading reuses what it holds.
func list[S ~[]E, E any](w *wire, field *S) S {
	n := w.small(len(*field), len(w.data))
	if n > cap(*field) {
		*field = make(S, n)
	}
	*field = (*field)[:n]
	return *field
}
