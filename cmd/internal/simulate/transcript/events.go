// Package transcript writes simulations out: event by event, or summed up.
package transcript

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/thr/thr/cmd/internal/simulate/simulation"
	"github.com/thr/thr/cmd/internal/text"
)

// A Writer writes events. Close writes what it has held back.
type Writer interface {
	Write(*simulation.Event) error
	Close() error
}

// Text writes a line for each event.
type Text struct {
	Out io.Writer
	// Grouped writes a line for each run of events with one verdict instead. A
	// stall of the queue ends a run too.
	Grouped bool
	// Keyed ends a single event's line with its key.
	Keyed bool

	last simulation.Event
	run  int64
}

func (t *Text) Write(e *simulation.Event) (err error) {
	switch stalled := e.Wait() > 0 && e.Decided > t.last.Decided; {
	case !t.Grouped && t.Keyed && e.Key != "":
		return t.line(e, " key "+text.Printable(e.Key))
	case !t.Grouped:
		return t.line(e, "")
	case stalled || e.Allowed != t.last.Allowed:
		err = t.Close()
	}
	t.last = *e
	t.run++
	return err
}

func (t *Text) line(e *simulation.Event, end string) error {
	_, err := fmt.Fprintf(t.Out, "%-5t @ %s%s\n", e.Allowed, e.Time(e.Decided), end)
	return err
}

// Close ends the run at hand.
func (t *Text) Close() error {
	if t.run == 0 {
		return nil
	}
	end := fmt.Sprintf(" for last %d events...", t.run)
	t.run = 0
	return t.line(&t.last, end)
}

// A record is an event as JSON and CSV show it.
type record struct {
	At      string      `json:"at"`
	Allowed bool        `json:"allowed"`
	Item    int64       `json:"item"`
	Mode    string      `json:"mode"`
	Line    json.Number `json:"line,omitempty"`
	Key     string      `json:"key,omitempty"`
	Arrived string      `json:"arrived,omitempty"`
	Wait    json.Number `json:"wait_seconds,omitempty"`
	HeldBy  string      `json:"held_by,omitempty"`
	RetryAt string      `json:"retry_at,omitempty"`
}

func recordOf(e *simulation.Event, withWait bool) record {
	format := func(nanos int64) string { return e.Time(nanos).Format(time.RFC3339Nano) }
	r := record{At: format(e.Decided), Allowed: e.Allowed, Item: e.Number, Mode: e.Mode.String(), Key: e.Key}
	if e.Line > 0 {
		r.Line = json.Number(strconv.FormatInt(e.Line, 10))
	}
	if withWait {
		r.Arrived, r.Wait = format(e.At), json.Number(strconv.FormatFloat(float64(e.Wait())/float64(time.Second), 'f', -1, 64))
	}
	if e.Obstacle != nil {
		r.HeldBy = e.Obstacle.Name
	}
	if !e.Allowed && e.Retry != 0 {
		r.RetryAt = format(e.Retry)
	}
	return r
}

// JSON writes an object for each event, a line each.
type JSON struct {
	Out *json.Encoder
	// Queued adds when each event arrived, and how long it waited.
	Queued bool
}

func (j JSON) Write(e *simulation.Event) error { return j.Out.Encode(recordOf(e, j.Queued)) }

// Close does nothing.
func (JSON) Close() error { return nil }

// CSV writes a header, and a row for each event.
type CSV struct {
	Out     *csv.Writer
	started bool
}

// start holds the header back until there is no error to report instead.
func (c *CSV) start() {
	if !c.started {
		c.started = true
		_ = c.Out.Write(strings.Fields("at allowed item mode line key arrived wait_seconds held_by retry_at")) // an error sticks
	}
}

func (c *CSV) Write(e *simulation.Event) error {
	c.start()
	r := recordOf(e, true)
	return c.Out.Write([]string{
		r.At, strconv.FormatBool(r.Allowed), strconv.FormatInt(r.Item, 10), r.Mode, string(r.Line), cell(r.Key), r.Arrived, string(r.Wait), r.HeldBy, r.RetryAt,
	})
}

// Close writes the header, if no event has.
func (c *CSV) Close() error {
	c.start()
	c.Out.Flush()
	return c.Out.Error()
}

// cell keeps a spreadsheet from running a user's text as a formula.
func cell(s string) string {
	s = text.Printable(s)
	if strings.IndexAny(strings.TrimSpace(s), "=+-@") == 0 {
		return "'" + s
	}
	return s
}
