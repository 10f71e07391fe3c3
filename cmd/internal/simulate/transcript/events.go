// Package transcript writes simulations out: event by event, or summed up.
//
// Everything goes to a bufio.Writer, whose errors stick, so only the last
// write of each event is checked.
package transcript

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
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

// A clock formats instants. Neighbours often share one, and formatting is the
// slowest part of writing.
type clock struct {
	layout string
	at     int64
	text   []byte
}

func (c *clock) format(at int64, zone *time.Location) []byte {
	if at != c.at || c.text == nil {
		c.at, c.text = at, time.Unix(0, at).In(zone).AppendFormat(c.text[:0], c.layout)
	}
	return c.text
}

// Text writes a line for each event, or if grouped for each run of events with
// one verdict. A stall of the queue ends a run too.
type Text struct {
	out            *bufio.Writer
	grouped, keyed bool
	clock          clock
	last           simulation.Event
	run            int64
}

// NewText returns a Text. If keyed, a single event's line ends with its key.
func NewText(out *bufio.Writer, grouped, keyed bool) *Text {
	return &Text{out: out, grouped: grouped, keyed: keyed, clock: clock{layout: "2006-01-02 15:04:05.999999999 -0700 MST"}}
}

func (t *Text) Write(e *simulation.Event) (err error) {
	if t.grouped {
		if stalled := e.Wait() > 0 && e.Decided > t.last.Decided; stalled || e.Allowed != t.last.Allowed {
			err = t.Close()
		}
		t.last = *e
		t.run++
		return err
	}
	line := t.verdict(e)
	if t.keyed && e.Key != "" {
		line = append(append(line, " key "...), text.Printable(e.Key)...)
	}
	_, err = t.out.Write(append(line, '\n'))
	return err
}

func (t *Text) verdict(e *simulation.Event) []byte {
	word := "false @ "
	if e.Allowed {
		word = "true  @ "
	}
	return append(append(t.out.AvailableBuffer(), word...), t.clock.format(e.Decided, e.Zone)...)
}

// Close ends the run at hand.
func (t *Text) Close() error {
	if t.run == 0 {
		return nil
	}
	line := strconv.AppendInt(append(t.verdict(&t.last), " for last "...), t.run, 10)
	t.run = 0
	_, err := t.out.Write(append(line, " events...\n"...))
	return err
}

// JSON writes an object for each event, a line each.
type JSON struct {
	out                *bufio.Writer
	queued             bool
	at, arrived, retry clock
	obstacles          map[*simulation.Obstacle][]byte
}

// NewJSON returns a JSON. If queued, events also say when they arrived.
func NewJSON(out *bufio.Writer, queued bool) *JSON {
	c := clock{layout: time.RFC3339Nano}
	return &JSON{out: out, queued: queued, at: c, arrived: c, retry: c, obstacles: map[*simulation.Obstacle][]byte{}}
}

func (j *JSON) Write(e *simulation.Event) error {
	b := append(append(j.out.AvailableBuffer(), `{"at":"`...), j.at.format(e.Decided, e.Zone)...)
	b = strconv.AppendBool(append(b, `","allowed":`...), e.Allowed)
	b = strconv.AppendInt(append(b, `,"item":`...), e.Number, 10)
	b = append(append(append(b, `,"mode":"`...), e.Mode.String()...), '"')
	if e.Line > 0 {
		b = strconv.AppendInt(append(b, `,"line":`...), e.Line, 10)
	}
	if e.Key != "" {
		b = append(append(b, `,"key":`...), quote(e.Key)...)
	}
	if j.queued {
		b = append(append(b, `,"arrived":"`...), j.arrived.format(e.At, e.Zone)...)
		b = appendSeconds(append(b, `","wait_seconds":`...), e.Wait())
	}
	if e.Obstacle != nil {
		if j.obstacles[e.Obstacle] == nil {
			j.obstacles[e.Obstacle] = quote(e.Obstacle.Name)
		}
		b = append(append(b, `,"held_by":`...), j.obstacles[e.Obstacle]...)
	}
	if !e.Allowed && e.Retry != 0 {
		b = append(append(append(b, `,"retry_at":"`...), j.retry.format(e.Retry, e.Zone)...), '"')
	}
	_, err := j.out.Write(append(b, "}\n"...))
	return err
}

// Close does nothing.
func (*JSON) Close() error { return nil }

func quote(s string) []byte {
	quoted, _ := json.Marshal(s) // a string cannot fail
	return quoted
}

func appendSeconds(b []byte, d time.Duration) []byte {
	return strconv.AppendFloat(b, float64(d)/float64(time.Second), 'f', -1, 64)
}

// CSV writes a header, and a row for each event.
type CSV struct {
	out                *csv.Writer
	started            bool
	at, arrived, retry clock
}

// NewCSV returns a CSV.
func NewCSV(out *bufio.Writer) *CSV {
	c := clock{layout: time.RFC3339Nano}
	return &CSV{out: csv.NewWriter(out), at: c, arrived: c, retry: c}
}

// start holds the header back until there is no error to report instead.
func (c *CSV) start() {
	if !c.started {
		c.started = true
		_ = c.out.Write([]string{"at", "allowed", "item", "mode", "line", "key", "arrived", "wait_seconds", "held_by", "retry_at"})
	}
}

func (c *CSV) Write(e *simulation.Event) error {
	c.start()
	var line, heldBy, retry string
	at, wait := string(c.at.format(e.Decided, e.Zone)), "0"
	arrived := at
	if e.Wait() > 0 {
		arrived, wait = string(c.arrived.format(e.At, e.Zone)), string(appendSeconds(nil, e.Wait()))
	}
	if e.Line > 0 {
		line = strconv.FormatInt(e.Line, 10)
	}
	if e.Obstacle != nil {
		heldBy = e.Obstacle.Name
	}
	if !e.Allowed && e.Retry != 0 {
		retry = string(c.retry.format(e.Retry, e.Zone))
	}
	return c.out.Write([]string{at, strconv.FormatBool(e.Allowed), strconv.FormatInt(e.Number, 10), e.Mode.String(), line, cell(e.Key), arrived, wait, heldBy, retry})
}

// Close writes the header, if no event has.
func (c *CSV) Close() error {
	c.start()
	c.out.Flush()
	return c.out.Error()
}

// cell keeps a spreadsheet from running a user's text as a formula.
func cell(s string) string {
	s = text.Printable(s)
	if lead := strings.TrimSpace(s); lead != "" && strings.IndexByte("=+-@", lead[0]) >= 0 {
		return "'" + s
	}
	return s
}
