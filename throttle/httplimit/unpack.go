package httplimit

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"strings"
	"sync"
)

func canUnpack(encoding string) bool {
	return encoding == "gzip" || encoding == "x-gzip" || encoding == "deflate"
}

func encodingOf(h http.Header) string { return strings.ToLower(h.Get("Content-Encoding")) }

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// unpack returns a reader of what r holds. It starts at the first Read, so that a bad start is a read error too.
func unpack(h http.Header, r io.Reader) io.Reader {
	opened := sync.OnceValues(func() (io.Reader, error) {
		// An empty body is not a broken one.
		buffered := bufio.NewReader(r)
		if _, err := buffered.Peek(1); err != nil {
			return nil, err
		}
		if encodingOf(h) == "deflate" {
			return zlib.NewReader(buffered)
		}
		return gzip.NewReader(buffered)
	})
	return readerFunc(func(p []byte) (int, error) {
		plain, err := opened()
		if err != nil {
			return 0, err
		}
		return plain.Read(p)
	})
}

// teeUnpacked returns a reader of r's own bytes, which writes them to w unpacked.
// What cannot be unpacked still goes to the reader.
func teeUnpacked(h http.Header, r io.Reader, w io.Writer) io.Reader {
	var packed bytes.Buffer
	var ended error
	plain := io.TeeReader(unpack(h, io.TeeReader(r, &packed)), w)
	return readerFunc(func(p []byte) (int, error) {
		for packed.Len() == 0 && ended == nil && len(p) > 0 {
			_, ended = plain.Read(p)
		}
		if packed.Len() > 0 {
			return packed.Read(p)
		}
		return r.Read(p)
	})
}

// unpackable returns h, or a copy that accepts only the encodings that unpack knows.
func unpackable(h http.Header) http.Header {
	accepted := strings.ToLower(strings.Join(h["Accept-Encoding"], ","))
	if accepted == "" {
		return h
	}
	var kept []string
	for member := range strings.SplitSeq(accepted, ",") {
		name, _, _ := strings.Cut(member, ";")
		if canUnpack(strings.TrimSpace(name)) {
			kept = append(kept, strings.TrimSpace(member))
		}
	}
	h = h.Clone()
	h.Set("Accept-Encoding", cmp.Or(strings.Join(kept, ", "), "identity"))
	return h
}
