// Package record writes JSON lines whose fields may be too large for memory.
package record

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"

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

// Write writes the struct head, with fields added, as one line.
func Write(out io.Writer, head any, fields ...Field) error {
	object, err := marshal(head)
	if err != nil {
		return err
	}
	// Errors of a bufio.Writer stick, and come out of Flush.
	line := bufio.NewWriter(out)
	_, _ = line.Write(bytes.TrimSuffix(object, []byte("}")))
	for _, f := range fields {
		if f.Content != nil {
			err = cmp.Or(err, f.writeTo(line))
		}
	}
	_, _ = line.WriteString("}\n")
	return cmp.Or(err, line.Flush())
}

func (f Field) writeTo(line *bufio.Writer) error {
	name, encoder := f.Name, wholeCharacters(escaper{line})
	if errors.Is(f.copyTo(wholeCharacters(io.Discard)), encoding.ErrInvalidUTF8) {
		name, encoder = name+"_base64", base64.NewEncoder(base64.StdEncoding, line)
	}
	_, _ = line.WriteString(`,"` + name + `":"`)
	return cmp.Or(f.copyTo(encoder), line.WriteByte('"'))
}

func (f Field) copyTo(w io.WriteCloser) error { return cmp.Or(f.Content.CopyTo(w), w.Close()) }

// wholeCharacters passes UTF-8 on to w in pieces that cut no character, and refuses anything else.
func wholeCharacters(w io.Writer) io.WriteCloser {
	return transform.NewWriter(w, encoding.UTF8Validator)
}

// An escaper writes text as the inside of a JSON string.
type escaper struct{ out io.Writer }

func (e escaper) Write(text []byte) (int, error) {
	quoted, _ := marshal(string(text)) // any string can be marshalled
	_, err := e.out.Write(quoted[1 : len(quoted)-1])
	return len(text), err
}

// marshal differs from json.Marshal in leaving <, > and & as they are.
func marshal(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes()), err
}
