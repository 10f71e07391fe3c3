package httplimit

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

// unpack returns a reader of what r holds under a Content-Encoding, gzip or deflate. It may read the start of r.
func unpack(encoding string, r io.Reader) (io.Reader, error) {
	switch strings.ToLower(strings.TrimSpace(encoding)) {
	case "identity":
		return r, nil
	case "gzip", "x-gzip":
		return gzip.NewReader(r)
	case "deflate":
		// zlib, unlike gzip, takes an empty body for a broken one.
		buffered := bufio.NewReader(r)
		if _, err := buffered.Peek(1); err != nil {
			return nil, err
		}
		return zlib.NewReader(buffered)
	}
	return nil, fmt.Errorf("unknown Content-Encoding %q", encoding)
}

// An unpacker starts at the first Read, so that a bad start is a read error too.
type unpacker struct {
	io.ReadCloser
	encoding string
	plain    io.Reader
}

// unpacked returns resp's body unpacked, unless it is only a part or has an unknown encoding.
func unpacked(resp *http.Response) io.ReadCloser {
	encoding := strings.ToLower(resp.Header.Get("Content-Encoding"))
	if resp.StatusCode == http.StatusPartialContent || !slices.Contains([]string{"gzip", "x-gzip", "deflate"}, encoding) {
		return resp.Body
	}
	return &unpacker{ReadCloser: resp.Body, encoding: encoding}
}

func (u *unpacker) Read(p []byte) (int, error) {
	if u.plain == nil {
		plain, err := unpack(u.encoding, u.ReadCloser)
		if err != nil {
			return 0, err
		}
		u.plain = plain
	}
	return u.plain.Read(p)
}

// unpackable returns h, or a copy that accepts only the encodings that unpack knows.
func unpackable(h http.Header) http.Header {
	accepted := strings.ToLower(strings.Join(h["Accept-Encoding"], ","))
	if accepted == "" || accepted == "gzip" || accepted == "identity" {
		return h
	}
	var kept []string
	for member := range strings.SplitSeq(accepted, ",") {
		name, _, _ := strings.Cut(member, ";")
		if name = strings.TrimSpace(name); name == "gzip" || name == "deflate" {
			kept = append(kept, strings.TrimSpace(member))
		}
	}
	h = h.Clone()
	h.Set("Accept-Encoding", cmp.Or(strings.Join(kept, ", "), "identity"))
	return h
}

// unpackStart returns as much of a body as its start holds, up to peekSize.
func unpackStart(encoding string, start []byte) []byte {
	if encoding == "" {
		return start
	}
	r, err := unpack(encoding, bytes.NewReader(start))
	if err != nil {
		return start
	}
	plain, _ := io.ReadAll(io.LimitReader(r, peekSize)) // the start ends too soon, as a rule
	return plain
}

// A tap passes a copy of a body to a writer, unpacked, as the body goes by.
type tap struct {
	io.Writer
	// close returns once all that was written has reached the writer.
	close func()
}

func newTap(encoding string, to io.Writer) *tap {
	if encoding == "" {
		return &tap{to, func() {}}
	}
	packed, writer := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() { _ = packed.Close() }() // a body that cannot be unpacked still goes to its reader
		if plain, err := unpack(encoding, packed); err == nil {
			_, _ = io.Copy(to, plain)
		}
	}()
	return &tap{writer, func() { _ = writer.Close(); <-done }}
}
