// Package record writes JSON lines whose fields may be too large for memory.
package record

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"unicode/utf8"

	"github.com/thr/thr/cmd/internal/spool"
	"github.com/thr/thr/throttle"
)

// A Field is spooled output. If it is not UTF-8, it is written in base64, with
// "_base64" added to its name.
type Field struct {
	Name    string
	Content *spool.Buffer // nil leaves the field out
}

// Number returns a cost without its unit.
func Number(c throttle.Cost) json.Number {
	c.Unit = ""
	return json.Number(c.String())
}

type writer struct {
	out     *bufio.Writer
	chunk   [32 << 10]byte
	scratch bytes.Buffer
}

var writers = sync.Pool{New: func() any { return &writer{out: bufio.NewWriterSize(nil, 64<<10)} }}

// Write writes the struct head, with fields added, as one line.
func Write(out io.Writer, head any, fields ...Field) error {
	w := writers.Get().(*writer)
	defer writers.Put(w)
	w.out.Reset(out)
	// Errors of a bufio.Writer stick, and come out of Flush.
	object, err := w.encode(head)
	if err != nil {
		return err
	}
	_, _ = w.out.Write(bytes.TrimSuffix(object, []byte("}")))
	for _, f := range fields {
		if f.Content == nil {
			continue
		}
		if err := w.field(f); err != nil {
			return err
		}
	}
	_, _ = w.out.WriteString("}\n")
	return w.out.Flush()
}

// encode returns JSON that is valid until the next call.
func (w *writer) encode(value any) ([]byte, error) {
	w.scratch.Reset()
	encoder := json.NewEncoder(&w.scratch)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(w.scratch.Bytes()), err
}

var errBinary = errors.New("not UTF-8")

func (w *writer) field(f Field) error {
	err := w.eachChunk(f.Content.Reader(), func(chunk []byte) error {
		if !utf8.Valid(chunk) {
			return errBinary
		}
		return nil
	})
	switch {
	case errors.Is(err, errBinary):
		_, _ = w.out.WriteString(`,"` + f.Name + `_base64":"`)
		encoder := base64.NewEncoder(base64.StdEncoding, w.out)
		err = errors.Join(f.Content.CopyTo(encoder), encoder.Close())
	case err == nil:
		_, _ = w.out.WriteString(`,"` + f.Name + `":"`)
		err = w.eachChunk(f.Content.Reader(), func(chunk []byte) error {
			quoted, err := w.encode(string(chunk))
			if err == nil {
				_, err = w.out.Write(quoted[1 : len(quoted)-1])
			}
			return err
		})
	}
	_ = w.out.WriteByte('"')
	return err
}

// eachChunk never cuts a character in two.
func (w *writer) eachChunk(r io.Reader, use func([]byte) error) error {
	for held := 0; ; {
		n, err := io.ReadFull(r, w.chunk[held:])
		n += held
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return use(w.chunk[:n])
		} else if err != nil {
			return err
		}
		end := n - 1
		for end > n-utf8.UTFMax && !utf8.RuneStart(w.chunk[end]) {
			end--
		}
		if err := use(w.chunk[:end]); err != nil {
			return err
		}
		held = copy(w.chunk[:], w.chunk[end:n])
	}
}
