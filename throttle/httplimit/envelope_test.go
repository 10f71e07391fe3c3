package httplimit_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/thr/thr/throttle/httplimit"
)

func TestAnErrorIsToldFromData(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		stated, only bool
		bodies       []string
	}{
		{true, true, []string{
			`{"data":null,"errors":[{"message":"x"}]}`, `{"ok":false,"error":"token_expired"}`, `{"success":false}`,
			"\ufeff {\"Error\": {\"code\": 5}, \"request_id\": \"r1\"}\r\n", `{"error":true,"items":[],"next":""}`,
			`{"data":{"user":null},"errors":[{}],"extensions":{"cost":1}}`, `{"error":7,"error_description":"x"}`,
		}},
		{true, false, []string{
			`{"id":4,"error":"failed"}`, `{"data":{"a":1},"errors":[{}]}`, `{"ok":true,"error":"x"}`, `{"error":"x","count":0}`,
		}},
		{false, false, []string{
			``, `{}`, `[{"error":"x"}]`, `{"error":null}`, `{"error":false}`, `{"error":0}`, `{"error":""}`, `{"errors":[ ]}`,
			`{"errors":{}}`, `{"error":"x"`, "{\"error\":\"x\"}\n{\"id\":1}", `{"a":{"error":"x"}}`, `"error"`,
			`{"error":` + strings.Repeat("[", 8<<20), strings.Repeat(`{"error":`, 1<<20),
		}},
	} {
		for _, body := range c.bodies {
			assert.Equal(t, c.stated, httplimit.StatesError([]byte(body)), "StatesError(%.80s)", body)
			assert.Equal(t, c.only, httplimit.OnlyError([]byte(body)), "OnlyError(%.80s)", body)
		}
	}
}
