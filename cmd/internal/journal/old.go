package journal

import (
	"bufio"
	"encoding/binary"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/thr/thr/cmd/internal/spool"
)

// An oldReader reads what versions 1 and 2 stored. They knew an item by the digest of
// its text, and version 2 told equal ones apart by an ID.
type oldReader struct {
	*past
	occurrences Counter
	byID        map[uint64]*Step // each item's last step
}

func newOldReader(p *past) *oldReader { return &oldReader{p, Counter{}, map[uint64]*Step{}} }

func (r *oldReader) lastStep(id uint64, digest Key) *Step {
	if r.byID[id] == nil {
		key, _ := r.occurrences.Next(digest)
		r.byID[id] = &Step{Key: key}
	}
	r.oldItems = true
	return r.byID[id]
}

func (r *oldReader) apply(l *parsedLine) {
	id, err := strconv.ParseUint(l.kind, 16, 64)
	switch {
	case l.kind == "denied":
		r.item(l.key).Failures++
		r.oldItems = true
	case l.kind == "":
		key, _ := r.occurrences.Next(l.key)
		r.add(&Step{Key: key, Position: Position{Pages: 1}})
		r.oldItems = true
	case err == nil:
		last := r.lastStep(id, l.key)
		last.Position = l.step().Position
		r.add(&Step{Key: last.Key, Position: last.Position})
	}
}

// A piece starts each output in a segment of version 2. Next follows it, then the two streams.
type piece struct {
	At     int64 // where its writing began in the output file, plus 1
	Sum    uint64
	Digest Key
	ID     uint64
	Sizes  [2]int64
	Page   int32
	Next   uint32
	Failed bool
}

// convert applies and returns the lines that stand for version 2's waiting output.
func (r *oldReader) convert(segments map[int]string) (lines []byte) {
	var latest *Step // the last that a run began to write
	for _, number := range slices.Sorted(maps.Keys(segments)) {
		readPieces(number, segments[number], func(p *piece, s *Step) {
			last := r.lastStep(p.ID, p.Digest)
			switch {
			case p.Failed:
				// Its item will be tried again, so it matters only if it was cut short.
				s.Key, s.Position, s.Failed = KeyOf("failed output"), Position{}, true
			case p.Page == last.Pages+1:
				s.Key, last.Position = last.Key, s.Position
				r.add(s)
				lines = append(lines, s.line()...)
			default:
				return
			}
			if p.At > 0 && (latest == nil || s.at >= latest.at) {
				latest = s
			}
		})
	}
	if latest == nil {
		return lines
	}
	if latest.Failed {
		r.add(latest)
		lines = append(lines, latest.line()...)
	}
	r.start(latest.Key, latest.at)
	return append(lines, line(writing, latest.Key, "", latest.at)...)
}

// readPieces stops at the first piece that a crash cut short, and skips damaged ones.
func readPieces(number int, path string, found func(*piece, *Step)) {
	file, err := os.Open(path)
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	in := bufio.NewReader(file)
	for offset := int64(0); ; {
		var p piece
		if binary.Read(in, binary.LittleEndian, &p) != nil {
			return
		}
		sum := xxhash.New()
		content := io.TeeReader(in, sum)
		next, _ := io.ReadAll(io.LimitReader(content, int64(p.Next))) // a short read spoils the sum
		s := &Step{Position: Position{p.Page, string(next)}, at: p.At - 1}
		header, _ := binary.Append(nil, binary.LittleEndian, p)
		offset += int64(len(header) + len(next))
		for i, size := range p.Sizes {
			s.places[i] = spool.Place{Segment: number, Offset: offset, Size: size, Sum: spool.Checksum(io.LimitReader(content, size))}
			offset += size
		}
		_, _ = sum.Write(header[16:])
		if sum.Sum64() == p.Sum {
			found(&p, s)
		}
	}
}
