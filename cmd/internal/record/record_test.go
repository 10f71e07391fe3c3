package record_test

import (
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/record"
	"github.com/thr/thr/cmd/internal/spool"
)

func TestAFieldIsTextOnlyIfAllOfItIsUTF8(t *testing.T) {
	long := strings.Repeat("a€\"\n<😀", 30_000) // read from a file, in pieces that cut characters
	for content, isText := range map[string]bool{"": true, "é\t": true, long: true, "\xff": false, long + "\xe2\x82": false, "\xe2" + long: false} {
		body := new(spool.Spool).NewBuffer()
		_, err := io.WriteString(body, content)
		require.NoError(t, err)
		var line strings.Builder
		require.NoError(t, record.Write(&line, struct{ N int }{1}, record.Field{Name: "body", Content: body}))
		body.Close()
		var got struct {
			Body   *string
			Binary []byte `json:"body_base64"`
		}
		require.NoError(t, json.Unmarshal([]byte(line.String()), &got))
		require.Equal(t, isText, got.Body != nil, "%.20q", content)
		if isText {
			got.Binary = []byte(*got.Body)
		}
		assert.True(t, string(got.Binary) == content, "%.20q", content)
	}
}
