package fetch

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestListParserAgreesWithParseURL(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	servers := []string{"http://a.example", "https://a.example:8443", "http://me:pw@a.example", "HTTP://A.example:80", "http://[::1]", "://", ""}
	pieces := []string{"/", "/", "/", "?", ".", "..", "%2e", "%41", "#", "@", `\`, " ", "'", "é"}
	var list listParser
	for i := range 7000 {
		text := servers[i/10%len(servers)]
		for range random.IntN(4) {
			text += pieces[random.IntN(len(pieces))] + string(plainBytes[random.IntN(len(plainBytes))])[:random.IntN(2)]
		}
		want, wantErr := ParseURL(text)
		got, err := list.parse(text)
		require.Equal(t, wantErr, err, text)
		require.Equal(t, want, got, text)
	}
}
