// Package dump reads the responses that curl -D, curl -i and gh api -i print.
package dump

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/httplimit"
)

// ErrNoResponse means that a dump does not start with a status line.
var ErrNoResponse = errors.New("no HTTP status line")

var statusLine = text.Pattern(`^\s*(?i:HTTP)/\S+[ \t]+([1-9]\d\d)\b.*\n?`)

// colours are what gh and curl put around a header's name, if they are told to.
var colours = text.Pattern(`\x1b\[[\d;]*m`)

// Read returns the feedback of each response: one or more blocks of headers, and perhaps a body.
func Read(printed []byte, now time.Time) (all []throttle.Feedback, err error) {
	dump := colours().ReplaceAllString(string(printed), "")
	if !strings.Contains(dump, "\n") {
		dump = strings.ReplaceAll(dump, "\r", "\n")
	}
	for found := statusLine().FindStringSubmatch(dump); found != nil; found = statusLine().FindStringSubmatch(dump) {
		header, rest := readHeaders(dump[len(found[0]):])
		body := ""
		// A body may look like another response, but has the stated length.
		if !statusLine().MatchString(rest) || header.Get("Content-Length") == strconv.Itoa(len(rest)) {
			body, rest = rest, ""
		}
		if status, _ := strconv.Atoi(found[1]); status >= http.StatusOK {
			all = append(all, httplimit.ReadResponse(status, header, []byte(body), now))
		}
		dump = rest
	}
	if all == nil {
		return nil, ErrNoResponse
	}
	return all, nil
}

func readHeaders(dump string) (header http.Header, rest string) {
	header = http.Header{}
	for {
		line, rest, _ := strings.Cut(dump, "\n")
		if strings.TrimSpace(line) == "" {
			return header, rest
		}
		if name, value, ok := strings.Cut(line, ":"); ok {
			header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
		}
		dump = rest
	}
}
