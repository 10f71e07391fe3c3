// Package dump reads the responses that curl -D, curl -i and gh api -i print.
package dump

import (
	"bytes"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/httplimit"
)

// ErrNoResponse means that a dump does not start with a status line.
var ErrNoResponse = errors.New("no HTTP status line")

// Read returns the feedback of each response: one or more blocks of headers, and perhaps a body.
func Read(dump []byte, now time.Time) ([]throttle.Feedback, error) {
	if !bytes.Contains(dump, []byte("\n")) {
		dump = bytes.ReplaceAll(dump, []byte("\r"), []byte("\n"))
	}
	var all []throttle.Feedback
	for {
		status, header, rest := readBlock(bytes.TrimLeft(dump, " \t\r\n"))
		if status == 0 {
			break
		}
		if status >= 200 {
			all = append(all, httplimit.ReadResponse(status, header, bodyAt(rest), now))
		}
		// A body may look like headers, but has the stated length.
		if header.Get("Content-Length") == strconv.Itoa(len(rest)) {
			break
		}
		dump = rest
	}
	if all == nil {
		return nil, ErrNoResponse
	}
	return all, nil
}

// readBlock returns status 0 if text does not start with a status line.
func readBlock(text []byte) (status int, header http.Header, rest []byte) {
	line, rest, _ := bytes.Cut(text, []byte("\n"))
	words := strings.Fields(string(line[:min(len(line), 64)]))
	if len(words) < 2 || !strings.HasPrefix(strings.ToUpper(words[0]), "HTTP/") {
		return 0, nil, nil
	}
	if status, _ = strconv.Atoi(words[1]); status < 100 || status > 999 {
		return 0, nil, nil
	}
	header = http.Header{}
	for {
		line, rest, _ = bytes.Cut(rest, []byte("\n"))
		if len(bytes.TrimSpace(line)) == 0 {
			return status, header, rest
		}
		if name, value, ok := strings.Cut(string(line), ":"); ok {
			header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
		}
	}
}

// bodyAt returns the body that follows a block of headers, if one does.
func bodyAt(rest []byte) []byte {
	if status, _, _ := readBlock(bytes.TrimLeft(rest, " \t\r\n")); status != 0 {
		return nil
	}
	return rest
}
