package settle

import (
	"bytes"
	"strings"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/llm"
	"github.com/thr/thr/throttle"
)

// maxValue is the longest line or JSON value that is searched for a cost.
const maxValue = 64 << 20

// An Output reads real costs out of one body, or one job's output, as it goes
// by. That may be a JSON value, JSON lines, an event stream or plain text. The
// last value of each selector counts.
type Output struct {
	rules *Rules
	call  *llm.Call        // nil unless the output is a model's answer
	last  []*throttle.Cost // for each of the rules' Actual
	size  int64
	line  strings.Builder
	// document gathers a JSON value that spans lines, while depth of its brackets are open.
	document strings.Builder
	depth    int
	// done means that an event stream has said that it is over.
	done bool
}

// NewOutput returns the reader for one attempt.
func (r *Rules) NewOutput() *Output {
	return &Output{rules: r, last: make([]*throttle.Cost, len(r.Actual))}
}

func (o *Output) Write(p []byte) (int, error) {
	o.size += int64(len(p))
	if len(o.last) == 0 && o.call == nil {
		return len(p), nil
	}
	for part := range bytes.Lines(p) {
		if o.line.Len() <= maxValue {
			o.line.Write(part)
		}
		if part[len(part)-1] == '\n' {
			o.endLine()
		}
	}
	return len(p), nil
}

func (o *Output) endLine() {
	line, isEvent := strings.CutPrefix(strings.TrimSpace(item.TrimBOM(o.line.String())), "data:")
	line = strings.TrimSpace(line)
	o.line.Reset()
	if line == "" || len(line) > maxValue {
		return
	}
	// Clients often leave at these, without reading on to the end.
	o.done = o.done || line == "[DONE]" || line == "event: message_stop"
	o.read(line, false)
	if o.depth == 0 && !item.StartsAsJSON(line) {
		return
	}
	if o.document.Len() <= maxValue {
		o.document.WriteString(line)
	}
	o.depth = max(o.depth+item.Opened(line), 0)
	if o.depth > 0 {
		return
	}
	value := o.document.String()
	o.document.Reset()
	if len(value) <= maxValue && item.CheckDepth(value) == nil {
		o.read(value, true)
		if o.call != nil {
			o.call.Read(value, isEvent)
		}
	}
}

// read gives JSON to the selectors that read it, and lines of any kind to the others.
func (o *Output) read(text string, isJSON bool) {
	it := item.Item{Text: text}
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
	switch {
	case o.last[i] != nil:
		return *o.last[i], true
	case c.Selector == nil:
		cost, found, _ = c.Of(&item.Item{})
		return cost, found
	}
	return c.OfSize(o.size)
}
