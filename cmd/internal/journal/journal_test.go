package journal_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/journal"
	"github.com/thr/thr/cmd/internal/spool"
)

// A session is one run on the files journal and out of a folder.
type session struct {
	*journal.Journal
	t   *testing.T
	dir string
}

func begin(t *testing.T, dir string) *session {
	out, err := os.OpenFile(filepath.Join(dir, "out"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	require.NoError(t, err)
	t.Cleanup(func() { _ = out.Close() })
	return beginWith(t, dir, &spool.Sink{Stdout: out, Stderr: io.Discard, File: out})
}

func beginWith(t *testing.T, dir string, sink *spool.Sink) *session {
	j := &journal.Journal{Sink: sink}
	require.NoError(t, j.Open(t.Context(), filepath.Join(dir, "journal"), nil))
	require.NoError(t, j.Begin("the job"))
	return &session{j, t, dir}
}

func (s *session) keep(item string, pages int32, next, content string) *journal.Step {
	step := &journal.Step{Key: journal.KeyOf(item), Position: journal.Position{Pages: pages, Next: next}}
	step.Stdout = s.Spool.NewBuffer()
	_, err := io.WriteString(step.Stdout, content)
	require.NoError(s.t, err)
	require.NoError(s.t, s.Keep(step))
	return step
}

// finish writes what waits for an item.
func (s *session) finish(item string) journal.History {
	h, _ := s.Take(journal.KeyOf(item))
	for _, step := range h.Waiting {
		require.NoError(s.t, s.Write(step))
	}
	return h
}

// crash leaves the journal's files as they are now, with the same output file.
func (s *session) crash() {
	snapshot := s.t.TempDir()
	require.NoError(s.t, os.CopyFS(snapshot, os.DirFS(s.dir)))
	require.NoError(s.t, errors.Join(s.Close(), os.Remove(filepath.Join(snapshot, "out")),
		os.Remove(filepath.Join(s.dir, "journal")), os.RemoveAll(s.Spool.Dir), os.CopyFS(s.dir, os.DirFS(snapshot))))
}

func read(t *testing.T, path ...string) string {
	content, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(content)
}

func write(t *testing.T, content string, path ...string) {
	require.NoError(t, os.WriteFile(filepath.Join(path...), []byte(content), 0o600))
}

// A power cut may take any part of what was not synced from the output file.
func TestOutputThatWasNotSyncedIsWrittenAgain(t *testing.T) {
	records := []string{"one\n", strings.Repeat("two", 100_000) + "\n", "three\n"}
	all := strings.Join(records, "")
	for _, survives := range []int{0, 1, 4, 200_000, len(all) - 1, len(all)} {
		dir := t.TempDir()
		s := begin(t, dir)
		for _, record := range records {
			require.NoError(t, s.Write(s.keep(record, 1, "", record)))
		}
		s.crash()
		require.NoError(t, os.Truncate(filepath.Join(dir, "out"), int64(survives)))
		for range 2 {
			s = begin(t, dir)
			for _, record := range records {
				assert.True(t, s.finish(record).Finished())
			}
			require.NoError(t, s.Close())
			assert.True(t, read(t, dir, "out") == all, "%d bytes survive", survives)
			assert.NoDirExists(t, s.Spool.Dir)
		}
	}
}

// A cutOff stands for a kill: nothing is written after it, and nothing taken back.
type cutOff struct{ file *os.File }

func (c cutOff) Write(p []byte) (int, error) {
	_, _ = c.file.Write(p[:3])
	return 0, errors.New("killed")
}

func TestAKillInTheMidstOfARecord(t *testing.T) {
	for name, c := range map[string]struct{ replacement, want string }{
		"the same file":     {"", "first\nsecond\n"},
		"a copy of it":      {"first\nsec", "first\nsecond\n"},
		"another file":      {"x\n", "x\nsecond\n"},
		"with other text":   {"first\nxy\n", "first\nxy\nsecond\n"},
		"with much of that": {"first\nsomething else\n", "first\nsomething else\nsecond\n"},
	} {
		if _, err := os.Stat("/proc/self/fd"); err != nil && name == "a copy of it" {
			continue
		}
		dir := t.TempDir()
		s := begin(t, dir)
		require.NoError(t, s.Write(s.keep("a", 1, "", "first\n")))
		s.Sink.Stdout = cutOff{s.Sink.File}
		require.Error(t, s.Write(s.keep("b", 1, "", "second\n")))
		s.crash()
		if c.replacement != "" {
			write(t, c.replacement, dir, "new")
			require.NoError(t, os.Rename(filepath.Join(dir, "new"), filepath.Join(dir, "out")))
		}
		s = begin(t, dir)
		assert.True(t, s.finish("a").Finished() && s.finish("b").Finished(), name)
		require.NoError(t, s.Close())
		assert.Equal(t, c.want, read(t, dir, "out"), name)
	}
}

func TestDamagedOutputIsDoneAgainOnce(t *testing.T) {
	dir := t.TempDir()
	s := begin(t, dir)
	s.keep("a", 1, "to 2", "one ")
	s.keep("a", 2, "to 3", "two ")
	s.keep("a", 3, "", "three ")
	s.crash()
	write(t, strings.Replace(read(t, s.Spool.Dir, "1.output"), "two", "twO", 1), s.Spool.Dir, "1.output")

	s = begin(t, dir)
	assert.Equal(t, journal.Position{Pages: 1, Next: "to 2"}, s.finish("a").Position)
	s.keep("a", 2, "", "two again")
	s.crash()
	s = begin(t, dir)
	assert.True(t, s.finish("a").Finished())
	require.NoError(t, s.Close())
	assert.Equal(t, "one two again", read(t, dir, "out"))
}

func TestARemovedJournalStartsAfresh(t *testing.T) {
	dir := t.TempDir()
	s := begin(t, dir)
	s.keep("a", 1, "", "one")
	s.crash()
	require.NoError(t, os.Remove(filepath.Join(dir, "journal")))
	s = begin(t, dir)
	assert.Zero(t, s.finish("a"))
	require.NoError(t, s.Close())
	assert.NoDirExists(t, s.Spool.Dir)
}

func TestTheGoldenJournals(t *testing.T) {
	for _, golden := range []string{"journal-v2", "journal-v3"} {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS("../../../testdata/"+golden)))
		begin(t, dir).crash() // what the first run converts must last
		s := begin(t, dir)
		assert.True(t, s.finish("finished").Finished(), golden)
		assert.Equal(t, journal.Position{Pages: 2, Next: `0 "page 3"`}, s.finish("paged").Position, golden)
		assert.True(t, s.finish("waiting").Finished(), golden)
		assert.EqualValues(t, 1, s.finish("denied").Failures, golden)
		assert.Equal(t, golden == "journal-v3", s.finish("dropped").Dropped, golden)
		assert.Zero(t, s.finish("new"), golden)
		assert.True(t, s.HasPassed("example.com"), golden)
		require.NoError(t, s.Close())
		assert.Equal(t, "1\n2\n3\n4\n", read(t, dir, "out"), golden)
		assert.NoDirExists(t, s.Spool.Dir)
	}
}

