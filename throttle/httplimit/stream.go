package httplimit

import (
	"bytes"
	"errors"
	"net/http"
	"strings"
)

// ErrStream marks an event stream whose last event is an error. Reading the
// body returns it in place of io.EOF, after all the body's bytes.
var ErrStream = errors.New("the event stream ended in an error")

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

// failure reports whether the stream ended in an error, and the server's words for it.
func (w *eventWatcher) failure() (reason string, failed bool) {
	if w.endLine(); !w.failed {
		return "", false
	}
	_, reason, _ = errorIn(http.StatusInternalServerError, w.data)
	return reason, true
}
