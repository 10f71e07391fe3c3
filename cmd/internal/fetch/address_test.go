package fetch

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheResolverAgreesWithTheParser(t *testing.T) {
	random, r := rand.New(rand.NewPCG(1, 2)), resolver{}
	parts := []string{"/", "/", ".", "..", "%2e", "%2E", "%", "?", "a", "@", ":"}
	for range 20_000 {
		text := "http://a.test"
		for range random.IntN(6) {
			if text += parts[random.IntN(len(parts))]; random.IntN(4) == 0 {
				text += string(rune(random.IntN(130)))
			}
		}
		want, _ := resolve("", text)
		got, _ := r.resolve(text)
		require.Equal(t, want, got, "%q", text)
		if got != "" {
			path, query := got.parts().path, got.parts().query
			require.Contains(t, []string{path + query, "http://" + got.url().Host + path + query}, got.url().RequestURI(), "%q", text)
		}
	}
}
