package journal

import (
	"bufio"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/spool"
	"github.com/thr/thr/throttle"
)

const (
	title   = "thr journal "
	version = "3"
)

// A line is KIND NUMBER... ["TEXT"] KEY. Since it ends in a key, one that a crash cut
// short is never taken for another. docs/formats.md says what each kind means.
const (
	job     = "job"
	output  = "output"
	step    = "step"
	failed  = "failed"
	writing = "writing"
	synced  = "synced"
	lost    = "lost"
	dropped = "dropped"
	passed  = "passed"
	// written is a line by itself.
	written = "written"
)

func line(kind string, key Key, text string, numbers ...int64) string {
	words := kind
	for _, n := range numbers {
		words += fmt.Sprint(" ", n)
	}
	if text != "" {
		words += fmt.Sprintf(" %+q", text)
	}
	return fmt.Sprintf("%s %x\n", words, key)
}

func (s *Step) line() string {
	kind := step
	if s.Failed {
		kind = failed
	}
	out, errs := s.Stdout.Place(), s.Stderr.Place()
	numbers := []int64{int64(s.Pages)}
	if !s.Empty() {
		numbers = append(numbers, out.Segment, out.Offset, out.Size, out.Sum)
	}
	if errs.Size > 0 {
		numbers = append(numbers, errs.Segment, errs.Offset, errs.Size, errs.Sum)
	}
	return line(kind, s.Key, s.Next, numbers...)
}

// A parsedLine has zeros for the numbers that the line leaves out.
type parsedLine struct {
	kind    string
	numbers [9]int64
	text    string
	key     Key
}

func parse(text string) (l parsedLine, ok bool) {
	cut := strings.LastIndexByte(text, ' ') + 1
	key, err := hex.AppendDecode(l.key[:0], []byte(text[cut:]))
	if err != nil || len(key) != len(l.key) {
		return parsedLine{kind: written}, text == written
	}
	words, quoted, hasText := strings.Cut(text[:cut], `"`)
	if hasText {
		l.text, err = strconv.Unquote(`"` + strings.TrimSpace(quoted))
	}
	l.kind, words, _ = strings.Cut(words, " ")
	for i, word := range strings.Fields(words) {
		if err == nil && i < len(l.numbers) {
			l.numbers[i], err = strconv.ParseInt(word, 10, 64)
		}
	}
	return l, err == nil && slices.Min(l.numbers[:]) >= 0
}

func (l *parsedLine) step() *Step {
	return &Step{
		Key: l.key, Position: Position{int32(l.numbers[0]), l.text}, kept: true,
		Output: spool.Output{Stdout: bufferAt(l.numbers[1:]...), Stderr: bufferAt(l.numbers[5:]...)},
	}
}

func bufferAt(place ...int64) *spool.Buffer {
	return spool.SealedAt(spool.Place{Segment: place[0], Offset: place[1], Size: place[2], Sum: place[3]})
}

func (j *Journal) load(file *os.File) error {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return errors.New("not a regular file")
	}
	r := bufio.NewReaderSize(file, 64<<10)
	first, err := r.ReadSlice('\n')
	text := string(first)
	j.past = past{
		finished: map[Key]bool{}, items: map[Key]*History{}, passed: map[Key]bool{}, ends: map[Key]int64{},
		occurrences: Counter{}, byID: map[uint64]*Step{},
	}
	// An editor may have added a byte order mark. UTF-16 could not be appended to.
	switch found, isJournal := strings.CutPrefix(strings.TrimSpace(item.TrimBOM(text)), title); {
	case errors.Is(err, io.EOF) && strings.HasPrefix(title, text):
		j.missing = title + version + "\n"
		return nil
	case !isJournal:
		return errors.New("not a thr journal, so it is left alone; name a new file")
	case strings.Contains(found, "\r"):
		return errors.New("its lines end in CR alone; save it with LF")
	case found != "1" && found != "2" && found != version:
		return throttle.ErrNewerFormat
	}
	j.size, j.versionAt = info.Size(), int64(strings.Index(text, title)+len(title))
	for err == nil {
		text, err = r.ReadString('\n')
		j.replay(text)
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	if j.job == nil {
		j.missing = j.convertWaiting(j.Spool.Files())
		j.replay(j.missing)
	}
	if text != "" {
		j.missing = "\n" + j.missing
	}
	return nil
}
