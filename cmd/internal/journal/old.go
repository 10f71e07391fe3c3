package journal

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/thr/thr/cmd/internal/spool"
)

// applyOld applies a line of version 1 or 2, which knew an item by the digest of its text.
func (p *past) applyOld(l *parsedLine) {
	id, err := strconv.ParseUint(l.kind, 16, 64)
	switch {
	case l.kind == "denied":
		p.item(l.key).Failures++
	case l.kind == "":
		p.add(&Step{Key: p.occurrences.Next(l.key), Position: Position{Pages: 1}})
	case err == nil:
		last := p.lastStep(id, l.key)
		last.Position = l.step().Position
		p.add(new(*last))
	default:
		return
	}
	p.HasOldItems = true
}

func (p *past) lastStep(id uint64, digest Key) *Step {
	if p.byID[id] == nil {
		p.byID[id], p.HasOldItems = &Step{Key: p.occurrences.Next(digest)}, true
	}
	return p.byID[id]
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

// convertWaiting returns the lines that stand for version 2's waiting output.
func (p *past) convertWaiting(segments map[int64]string) string {
	var lines strings.Builder
	latest := &Step{at: -1} // the last that a run began to write
	for _, number := range slices.Sorted(maps.Keys(segments)) {
		readPieces(number, segments[number], func(found *piece, s *Step) {
			last := p.lastStep(found.ID, found.Digest)
			switch {
			case found.Failed:
				// Its item will be tried again, so it matters only if it was cut short.
				s.Key, s.Position, s.Failed = KeyOf("failed output"), Position{}, true
			case found.Page == last.Pages+1:
				s.Key, last.Position = last.Key, s.Position
				lines.WriteString(s.line())
			default:
				return
			}
			if s.at >= max(latest.at, 0) {
				latest = s
			}
		})
	}
	if latest.Failed {
		lines.WriteString(latest.line())
	}
	if latest.at >= 0 {
		lines.WriteString(line(writing, latest.Key, "", latest.at))
	}
	return lines.String()
}

// readPieces stops at the first piece that a crash cut short, and skips damaged ones.
func readPieces(number int64, path string, found func(*piece, *Step)) {
	file, _ := os.Open(path) // without it, the first read fails
	defer func() { _ = file.Close() }()
	in := bufio.NewReader(file)
	for offset := int64(0); ; {
		var p piece
		var header bytes.Buffer
		if binary.Read(io.TeeReader(in, &header), binary.LittleEndian, &p) != nil {
			return
		}
		sum := xxhash.New()
		content := io.TeeReader(in, sum)
		next, _ := io.ReadAll(io.LimitReader(content, int64(p.Next))) // a short read spoils the sum
		offset += int64(header.Len() + len(next))
		var streams [2]*spool.Buffer
		for i, size := range p.Sizes {
			streams[i] = bufferAt(number, offset, size, spool.Checksum(io.LimitReader(content, size)))
			offset += size
		}
		_, _ = sum.Write(header.Bytes()[16:])
		if sum.Sum64() == p.Sum {
			found(&p, &Step{Position: Position{p.Page, string(next)}, Output: spool.Output{Stdout: streams[0], Stderr: streams[1]}, at: p.At - 1})
		}
	}
}
