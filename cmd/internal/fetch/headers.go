package fetch

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/thr/thr/cmd/internal/item"
)

// rereadEvery is how old a header from a file may be.
const rereadEvery = time.Second

// plainHeaders are known to hold no credential. Any other might.
var plainHeaders = []string{"User-Agent", "Accept", "Accept-Language", "Accept-Encoding", "Content-Type", "Range"}

// A headerSet is what -H gave at one time. It is never changed. A name with no
// values is a header that is not to be sent.
type headerSet struct {
	fixed  http.Header
	marked []markedHeader
}

type markedHeader struct {
	name     string
	template *item.Template
}

// headerSource reads -H, and reads its files again so that a token can be renewed.
type headerSource struct {
	given []string
	agent string
	marks item.Marks
	stdin *os.File

	mu     sync.Mutex
	lines  [][]string // for each of given
	files  bool       // some are regular files
	readAt time.Time
	set    *headerSet
}

func (s *headerSource) load() (err error) {
	s.lines, s.readAt = make([][]string, len(s.given)), time.Now()
	for i, given := range s.given {
		if path, isFile := strings.CutPrefix(given, "@"); !isFile {
			s.lines[i] = []string{given}
		} else if s.lines[i], err = s.readFile(path); err != nil {
			return err
		}
		s.files = s.files || canReread(given)
	}
	s.set, err = s.parse(s.lines)
	return err
}

func canReread(given string) bool {
	path, isFile := strings.CutPrefix(given, "@")
	if !isFile || path == "-" {
		return false
	}
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func (s *headerSource) readFile(path string) (lines []string, err error) {
	in, err := item.NewInput([]string{path}, s.stdin)
	if err != nil {
		return nil, err
	}
	err = in.Read(item.Format{Comments: true}, func(it item.Item) error {
		if err := errors.Join(it.Err, s.add(&headerSet{fixed: http.Header{}}, it.Text)); err != nil {
			return fmt.Errorf("%s, line %d: %w", path, it.Line, err)
		}
		lines = append(lines, it.Text)
		return nil
	})
	return lines, err
}

func (s *headerSource) current() *headerSet { return s.noOlderThan(rereadEvery) }

// noOlderThan reads the files again if they were last read more than age ago. It
// returns the same set until a file changes. A file that is missing, empty or bad
// may be in the middle of being written, and keeps its last content.
func (s *headerSource) noOlderThan(age time.Duration) *headerSet {
	if !s.files {
		return s.set
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.readAt) < age {
		return s.set
	}
	s.readAt = time.Now()
	lines := slices.Clone(s.lines)
	for i, given := range s.given {
		if !canReread(given) {
			continue
		}
		if read, err := s.readFile(given[1:]); err == nil && len(read) > 0 {
			lines[i] = read
		}
	}
	if set, err := s.parse(lines); err == nil && !slices.EqualFunc(lines, s.lines, slices.Equal) {
		s.lines, s.set = lines, set
	}
	return s.set
}

func (s *headerSource) parse(lines [][]string) (*headerSet, error) {
	set := &headerSet{fixed: http.Header{}}
	for _, line := range slices.Concat(lines...) {
		if err := s.add(set, line); err != nil {
			return nil, err
		}
	}
	for name, value := range map[string]string{"User-Agent": s.agent, "Accept": "*/*"} {
		if _, given := set.fixed[name]; !given {
			if err := addHeader(set.fixed, name, value); err != nil {
				return nil, err
			}
		}
	}
	return set, nil
}

// add reads a header as curl does: "Name:" removes it, and "Name;" sends it empty.
// Its errors never quote the line, which may be a bare token.
func (s *headerSource) add(set *headerSet, line string) error {
	name, value, hasColon := strings.Cut(line, ":")
	if !hasColon {
		var found bool
		if name, found = strings.CutSuffix(strings.TrimSpace(line), ";"); !found {
			return errors.New("a header is written as 'Name: value', and a file of them as @FILE")
		}
	}
	name, value = http.CanonicalHeaderKey(strings.TrimSpace(name)), strings.TrimSpace(value)
	syntax := item.Header
	if strings.Contains(value, `"`) && item.IsJSON(value, s.marks) {
		syntax = item.JSON
	}
	template, err := item.ParseTemplate(value, syntax, s.marks)
	switch {
	case err != nil:
		return err
	case template.Marked() && name == "Host":
		return errors.New("a mark in the Host header could change the server")
	case template.Marked():
		set.marked = append(set.marked, markedHeader{name, template})
	case value != "" || !hasColon:
		return addHeader(set.fixed, name, value)
	}
	if _, given := set.fixed[name]; !given {
		set.fixed[name] = nil // no default takes its place
	}
	return addHeader(http.Header{}, name, value) // only to check it
}

// fill returns an item's headers, which may be shared with other items.
func (set *headerSet) fill(it *item.Item) (http.Header, error) {
	if len(set.marked) == 0 {
		return set.fixed, nil
	}
	h := set.fixed.Clone()
	for _, m := range set.marked {
		value, err := m.template.Fill(it)
		if err == nil {
			err = addHeader(h, m.name, value)
		}
		if err != nil {
			return nil, err
		}
	}
	return h, nil
}

// addHeader checks a header, and adds it. Its error never shows the value.
func addHeader(h http.Header, name, value string) error {
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		return errors.New("a header's name may hold only letters, digits and dashes")
	case !httpguts.ValidHeaderFieldValue(value):
		return fmt.Errorf("header %s holds a line break or another control character", name)
	}
	h.Add(name, value)
	return nil
}

// withHeader returns a copy of h in which a header has the given values, or none.
func withHeader(h http.Header, name string, values ...string) http.Header {
	h = maps.Clone(h)
	h[name] = values
	return h
}

// withoutHeaders returns a copy of h without the headers that drop chooses.
func withoutHeaders(h http.Header, drop func(name string) bool) http.Header {
	h = maps.Clone(h)
	maps.DeleteFunc(h, func(name string, _ []string) bool { return drop(name) })
	return h
}