func TestVersion3IsWrittenAsItsGoldenCopy(t *testing.T) {
	dir, out := t.TempDir(), &bytes.Buffer{}
	s := beginWith(t, dir, &spool.Sink{Stdout: out})
	j := s.Journal
	require.NoError(t, j.Passed("example.com"))
	require.NoError(t, j.Write(s.keep("finished", 1, "", "1\n")))
	require.NoError(t, j.Write(s.keep("paged", 1, `0 "page 2"`, "2\n")))
	s.keep("paged", 2, `0 "page 3"`, "3\n")
	s.keep("waiting", 1, "", "4\n")
	err := j.Keep(&journal.Step{Key: journal.KeyOf("denied"), Failed: true})
	require.NoError(t, errors.Join(err, j.Dropped(journal.KeyOf("dropped")), j.Close()))
	write(t, out.String(), dir, "out")
	for _, name := range []string{"journal", "journal.waiting/1.output", "out"} {
		assert.Equal(t, read(t, "../../../testdata/journal-v3", name), read(t, dir, name), name)
	}
}

// Whatever a file holds, it is either refused and left alone, or keeps what is
// recorded in it from then on.
func FuzzJournal(f *testing.F) {
	const key = "ca978112ca1bbdcafac231b39a23dc4d"
	for _, seed := range []string{
		"", "thr jou", "thr journal 1", "\xef\xbb\xbfthr journal 1\r\n" + key + "\r\n", "thr journal 1\n" + key[:9], "thr journal 2\n1 1 \"x",
		"thr journal 3\nstep 1 1 0 9 9 " + key + "\nwriting 0 " + key + "\nwritten\nsynced 5 " + key + "\nlost 7 " + key,
		"items\n", "\xff\xfet\x00h\x00r\x00 \x00j\x00o\x00u\x00r\x00n\x00a\x00l\x00 \x001\x00\n\x00",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		dir := t.TempDir()
		write(t, content, dir, "journal")
		err := new(journal.Journal).Read(filepath.Join(dir, "journal"))
		require.Equal(t, content, read(t, dir, "journal"))
		if err != nil {
			return
		}
		s := begin(t, dir)
		require.NoError(t, errors.Join(s.Write(s.keep("new", 1, "", "result")), s.Close()))
		s = begin(t, dir)
		require.True(t, s.finish("new").Finished())
		require.NoError(t, s.Close())
		require.Equal(t, "result", read(t, dir, "out"))
	})
}

func TestLineEndingsThatAnEditorChanged(t *testing.T) {
	dir, golden := t.TempDir(), read(t, "../../../testdata/journal-v3/journal")
	write(t, "\uFEFF"+strings.ReplaceAll(golden, "\n", "\r\n"), dir, "journal")
	var j journal.Journal
	require.NoError(t, j.Read(filepath.Join(dir, "journal")))
	h, _ := j.Take(journal.KeyOf("finished"))
	assert.Equal(t, journal.History{Position: journal.Position{Pages: 1}}, h)

	write(t, strings.ReplaceAll(golden, "\n", "\r"), dir, "journal")
	err := new(journal.Journal).Read(filepath.Join(dir, "journal"))
	assert.ErrorContains(t, err, "CR alone")
}
