package ahead_test

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/thr/thr/internal/ahead"
)

func TestNothingIsLostOrReadPastTheLimit(t *testing.T) {
	text := strings.Repeat("0123456789", 1000)
	for _, limit := range []int{0, 1, 5000, len(text), len(text) + 1} {
		r := &ahead.Reader{Source: iotest.HalfReader(strings.NewReader(text))}
		assert.True(t, r.Fill(limit, 0))
		assert.Len(t, r.Held, min(limit, len(text)))
		assert.Equal(t, limit > len(text), r.Err != nil, limit)
		assert.NoError(t, iotest.TestReader(r, []byte(text)), limit)
	}
}

func TestAReadThatCameTooLateIsStillGiven(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, w := io.Pipe()
		go func() {
			for _, piece := range []string{"early", " late", " last"} {
				_, _ = io.WriteString(w, piece)
				time.Sleep(time.Minute)
			}
			w.CloseWithError(io.ErrUnexpectedEOF)
		}()
		r := &ahead.Reader{Source: source}
		assert.False(t, r.Fill(100, time.Second))
		assert.Equal(t, "early", string(r.Held))
		all, err := io.ReadAll(r)
		assert.Equal(t, "early late last", string(all))
		assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	})
}
