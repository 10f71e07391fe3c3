package fetch

import (
	"cmp"
	"errors"
	"fmt"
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

// A headerSet is what -H gave at one time. It is never changed.
type headerSet struct {
	// fixed has a name with no values for a header that is not to be sent.
	fixed http.Header
	// marked holds the values with braces, which each item fills.
	marked map[string][]*item.Template
}

func newHeaderSet() *headerSet { return &headerSet{http.Header{}, map[string][]*item.Template{}} }

// headerSource reads -H, and reads its files again so that a token can be renewed.
type headerSource struct {
	*Flags
	marks item.Marks

	mu     sync.Mutex
	lines  [][]string // for each -H
	readAt time.Time
	set    *headerSet
}

// read makes a new set if the headers have changed. After the first time it reads
// only regular files, and passes over an empty one, which may be half written.
func (s *headerSource) read() error {
	s.readAt = time.Now()
	lines := make([][]string, len(s.Headers))
	copy(lines, s.lines)
	for i, given := range s.Headers {
		path, isFile := strings.CutPrefix(given, "@")
		if !isFile {
			lines[i] = []string{given}
			continue
		}
		if info, err := os.Stat(path); s.set != nil && (err != nil || !info.Mode().IsRegular()) {
			continue
		}
		read, err := s.readFile(path)
		if err != nil {
			return err
		}
		if len(read) > 0 {
			lines[i] = read
		}
	}
	if s.set != nil && slices.EqualFunc(lines, s.lines, slices.Equal) {
		return nil
	}
	set := newHeaderSet()
	for _, line := range slices.Concat(lines...) {
		if err := set.add(line, s.marks); err != nil {
			return err
		}
	}
	for name, value := range map[string]string{"User-Agent": s.Agent, "Accept": "*/*"} {
		if _, given := set.fixed[name]; !given {
			set.fixed.Set(name, value)
		}
	}
	s.lines, s.set = lines, set
	return checkHeader("User-Agent", strings.TrimSpace(s.Agent))
}

func (s *headerSource) readFile(path string) (lines []string, err error) {
	in, err := item.NewInput([]string{path}, s.Stdin)
	if err != nil {
		return nil, err
	}
	err = in.Read(item.Format{Comments: true}, func(it item.Item) error {
		lines = append(lines, it.Text)
		if err := cmp.Or(it.Err, newHeaderSet().add(it.Text, s.marks)); err != nil {
			return fmt.Errorf("%s, line %d: %w", path, it.Line, err)
		}
		return nil
	})
	return lines, err
}

func (s *headerSource) current() *headerSet { return s.noOlderThan(rereadEvery) }

// noOlderThan reads the files again if they were last read more than age ago. It
// returns the same set until a file changes.
func (s *headerSource) noOlderThan(age time.Duration) *headerSet {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.readAt) >= age {
		_ = s.read() // a bad file may be half written, and the last set stays
	}
	return s.set
}

// add reads a header as curl does: "Name:" removes it, and "Name;" sends it empty.
// Its errors never quote the line, which may be a bare token.
func (set *headerSet) add(line string, marks item.Marks) error {
	name, value, hasColon := strings.Cut(strings.TrimSpace(line), ":")
	if !hasColon && !strings.HasSuffix(name, ";") {
		return errors.New("a header is written as 'Name: value', and a file of them as @FILE")
	}
	name, value = http.CanonicalHeaderKey(strings.Trim(name, "; \t")), strings.TrimSpace(value)
	syntax := item.Header
	if strings.Contains(value, `"`) && item.IsJSON(value, marks) {
		syntax = item.JSON
	}
	template, err := item.ParseTemplate(value, syntax, marks)
	switch {
	case err != nil:
		return err
	case template.Marked() && name == "Host":
		return errors.New("a mark in the Host header could change the server")
	case strings.Contains(value, "{"):
		set.marked[name] = append(set.marked[name], template)
	case value != "" || !hasColon:
		return addHeader(set.fixed, name, value)
	}
	// The name is now given, perhaps with no value, so no default takes its place.
	set.fixed[name] = set.fixed.Values(name)
	return checkHeader(name, value)
}

// fill returns an item's headers, which may be shared with other items.
func (set *headerSet) fill(it *item.Item) (http.Header, error) {
	if len(set.marked) == 0 {
		return set.fixed, nil
	}
	h := set.fixed.Clone()
	for name, templates := range set.marked {
		for _, template := range templates {
			value, err := template.Fill(it)
			if err == nil {
				err = addHeader(h, name, value)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return h, nil
}

func addHeader(h http.Header, name, value string) error {
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)
	h.Add(name, value)
	return checkHeader(name, value)
}

// checkHeader never shows the value in its error.
func checkHeader(name, value string) error {
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		return errors.New("a header's name may hold only letters, digits and dashes")
	case !httpguts.ValidHeaderFieldValue(value):
		return fmt.Errorf("header %s holds a line break or another control character", name)
	}
	return nil
}
