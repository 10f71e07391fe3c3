package httplimit

import (
	"bytes"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"time"
)

func isEventStream(h http.Header) bool {
	return strings.HasPrefix(strings.ToLower(h.Get("Content-Type")), "text/event-stream")
}

// maxEventLine is how much of a line is looked at.
const maxEventLine = 2 << 10

// An eventWatcher is written an event stream, and keeps its last event if that is an error.
type eventWatcher struct {
	line []byte
	// inEvent means that the event at hand has not met its blank line.
	inEvent, failed bool
	data            []byte
}

func (w *eventWatcher) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		w.line = append(w.line, piece[:min(len(piece), maxEventLine-len(w.line))]...)
		if piece[len(piece)-1] == '\n' {
			w.endLine()
		}
	}
	return len(p), nil
}

func (w *eventWatcher) endLine() {
	field, value, _ := bytes.Cut(bytes.TrimRight(w.line, "\r\n"), []byte(":"))
	blank := len(bytes.TrimSpace(w.line)) == 0
	value, w.line = bytes.TrimSpace(value), w.line[:0]
	isData := string(field) == "data"
	if blank {
		w.inEvent = false
	}
	if !isData && string(field) != "event" || string(value) == "[DONE]" {
		return
	}
	if !w.inEvent {
		w.inEvent, w.failed, w.data = true, false, w.data[:0]
	}
	if isData {
		w.data = append(w.data[:0], value...)
	} else {
		w.failed = string(value) == "error"
	}
}

// failure returns the error in which the response to req ended, if it did.
func (w *eventWatcher) failure(req *http.Request) error {
	w.endLine()
	if !w.failed {
		return nil
	}
	message := "the event stream ended in an error"
	if reason := Reason(w.data, req); reason != "" {
		message += ": " + reason
	}
	return errors.New(message)
}

// edgeSize is how much of each end of a page is searched for a wait.
const edgeSize = 256

// backoffField finds a top-level "backoff" before or after a page's data, as Stack Exchange sends it.
var backoffField = regexp.MustCompile(`^\s*{[^{}[\]]*"backoff": *([\d.]+)[^{}[\]]*[{[]|[\]}][^{}[\]]*"backoff": *([\d.]+)[^{}[\]]*}\s*$`)

// backoffIn returns the wait that a good page asks for, given its two ends.
func backoffIn(head, tail []byte) time.Duration {
	ends := string(head) + string(tail)
	if !strings.Contains(ends, `"backoff"`) {
		return 0 // which spares most pages the pattern
	}
	found := backoffField.FindStringSubmatch(ends)
	return windowOf(at(found, 1) + at(found, 2))
}

// A pageWatcher is written a page, and keeps its two ends.
type pageWatcher struct{ head, tail []byte }

func (w *pageWatcher) Write(p []byte) (int, error) {
	w.head = append(w.head, p[:min(len(p), edgeSize-len(w.head))]...)
	w.tail = append(w.tail, p[max(len(p)-edgeSize, 0):]...)
	w.tail = w.tail[max(len(w.tail)-edgeSize, 0):]
	return len(p), nil
}
