package spool_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/spool"
)

func diskUsed(t *testing.T, s *spool.Spool) (size int64) {
	for _, path := range s.Files() {
		info, err := os.Stat(path)
		require.NoError(t, err)
		size += info.Size()
	}
	return size
}

func TestBuffersThatShareFilesKeepTheirContent(t *testing.T) {
	type held struct {
		buffer *spool.Buffer
		want   []byte
		sealed bool
	}
	s, random := &spool.Spool{Dir: t.TempDir()}, rand.New(rand.NewPCG(1, 2))
	var all [8]held
	for step := range 600 {
		h := &all[random.IntN(len(all))]
		switch action := random.IntN(6); {
		case h.buffer == nil:
			h.buffer = s.NewBuffer()
		case action == 0 || h.sealed && action < 3:
			got, err := io.ReadAll(h.buffer.Reader())
			require.NoError(t, err)
			require.True(t, bytes.Equal(h.want, got), "step %d", step)
			h.buffer.Close()
			*h = held{}
		case action == 1:
			require.NoError(t, h.buffer.Seal())
			h.sealed = true
		case !h.sealed:
			more := bytes.Repeat([]byte{byte(step)}, random.IntN(200_000))
			_, err := h.buffer.Write(more)
			require.NoError(t, err)
			h.want = append(h.want, more...)
		}
	}
	for _, h := range all {
		h.buffer.Close()
	}
	require.Empty(t, s.Files())
}

func TestALargeBufferIsStoredOnceAndGivesItsSpaceBack(t *testing.T) {
	s := &spool.Spool{Dir: t.TempDir()}
	fill := func() *spool.Buffer {
		b := s.NewBuffer()
		_, err := b.Write(make([]byte, 1<<20))
		require.NoError(t, err)
		return b
	}
	kept := fill()
	require.NoError(t, kept.Seal())
	require.EqualValues(t, 1<<20, diskUsed(t, s))
	fill().Close()
	require.EqualValues(t, 1<<20, diskUsed(t, s))
	kept.Close()
}
