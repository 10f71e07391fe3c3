package journal_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/journal"
)

// Whatever a file holds, it is either refused and left alone, or keeps what is
// recorded in it from then on.
func FuzzJournal(f *testing.F) {
	const record = "ca978112ca1bbdcafac231b39a23dc4d"
	for _, seed := range []string{"", "thr jou", "thr journal 1", "\xef\xbb\xbfthr journal 1\r\n" + record + "\r\n", "thr journal 1\n" + record[:9], "thr journal 2\n1 1 \"x", "items\n", "\xff\xfe"} {
		f.Add([]byte(seed))
	}
	f.Add(append([]byte("\xff\xfe"), "t\x00h\x00r\x00 \x00j\x00o\x00u\x00r\x00n\x00a\x00l\x00 \x001\x00\n\x00"...))
	f.Fuzz(func(t *testing.T, content []byte) {
		path := filepath.Join(t.TempDir(), "journal")
		require.NoError(t, os.WriteFile(path, content, 0o600))
		j, err := journal.Open(t.Context(), path, nil)
		if err != nil {
			after, err := os.ReadFile(path)
			require.NoError(t, err)
			require.Equal(t, string(content), string(after))
			return
		}
		item := journal.DigestOf("new")
		require.NoError(t, j.Record(journal.Step{Digest: item, ID: 1, Page: 1}))
		require.NoError(t, j.Close())

		j, err = journal.Open(t.Context(), path, nil)
		require.NoError(t, err)
		first, second := j.Take(item), j.Take(item)
		require.True(t, first.Finished())
		require.False(t, second.Finished())
		require.NoError(t, j.Close())
	})
}
