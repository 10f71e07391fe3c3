//go:build linux

package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
)

// growthRows run thr against itself, at a usual size and at ten times that.
func (b *bench) growthRows() []row {
	grow := func(work string, usual int, at func(n int) trial) row {
		return row{work, 3, []metric{{format: seconds}, {name: peakMemory, format: megabytes}}, []side{
			{name: "usual size", trial: at(usual)}, {name: "ten times", trial: at(10 * usual)},
		}}
	}
	rows := []row{
		grow("keyed lines, 100,000 over 10,000 keys", 100_000, b.filter(logLine, 1, "100/1m", "--by", "field:2")),
		grow("JSON selector, 100,000 lines over 100 keys", 100_000, b.filter(jsonLine, 1, "1M/1m", "--by", "json:user.id")),
		grow("costs, 100,000 JSON lines", 100_000,
			b.filter(jsonLine, 1, "10M/1m,10000M tokens/1m", "--cost", "tokens=json:max_tokens", "--cost", "tokens=size/4")),
		grow("`--drop`, 100,000 lines, half refused", 100_000, func(n int) trial {
			return b.filter(logLine, 2, fmt.Sprintf("%d/1h", n/2), "--drop")(n)
		}),
		grow("`--drop` by key, 100,000 lines over 10,000 keys, half refused", 100_000,
			b.filter(logLine, 2, "5/1h", "--by", "field:2", "--drop")),
		grow("resume, 100,000 finished items", 100_000, b.resume),
		grow("status, 10,000 keys", 10_000, b.status),
	}
	for _, format := range []string{"text", "chart", "svg", "json", "csv"} {
		rows = append(rows, grow("simulate as "+format+", 100,000 events", 100_000, b.simulate(simulated(format), "--format", format)))
	}
	return append(rows,
		grow("simulate `--wait --summary`, 100,000 events", 100_000, b.simulate(simulated("summary"), "--wait", "--summary")),
		grow("simulate `-m burst --wait --summary`, 100,000 events", 100_000, b.simulate(simulated("summary"), "-m", "burst", "--wait", "--summary")),
		grow("proxy, 1,000 requests from 16 clients", 1000, b.proxy))
}

// logLine gives each key ten of the n lines.
func logLine(i, n int) string {
	return fmt.Sprintf("2024-09-24T10:00:00Z user-%d GET /items/%d 200", i%(n/10), i)
}

func jsonLine(i, _ int) string {
	return fmt.Sprintf(`{"id":%d,"prompt":"summarise the text","max_tokens":%d,"user":{"id":"u%d"}}`, i, 100+i%900, i%100)
}

// footprint runs thr from pipe to pipe, and returns its time and peak memory
// if check accepts its output.
func (b *bench) footprint(input []byte, check func(output) error, args ...string) ([]float64, error) {
	var out output
	u, err := b.stream(input, out.add, append([]string{b.path("peak"), "peak.txt", b.thr}, args...)...)
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(b.path("peak.txt"))
	if err != nil {
		return nil, err
	}
	kib, err := strconv.ParseFloat(string(text), 64)
	return []float64{u.wall.Seconds(), kib * 1024}, errors.Join(err, check(out))
}

// output is as much of a command's output as the checks need.
type output struct {
	lines int
	tail  []byte
}

func (o *output) add(data []byte) {
	const kept = 64 << 10
	o.lines += countLines(data)
	if o.tail = append(o.tail, data...); len(o.tail) > 2*kept {
		o.tail = append(o.tail[:0], o.tail[len(o.tail)-kept:]...)
	}
}

func hasLines(want int) func(output) error {
	return func(o output) error { return expect("lines written", o.lines, want) }
}

// filter runs thr lines, which must pass one line in every so many.
func (b *bench) filter(line func(i, n int) string, oneIn int, args ...string) func(int) trial {
	return func(n int) trial {
		input := sync.OnceValue(func() []byte { return makeLines(n, func(i int) string { return line(i, n) }) })
		return func() ([]float64, error) {
			return b.footprint(input(), hasLines(n/oneIn), args...)
		}
	}
}

// resume leaves ten items to do after the n in the journal.
func (b *bench) resume(n int) trial {
	const left = 10
	item := func(i int) string { return "item-" + strconv.Itoa(i) }
	return func() ([]float64, error) {
		finished := makeLines(n, func(i int) string {
			sum := sha256.Sum256([]byte(item(i)))
			return hex.EncodeToString(sum[:16])
		})
		if err := writeSynced(b.path("journal"), append([]byte("thr journal 1\n"), finished...)); err != nil {
			return nil, err
		}
		// The deadline ends a run that takes the finished items for new ones.
		return b.footprint(makeLines(n+left, item), hasLines(left),
			"exec", roomy, "--name", b.fresh(), "--each", "--resume", "journal", "--deadline", "1m", "--", "echo")
	}
}

// writeSynced keeps the cost of saving a file out of the run that syncs it next.
func writeSynced(path string, data []byte) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Sync(), f.Close())
}

func (b *bench) status(n int) trial {
	name := fmt.Sprint("keys-", n)
	fill := sync.OnceValue(func() error {
		_, err := b.timeLines(makeLines(n, strconv.Itoa), n, "thr", "5/30m", "--by", "line", "--name", name)
		return err
	})
	return func() ([]float64, error) {
		if err := fill(); err != nil {
			return nil, err
		}
		return b.footprint(nil, func(o output) error {
			var s status
			err := json.Unmarshal(o.tail, &s)
			return errors.Join(err, expect("keys", s.Keys, n))
		}, "status", name, "--json")
	}
}

// simulate offers events faster than the spec allows, so that some are refused.
func (b *bench) simulate(check func(o output, events int) error, flags ...string) func(int) trial {
	return func(n int) trial {
		args := append([]string{"simulate", "60/1m,600/1h", "--every", "500ms", "-n", strconv.Itoa(n)}, flags...)
		return func() ([]float64, error) {
			return b.footprint(nil, func(o output) error { return check(o, n) }, args...)
		}
	}
}

// simulated checks a format. The pictures and the summary have no line for each event.
func simulated(format string) func(output, int) error {
	return func(o output, events int) error {
		switch {
		case format == "json":
			return expect("lines written", o.lines, events)
		case (format == "text" || format == "csv") && o.lines < events:
			return fmt.Errorf("%d lines for %d events", o.lines, events)
		case format == "svg" && !bytes.Contains(o.tail, []byte("</svg>")):
			return errors.New("the picture is unfinished")
		case o.lines == 0:
			return errors.New("nothing was written")
		}
		return nil
	}
}
