package item

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

const (
	byteOrderMark = "\uFEFF"
	bufferSize    = 64 << 10
)

// ErrNotText is the Err of an item that is not UTF-8.
var ErrNotText = errors.New(`not UTF-8 text; save the file as UTF-8, or as "CSV UTF-8" in a spreadsheet`)

// encodings lists what each byte order mark announces.
var encodings = map[string]encoding.Encoding{
	byteOrderMark: encoding.Nop,
	"\xFF\xFE":    unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
	"\xFE\xFF":    unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
}

// binaryFormats says what to do with files that are mistaken for text, by their first bytes.
var binaryFormats = map[string]string{
	"PK\x03\x04":       `a spreadsheet or a zip file is not text; save the sheet as "CSV UTF-8"`,
	"\xD0\xCF\x11\xE0": `a spreadsheet is not text; save the sheet as "CSV UTF-8"`,
	"\x1F\x8B":         "the input is compressed; unpack it first, as with zcat",
}

// TrimBOM returns text without a byte order mark at its start.
func TrimBOM(text string) string { return strings.TrimPrefix(text, byteOrderMark) }

// Decode returns r as UTF-8 without a byte order mark.
func Decode(in io.Reader) *bufio.Reader {
	r := reader{in: bufio.NewReaderSize(in, bufferSize)}
	r.decode()
	return r.in
}

// decode reads on in the encoding that a byte order mark announces, and returns a Table that has both.
func (r *reader) decode() Table {
	for mark, enc := range encodings {
		if r.skipPrefix(mark) {
			r.in = bufio.NewReaderSize(enc.NewDecoder().Reader(r.in), bufferSize)
			return Table{BOM: mark, Encoding: enc}
		}
	}
	return Table{Encoding: encoding.Nop}
}

func checkText(text string) error {
	if strings.Contains(text, "\x00") {
		return errors.New("not text, since it holds a NUL byte; save the file as UTF-8, or add -0 if NUL bytes separate the items")
	}
	if !utf8.ValidString(text) {
		return ErrNotText
	}
	return nil
}
