package journal

import (
	"bufio"
	"cmp"
	"encoding/hex"
	"errors"
	"io"
	"math"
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

func line(kind string, key Key, text string, numbers ...int64) []byte {
	out := append(make([]byte, 0, 128), kind...)
	for _, n := range numbers {
		out = strconv.AppendInt(append(out, ' '), n, 10)
	}
	if text != "" {
		out = strconv.AppendQuoteToASCII(append(out, ' '), text)
	}
	return append(hex.AppendEncode(append(out, ' '), key[:]), '\n')
}

func (s *Step) line() []byte {
	kind, numbers := step, []int64{int64(s.Pages)}
	if s.Failed {
		kind = failed
	}
	for i, p := range s.places {
		if p.Size > 0 || s.places[1].Size > 0 && i == 0 {
			numbers = append(numbers, int64(p.Segment), p.Offset, p.Size, int64(p.Sum))
		}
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
	for i := 0; err == nil && words != "" && i < len(l.numbers); i++ {
		var word string
		word, words, _ = strings.Cut(words, " ")
		l.numbers[i], err = strconv.ParseInt(word, 10, 64)
	}
	return l, err == nil && slices.Min(l.numbers[:]) >= 0
}

func (l *parsedLine) step() *Step {
	s := &Step{Key: l.key, Position: Position{int32(l.numbers[0]), l.text}}
	for i := range s.places {
		n := l.numbers[1+4*i:]
		s.places[i] = spool.Place{Segment: int(n[0]), Offset: n[1], Size: n[2], Sum: uint32(n[3])}
	}
	return s
}

// load reads the journal, and changes no file.
func (j *Journal) load() error {
	info, err := j.file.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("not a regular file")
	}
	r := bufio.NewReaderSize(j.file, 64<<10)
	first, err := r.ReadSlice('\n')
	// An editor may have added a byte order mark. UTF-16 could not be appended to.
	found, isJournal := strings.CutPrefix(strings.TrimSpace(item.TrimBOM(string(first))), title)
	switch {
	case errors.Is(err, io.EOF) && strings.HasPrefix(title, string(first)):
		j.missing = []byte(title + version + "\n")
		return nil
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull):
		return err
	case !isJournal:
		return errors.New("not a thr journal, so it is left alone; name a new file")
	case strings.Contains(found, "\r"):
		return errors.New("its lines end in CR alone; save it with LF")
	case found != "1" && found != "2" && found != version:
		return throttle.ErrNewerFormat
	}
	j.size, j.versionAt = info.Size(), int64(strings.LastIndex(string(first), found))
	old := newOldReader(&j.past)
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, math.MaxInt)
	for lines.Scan() {
		l, ok := parse(strings.TrimSpace(lines.Text()))
		if ok && !j.apply(&l) {
			old.apply(&l)
		}
	}
	var last [1]byte
	_, err = j.file.ReadAt(last[:], j.size-1)
	if last[0] != '\n' {
		j.missing = []byte("\n")
	}
	if !j.hasJob {
		j.missing = append(j.missing, old.convert(j.Spool.Files())...)
	}
	return cmp.Or(lines.Err(), err)
}

// log appends lines, all or none.
func (j *Journal) log(lines []byte) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return spool.AwaitRoom(0, func() error {
		_, err := j.file.WriteAt(lines, j.size)
		if err != nil {
			return errors.Join(err, j.file.Truncate(j.size))
		}
		j.size += int64(len(lines))
		return nil
	})
}
