package settle

import (
	"bytes"

	"github.com/tidwall/gjson"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/throttle"
)

// maxValue is the longest line or JSON value that is searched for a cost.
const maxValue = 64 << 20

// An Output reads real costs out of one body, or one job's output, as it goes
// by. That may be a JSON value, JSON lines, an event stream or plain text. The
// last value of each selector counts.
type Output struct {
	rules *Rules
	last  []*throttle.Cost // for each of the rules' Actual
	size  int64
	line  []byte
	// document gathers a JSON value that spans lines.
	document []byte
	// done means that an event stream has said that it is over.
	done bool
}

// NewOutput returns the reader for one attempt.
func (r *Rules) NewOutput() *Output {
	return &Output{rules: r, last: make([]*throttle.Cost, len(r.Actual))}
}

func (o *Output) Write(p []byte) (int, error) {
	if o.size += int64(len(p)); len(o.last) == 0 {
		return len(p), nil
	}
	for part := range bytes.Lines(p) {
		if len(o.line) <= maxValue {
			o.line = append(o.line, part...)
		}
		if part[len(part)-1] == '\n' {
			o.endLine()
		}
	}
	return len(p), nil
}

func (o *Output) finish() {
	o.endLine()
	o.endDocument()
}

func (o *Output) endLine() {
	raw := bytes.TrimPrefix(o.line, []byte("\uFEFF"))
	o.line = o.line[:0]
	line := bytes.TrimSpace(raw)
	if len(line) == 0 || len(line) > maxValue {
		return
	}
	if len(o.document) > 0 {
		if len(o.document) <= maxValue {
			o.document = append(o.document, raw...)
		}
		// Only a closing bracket that is not indented is likely to be the last.
		if o.read(line, false); (raw[0] == '}' || raw[0] == ']') && len(line) == 1 && gjson.ValidBytes(o.document) {
			o.endDocument()
		}
		return
	}
	if data, isEvent := bytes.CutPrefix(line, []byte("data:")); isEvent {
		line = bytes.TrimSpace(data)
	} else if opensJSON(line) && !gjson.ValidBytes(line) {
		o.document = append(o.document, raw...)
	}
	// Clients often leave at these, without reading on to the end.
	o.done = o.done || string(line) == "[DONE]" || string(line) == "event: message_stop"
	if o.read(line, false); len(o.document) == 0 && opensJSON(line) {
		o.read(line, true)
	}
}

// opensJSON passes over log lines such as "[info] started".
func opensJSON(line []byte) bool {
	rest, isArray := bytes.CutPrefix(line, []byte("["))
	rest = bytes.TrimSpace(rest)
	return bytes.HasPrefix(rest, []byte("{")) || isArray && len(rest) == 0
}

func (o *Output) endDocument() {
	if len(o.document) > 0 && len(o.document) <= maxValue {
		o.read(o.document, true)
	}
	o.document = o.document[:0]
}

// read gives JSON to the selectors that read it, and lines of any kind to the others.
func (o *Output) read(text []byte, isJSON bool) {
	it := item.View(text)
	for i, c := range o.rules.Actual {
		if _, isSize := c.OfSize(0); c.Selector == nil || isSize || c.Selector.OfBody() != isJSON {
			continue
		}
		// What is not a number is no value, and the reservation stands.
		if cost, found, err := c.Of(&it); found && err == nil {
			o.last[i] = &cost
		}
	}
}

// value returns what one of the rules' Actual came to.
func (o *Output) value(i int) (cost throttle.Cost, found bool) {
	c := &o.rules.Actual[i]
	if cost, isSize := c.OfSize(o.size); isSize {
		return cost, true
	}
	if c.Selector == nil {
		cost, found, _ = c.Of(&item.Item{})
	} else if found = o.last[i] != nil; found {
		cost = *o.last[i]
	}
	return cost, found
}
