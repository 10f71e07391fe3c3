package item

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWordsAreThoseOfStringsFields(t *testing.T) {
	pieces := []string{"a", "~!", " ", " ", "\t", "\r", "é", "\u00a0", "\u3000", "\x00", "\x7f", "\xff"}
	random := rand.New(rand.NewPCG(1, 0))
	for range 5000 {
		var line strings.Builder
		for range random.IntN(10) {
			line.WriteString(pieces[random.IntN(len(pieces))])
		}
		for i, want := range append(strings.Fields(line.String()), "") {
			got, found := word(line.String(), i+1)
			require.Equal(t, want, got, "%q", line.String())
			require.Equal(t, want != "", found)
		}
	}
}
