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
)

// A fullDisk takes so many bytes.
type fullDisk struct {
	*os.File
	room int
}

func (d *fullDisk) Write(p []byte) (int, error) {
	n, err := d.File.Write(p[:min(len(p), d.room)])
	if d.room -= n; n < len(p) {
		err = errors.New("disk is full")
	}
	return n, err
}

func open(t *testing.T, dir string, room int) (*journal.Journal, *journal.Writer) {
	out, err := os.OpenFile(filepath.Join(dir, "out"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	require.NoError(t, err)
	t.Cleanup(func() { _ = out.Close() })
	j, err := journal.Open(t.Context(), filepath.Join(dir, "journal"), nil)
	require.NoError(t, err)
	w, err := j.Writer(out, &fullDisk{out, room}, io.Discard)
	require.NoError(t, err)
	return j, w
}

func keep(t *testing.T, j *journal.Journal, s journal.Step, failed bool, content string) *journal.Kept {
	k, err := j.Keep(s, failed, func(stdout, stderr io.Writer) error {
		_, err := io.WriteString(io.MultiWriter(stderr, stdout), content)
		return err
	})
	require.NoError(t, err)
	return k
}

func step(item string, id uint64, page int32, next string) journal.Step {
	return journal.Step{Digest: journal.DigestOf(item), ID: id, Page: page, Next: next}
}

func read(t *testing.T, path ...string) string {
	content, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(content)
}

func TestARerunFinishesARecordThatWasCutShort(t *testing.T) {
	record := strings.Repeat("0123456789", 60_000) + "\n"
	for _, room := range []int{0, 1, 300_000, len(record) - 1} {
		for _, failed := range []bool{false, true} {
			dir := t.TempDir()
			j, w := open(t, dir, room)
			require.Error(t, w.Write(keep(t, j, step("a", 1, 1, ""), failed, record)))
			require.NoError(t, j.Close())

			j, w = open(t, dir, 1<<30)
			h := j.Take(journal.DigestOf("a"))
			assert.Equal(t, !failed, h.Finished())
			for _, k := range h.Waiting {
				require.NoError(t, w.Write(k))
			}
			require.NoError(t, j.Close())
			want := record
			if failed && room == 0 {
				want = "" // the item will be tried again
			}
			assert.True(t, read(t, dir, "out") == want, "room %d, failed %v", room, failed)
			assert.NoDirExists(t, filepath.Join(dir, "journal.waiting"))
		}
	}
}

func TestAnotherFileGetsTheWholeRecord(t *testing.T) {
	dir := t.TempDir()
	j, w := open(t, dir, 3)
	require.Error(t, w.Write(keep(t, j, step("a", 1, 1, ""), false, "record\n")))
	require.NoError(t, j.Close())
	require.NoError(t, os.WriteFile(filepath.Join(dir, "out"), []byte("xy\n"), 0o600))

	j, w = open(t, dir, 99)
	require.NoError(t, w.Write(j.Untaken()[0]))
	require.NoError(t, j.Close())
	assert.Equal(t, "xy\nrecord\n", read(t, dir, "out"))
}

func TestDamagedOutputIsDoneAgainAndARemovedJournalStartsAfresh(t *testing.T) {
	dir := t.TempDir()
	j, _ := open(t, dir, 0)
	for page, content := range []string{"one", "two", "three"} {
		keep(t, j, step("a", 1, int32(page+1), "more"), false, content)
	}
	require.NoError(t, j.Close())
	segment := filepath.Join(dir, "journal.waiting", "1.output")
	require.NoError(t, os.WriteFile(segment, bytes.Replace([]byte(read(t, segment)), []byte("two"), []byte("twO"), 1), 0o600))

	j, _ = open(t, dir, 0)
	h := j.Take(journal.DigestOf("a"))
	assert.Equal(t, step("a", 1, 1, "more"), h.Last)
	assert.Len(t, h.Waiting, 1)
	require.NoError(t, errors.Join(j.Close(), os.Remove(filepath.Join(dir, "journal"))))

	j, _ = open(t, dir, 0)
	assert.Zero(t, j.Take(journal.DigestOf("a")))
	require.NoError(t, j.Close())
}

func TestTheGoldenJournalIsWrittenAndRead(t *testing.T) {
	const golden = "../../../testdata/journal-v2"
	dir := t.TempDir()
	j, w := open(t, dir, 99)
	require.NoError(t, w.Write(keep(t, j, step("finished", 1, 1, ""), false, "1\n")))
	require.NoError(t, w.Write(keep(t, j, step("paged", 2, 1, `0 "page 2"`), false, "2\n")))
	keep(t, j, step("paged", 2, 2, `0 "page 3"`), false, "3\n")
	keep(t, j, step("waiting", 3, 1, ""), false, "4\n")
	require.NoError(t, errors.Join(j.RecordDenial(journal.DigestOf("denied")), j.Close()))
	for _, name := range []string{"journal", "journal.waiting/1.output", "out"} {
		assert.Equal(t, read(t, golden, name), read(t, dir, name), name)
	}

	dir = t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(golden)))
	j, w = open(t, dir, 99)
	for item, finished := range map[string]bool{"finished": true, "waiting": true, "new": false} {
		h := j.Take(journal.DigestOf(item))
		assert.Equal(t, finished, h.Finished(), item)
	}
	assert.EqualValues(t, 1, j.Take(journal.DigestOf("denied")).Denials)
	paged := j.Take(journal.DigestOf("paged"))
	assert.Equal(t, `0 "page 3"`, paged.Last.Next)
	require.Len(t, paged.Waiting, 1)
	require.NoError(t, errors.Join(w.Write(paged.Waiting[0]), j.Close()))
	assert.Equal(t, "1\n2\n3\n", read(t, dir, "out"))
}
