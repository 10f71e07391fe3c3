package arrival_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/simulate/arrival"
)

// replay writes offsets to a file, and returns them as they are read back.
func replay(t *testing.T, offsets []int64) (got []int64, err error) {
	var lines strings.Builder
	for _, offset := range offsets {
		fmt.Fprintf(&lines, "%dns\n", offset)
	}
	path := filepath.Join(t.TempDir(), "arrivals")
	require.NoError(t, os.WriteFile(path, []byte(lines.String()), 0o600))
	in, err := item.NewInput([]string{path}, nil)
	require.NoError(t, err)
	files := arrival.Files{Input: in, Pricer: &item.Pricer{}, Start: time.Unix(0, 0)}
	for a, err := range files.All {
		if err != nil {
			return got, err
		}
		got = append(got, a.At)
	}
	return got, nil
}

func TestJitterIsSortedOut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	offsets := make([]int64, 2*arrival.MaxDisorder+10)
	for i := range offsets {
		offsets[i] = int64(i) + random.Int64N(500)
	}
	got, err := replay(t, offsets)
	require.NoError(t, err)
	require.True(t, slices.Equal(slices.Sorted(slices.Values(offsets)), got))
}

func TestLimitOfDisorder(t *testing.T) {
	got, err := replay(t, append(slices.Repeat([]int64{9}, arrival.MaxDisorder), 1))
	require.NoError(t, err)
	require.Equal(t, []int64{1, 9}, got[:2])

	_, err = replay(t, append(slices.Repeat([]int64{9}, 2*arrival.MaxDisorder), 1))
	require.EqualError(t, err, `arrivals, line 200001: "1ns" is out of order by more than 100,000 lines`)
}
