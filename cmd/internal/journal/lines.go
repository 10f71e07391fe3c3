package journal

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/thr/thr/throttle"
)

// After the first, each line ends in a digest, so one that a crash cut short is
// never taken for another:
//
//	DIGEST                  a finished item, in version 1
//	ID PAGE DIGEST          a finished item
//	ID PAGE "NEXT" DIGEST   a page of one
//	denied DIGEST
const (
	title   = "thr journal "
	version = "2"
	denied  = "denied"

	shortestLine = 33 // a digest in hex and a newline
)

func appendStep(line []byte, s Step) []byte {
	line = append(strconv.AppendUint(line, s.ID, 16), ' ')
	line = append(strconv.AppendInt(line, int64(s.Page), 10), ' ')
	if s.Next != "" {
		line = append(strconv.AppendQuoteToASCII(line, s.Next), ' ')
	}
	return appendDigest(line, s.Digest)
}

func appendDigest(line []byte, d Digest) []byte { return append(hex.AppendEncode(line, d[:]), '\n') }

// load reads the journal and its waiting output. If it is to be written to, it
// is brought to this version, and left ready for the next line.
func (j *Journal) load(writing bool) error {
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
	switch heading := strings.TrimSpace(strings.TrimPrefix(string(first), "\uFEFF")); {
	case errors.Is(err, io.EOF) && strings.HasPrefix(title, string(first)):
		if !writing {
			return nil
		}
		// Whoever removed the journal meant to start afresh.
		if err := j.waiting.clear(); err != nil {
			return err
		}
		_, err := j.file.WriteString(title[len(first):] + version + "\n")
		return err
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull):
		return err
	case !strings.HasPrefix(heading, title):
		return errors.New("not a thr journal, so it is left alone; name a new file")
	case heading == title+"1" && writing:
		_ = j.file.Chmod(0o600) // it will now hold cursors; only its owner can do this
		if _, err := j.file.WriteAt([]byte(version), int64(bytes.LastIndexByte(first, '1'))); err != nil {
			return err
		}
	case heading != title+"1" && heading != title+version:
		return throttle.ErrNewerFormat
	}
	kept, err := j.waiting.load()
	if err != nil {
		return err
	}
	j.finished, j.denials = newFinished(min(info.Size()/shortestLine, 1<<24)), map[Digest]int32{}
	l := loader{Journal: j, kept: kept, byID: map[uint64]*History{}}
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, math.MaxInt)
	for lines.Scan() {
		l.read(bytes.TrimSpace(lines.Bytes()))
	}
	if err := lines.Err(); err != nil {
		return err
	}
	l.finish()
	if !writing {
		return nil
	}
	// The next line must not join one that a crash cut short.
	var last [1]byte
	if _, err = j.file.ReadAt(last[:], info.Size()-1); err == nil && last[0] != '\n' {
		_, err = j.file.WriteString("\n")
	}
	return err
}

// A loader matches the journal's lines with the output that was kept.
type loader struct {
	*Journal
	kept map[stepID]*Kept    // the output that no line so far records as written
	byID map[uint64]*History // the items that are begun and not finished
}

type stepID struct {
	id   uint64
	page int32
}

func (s Step) id() stepID { return stepID{s.ID, s.Page} }

// read passes over a line that it does not understand.
func (l *loader) read(line []byte) {
	var s Step
	cut := bytes.LastIndexByte(line, ' ')
	if digits := line[cut+1:]; len(digits) != 2*len(s.Digest) {
		return
	} else if _, err := hex.Decode(s.Digest[:], digits); err != nil {
		return
	}
	if cut < 0 {
		l.finished.add(s.Digest)
		return
	}
	id, rest, _ := strings.Cut(string(line[:cut]), " ")
	if id == denied {
		l.denials[s.Digest]++
		return
	}
	page, next, more := strings.Cut(rest, " ")
	number, err := strconv.ParseInt(page, 10, 32)
	if s.Page = int32(number); err == nil {
		s.ID, err = strconv.ParseUint(id, 16, 64)
	}
	if more && err == nil {
		s.Next, err = strconv.Unquote(next)
	}
	if err != nil {
		return
	}
	if delete(l.kept, s.id()); s.Next != "" {
		l.byID[s.ID] = &History{Last: s}
		return
	}
	delete(l.byID, s.ID)
	l.finished.add(s.Digest)
}

// finish adds to each item the output that follows on from its last line.
func (l *loader) finish() {
	kept := slices.Collect(maps.Values(l.kept))
	sortByAge(kept)
	for _, k := range kept {
		h := cmp.Or(l.byID[k.ID], &History{})
		if k.failed && k.at < 0 || k.Page != h.Last.Page+1 && !k.failed || !k.intact() {
			continue
		}
		if k.segment.users++; k.at >= 0 {
			l.waiting.started = append(l.waiting.started, k)
		}
		if !k.failed {
			h.Last, h.Waiting, l.byID[k.ID] = k.Step, append(h.Waiting, k), h
		}
	}
	l.begun = map[Digest][]*History{}
	for _, id := range slices.Sorted(maps.Keys(l.byID)) {
		h := l.byID[id]
		l.begun[h.Last.Digest] = append(l.begun[h.Last.Digest], h)
	}
}
