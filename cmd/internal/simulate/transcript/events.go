// Package transcript writes simulations out: event by event, or summed up.
package transcript

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/simulate/simulation"
	"github.com/thr/thr/cmd/internal/text"
)

// eventTime is the layout of time.Time.String.
const eventTime = "2006-01-02 15:04:05.999999999 -0700 MST"

// Text writes a line for each event.
type Text struct {
	Out *bufio.Writer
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
	// Appending is nearly twice as fast as fmt. The verdict holds nothing that a layout would replace.
	layout := "false @ " + eventTime
	if e.Allowed {
		layout = "true  @ " + eventTime
	}
	line := e.Time(e.Decided).AppendFormat(t.Out.AvailableBuffer(), layout)
	_, err := t.Out.Write(append(append(line, end...), '\n'))
	return err
}

// Close writes the line of a group that is still open.
func (t *Text) Close() error {
	if t.run == 0 {
		return nil
	}
	end := fmt.Sprintf(" for last %d events...", t.run)
	t.run = 0
	return t.line(&t.last, end)
}

// columns are the fields of an event, each with what JSON puts around its value.
var columns = [...]struct{ name, quote string }{
	{"at", `"`}, {"allowed", ""}, {"item", ""}, {"mode", `"`}, {"line", ""},
	{"key", `"`}, {"arrived", `"`}, {"wait_seconds", ""}, {"held_by", `"`}, {"retry_at", `"`},
}

// fields returns an event's value for each column, which is empty where it has
// none. Only the key is a user's text, so the caller gives it escaped.
func fields(e *simulation.Event, key string, withWait bool) [len(columns)]string {
	instant := func(nanos int64) string { return e.Time(nanos).Format(time.RFC3339Nano) }
	var line, arrived, wait, heldBy, retryAt string
	if e.Line > 0 {
		line = strconv.FormatInt(e.Line, 10)
	}
	if withWait {
		arrived, wait = instant(e.At), strconv.FormatFloat(float64(e.Wait())/float64(time.Second), 'f', -1, 64)
	}
	if e.Obstacle != nil {
		heldBy = e.Obstacle.Name
	}
	if e.Retry != 0 {
		retryAt = instant(e.Retry)
	}
	return [...]string{
		instant(e.Decided), strconv.FormatBool(e.Allowed), strconv.FormatInt(e.Number, 10), e.Mode.String(), line,
		key, arrived, wait, heldBy, retryAt,
	}
}

// JSON returns a function that writes an event as an object on a line. queued adds
// when it arrived, and how long it waited.
func JSON(out *bufio.Writer, queued bool) func(*simulation.Event) error {
	return func(e *simulation.Event) error {
		object := out.AvailableBuffer()
		for i, value := range fields(e, item.EscapeJSON(strings.ToValidUTF8(e.Key, "\uFFFD")), queued) {
			if value != "" {
				object = append(append(object, `,"`...), columns[i].name...)
				object = append(append(object, `":`...), columns[i].quote...)
				object = append(append(object, value...), columns[i].quote...)
			}
		}
		object[0] = '{' // in place of the first comma
		_, err := out.Write(append(object, "}\n"...))
		return err
	}
}

// CSV writes a header, and returns a function that writes an event as a row.
func CSV(out *bufio.Writer) func(*simulation.Event) error {
	// The rows go straight into out, which also keeps any error until it is flushed.
	rows := csv.NewWriter(out)
	var header []string
	for _, column := range columns {
		header = append(header, column.name)
	}
	_ = rows.Write(header)
	return func(e *simulation.Event) error {
		row := fields(e, text.Cell(text.Printable(e.Key)), true)
		return rows.Write(row[:])
	}
}
